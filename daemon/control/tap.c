#include "daemon/control/tap.h"

#include <stdlib.h>

struct tap *tap_new(const struct export *export, const struct record_filter *filter,
		    uint64_t capacity)
{
	size_t bytes = round_up(sizeof(struct tap) + capacity * sizeof(struct tap_entry),
				CACHE_LINE_BYTES);
	struct tap *tap = aligned_alloc(CACHE_LINE_BYTES, bytes);

	if (!tap)
		return nullptr;
	/* The ring too, so that the drive's thread takes no page fault on it. */
	memset(tap, 0, bytes);
	memcpy(tap->drive_name, export->drive->name, BIOQ_NAME_SIZE);
	memcpy(tap->export_name, export->name, BIOQ_NAME_SIZE);
	tap->export_id = export->id;
	tap->filter = *filter;
	tap->capacity = capacity;
	atomic_init(&tap->holders, 1);
	return tap;
}

void tap_hold(struct tap *tap)
{
	atomic_fetch_add(&tap->holders, 1);
}

void tap_release(struct tap *tap)
{
	if (atomic_fetch_sub(&tap->holders, 1) == 1)
		free(tap);
}

bool tap_is_abandoned(const struct tap *tap)
{
	return atomic_load(&tap->holders) == 1;
}

void tap_offer(struct tap *tap, const struct bioq_record *record)
{
	if (!filter_takes_record(&tap->filter, record))
		return;

	uint64_t written = atomic_load_explicit(&tap->written, memory_order_relaxed);
	uint64_t dropped = atomic_load_explicit(&tap->dropped, memory_order_relaxed);

	if (written == tap->writable_until)
		tap->writable_until =
			atomic_load_explicit(&tap->read, memory_order_acquire) + tap->capacity;
	if (written == tap->writable_until) {
		atomic_store_explicit(&tap->dropped, dropped + 1, memory_order_release);
		return;
	}
	tap->entries[written & (tap->capacity - 1)] = (struct tap_entry){ dropped, *record };
	atomic_store_explicit(&tap->written, written + 1, memory_order_release);
}

bool tap_take(struct tap *tap, uint64_t *dropped, struct bioq_record *record)
{
	uint64_t read = atomic_load_explicit(&tap->read, memory_order_relaxed);
	const struct tap_entry *entry = &tap->entries[read & (tap->capacity - 1)];
	uint64_t dropped_ever = 0;

	/* In this order, so that a loss is never told ahead of a record that came before it. */
	if (read == tap->readable_until) {
		dropped_ever = atomic_load_explicit(&tap->dropped, memory_order_acquire);
		tap->readable_until = atomic_load_explicit(&tap->written, memory_order_acquire);
	}
	if (read != tap->readable_until)
		dropped_ever = entry->dropped_before;

	*dropped = dropped_ever - tap->dropped_told;
	tap->dropped_told = dropped_ever;
	if (*dropped || read == tap->readable_until)
		return *dropped != 0;
	*record = entry->record;
	atomic_store_explicit(&tap->read, read + 1, memory_order_release);
	return true;
}
