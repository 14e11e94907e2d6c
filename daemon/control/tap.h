/* tap.h - carries one export's finished requests from its drive's thread to one trace.
 *
 * A ring with one writer and one reader.  When it is full the writer counts the record and goes
 * on, so a slow reader costs the drive nothing.  Either side may leave first; the last frees it.
 */
#pragma once

#include "daemon/control/filter.h"

enum {
	CACHE_LINE_BYTES = 64
};

struct tap_entry {
	uint64_t dropped_before; /* ever */
	struct bioq_record record;
};

struct tap { /* NOLINT(clang-analyzer-optin.performance.Padding): each side has its cache line */
	/* Fixed. */
	char drive_name[BIOQ_NAME_SIZE];
	char export_name[BIOQ_NAME_SIZE];
	uint32_t export_id;
	struct record_filter filter;
	uint64_t capacity; /* a power of two */
	atomic_uint holders;

	/* The writer's. */
	_Alignas(CACHE_LINE_BYTES) LIST_ENTRY(tap) observer_link;
	_Atomic uint64_t written;
	_Atomic uint64_t dropped;
	uint64_t writable_until;

	/* The reader's. */
	_Alignas(CACHE_LINE_BYTES) TAILQ_ENTRY(tap) tracer_link;
	_Atomic uint64_t read;
	uint64_t readable_until;
	uint64_t dropped_told;

	_Alignas(CACHE_LINE_BYTES) struct tap_entry entries[];
};

/* Held by the caller alone.  nullptr without memory. */
struct tap *tap_new(const struct export *export, const struct record_filter *filter,
		    uint64_t capacity);
void tap_hold(struct tap *tap);
void tap_release(struct tap *tap);

/* Whether the other side has let go. */
bool tap_is_abandoned(const struct tap *tap);

/* The writer's. */
void tap_offer(struct tap *tap, const struct bioq_record *record);

/* The reader's: takes what comes next, which is a number of dropped records, or else a record.
 * False if nothing does. */
bool tap_take(struct tap *tap, uint64_t *dropped, struct bioq_record *record);
