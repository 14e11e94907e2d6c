#include "daemon/stats/trace_ring.h"

#include <stdlib.h>

struct trace_ring *trace_ring_new(const struct record_filter *filter, uint64_t capacity)
{
	size_t bytes = round_up(sizeof(struct trace_ring) + capacity * sizeof(struct trace_entry),
				CACHE_LINE_BYTES);
	struct trace_ring *ring = aligned_alloc(CACHE_LINE_BYTES, bytes);

	if (!ring)
		return nullptr;
	/* The ring too, so that the drive's thread takes no page fault on it. */
	memset(ring, 0, bytes);
	ring->filter = *filter;
	ring->capacity = capacity;
	atomic_init(&ring->references, 1);
	return ring;
}

void trace_ring_ref(struct trace_ring *ring)
{
	atomic_fetch_add(&ring->references, 1);
}

void trace_ring_unref(struct trace_ring *ring)
{
	if (atomic_fetch_sub(&ring->references, 1) == 1)
		free(ring);
}

bool trace_ring_is_orphaned(const struct trace_ring *ring)
{
	return atomic_load(&ring->references) == 1;
}

void trace_ring_put(struct trace_ring *ring, const struct bioq_record *record)
{
	if (!filter_matches_record(&ring->filter, record))
		return;

	uint64_t written = atomic_load_explicit(&ring->written, memory_order_relaxed);
	uint64_t dropped = atomic_load_explicit(&ring->dropped, memory_order_relaxed);

	if (written == ring->writable_until)
		ring->writable_until =
			atomic_load_explicit(&ring->read, memory_order_acquire) + ring->capacity;
	if (written == ring->writable_until) {
		atomic_store_explicit(&ring->dropped, dropped + 1, memory_order_release);
		return;
	}
	ring->entries[written & (ring->capacity - 1)] = (struct trace_entry){ dropped, *record };
	atomic_store_explicit(&ring->written, written + 1, memory_order_release);
}

bool trace_ring_get(struct trace_ring *ring, uint64_t *dropped, struct bioq_record *record)
{
	uint64_t read = atomic_load_explicit(&ring->read, memory_order_relaxed);
	const struct trace_entry *entry = &ring->entries[read & (ring->capacity - 1)];
	uint64_t dropped_total = 0;

	/* In this order, so that a loss is never reported ahead of a record that came before it. */
	if (read == ring->readable_until) {
		dropped_total = atomic_load_explicit(&ring->dropped, memory_order_acquire);
		ring->readable_until = atomic_load_explicit(&ring->written, memory_order_acquire);
	}
	if (read != ring->readable_until)
		dropped_total = entry->dropped_before;

	*dropped = dropped_total - ring->dropped_reported;
	ring->dropped_reported = dropped_total;
	if (*dropped || read == ring->readable_until)
		return *dropped != 0;
	*record = entry->record;
	atomic_store_explicit(&ring->read, read + 1, memory_order_release);
	return true;
}
