/* trace_ring.h - carries one export's finished requests from its drive's thread to one trace.
 *
 * A ring with one writer and one reader.  When it is full the writer counts the record and goes
 * on, so a slow reader costs the drive nothing.  Either side may leave first; the last frees it.
 */
#pragma once

#include <stdatomic.h>

#include "lib/settings/settings.h"
#include "lib/stats/record.h"

constexpr int CACHE_LINE_BYTES = 64;

struct record_filter {
	unsigned ops; /* a bit for each */
	uint64_t at_least_ns;
	bool scattered_only;
};

static inline bool filter_matches_record(const struct record_filter *filter,
					 const struct bioq_record *record)
{
	return filter->ops & 1U << record->op && bioq_total_ns(record) >= filter->at_least_ns &&
	       !(filter->scattered_only && record->timing.in_stream);
}

struct trace_entry {
	uint64_t dropped_before; /* the value of `dropped` when it was written */
	struct bioq_record record;
};

struct trace_ring { /* NOLINT(clang-analyzer-optin.performance.Padding): each side has its cache
		       line */
	/* Constant once the writer has it. */
	char drive_name[BIOQ_NAME_SIZE];
	char export_name[BIOQ_NAME_SIZE];
	uint32_t export_id;
	struct record_filter filter;
	uint64_t capacity; /* a power of two */
	atomic_uint references;

	/* The writer's. */
	alignas(CACHE_LINE_BYTES) LIST_ENTRY(trace_ring) export_link;
	_Atomic uint64_t written;
	_Atomic uint64_t dropped;
	uint64_t writable_until;

	/* The reader's. */
	alignas(CACHE_LINE_BYTES) TAILQ_ENTRY(trace_ring) tracer_link;
	_Atomic uint64_t read;
	uint64_t readable_until;
	uint64_t dropped_reported;

	alignas(CACHE_LINE_BYTES) struct trace_entry entries[]
		__attribute__((counted_by(capacity)));
};

/* With one reference, and no names yet.  nullptr without memory. */
[[nodiscard]] struct trace_ring *trace_ring_new(const struct record_filter *filter,
						uint64_t capacity);
void trace_ring_ref(struct trace_ring *ring);
void trace_ring_unref(struct trace_ring *ring);

/* Whether the other side has dropped its reference. */
bool trace_ring_is_orphaned(const struct trace_ring *ring);

/* The writer's. */
void trace_ring_put(struct trace_ring *ring, const struct bioq_record *record);

/* The reader's: takes what comes next, which is a number of dropped records, or else a record.
 * False if nothing does. */
bool trace_ring_get(struct trace_ring *ring, uint64_t *dropped, struct bioq_record *record);
