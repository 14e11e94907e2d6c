/* counters.h - everything that is counted about an export's requests. */
#pragma once

#include "lib/stats/histogram.h"
#include "lib/stats/record.h"

enum bioq_stage {
	BIOQ_STAGE_QUEUE,
	BIOQ_STAGE_DRIVE,
	BIOQ_STAGE_TOTAL,
	BIOQ_STAGE_COUNT,
};

struct bioq_op_counters {
	uint64_t bytes; /* of the requests that succeeded */
	uint64_t errors;
	uint64_t target_misses;
	uint64_t wait_ns[BIOQ_CAUSE_COUNT];
	struct bioq_histogram stages[BIOQ_STAGE_COUNT];
};

/* All zero is empty.  An operation that never occurs leaves its pages untouched. */
struct bioq_counters {
	struct bioq_op_counters ops[BIOQ_OP_COUNT];
};

/* "queue", "drive", "total". */
const char *bioq_stage_name(enum bioq_stage stage);

static inline uint64_t bioq_counters_requests(const struct bioq_op_counters *counters)
{
	return counters->stages[BIOQ_STAGE_TOTAL].count;
}

/* The target is for scattered requests: a stream waits for its slice by design. */
static inline void bioq_counters_add(struct bioq_counters *counters,
				     const struct bioq_record *record, uint64_t latency_target_ns)
{
	struct bioq_op_counters *op = &counters->ops[record->op];
	uint64_t queue_ns = bioq_queue_ns(record), drive_ns = bioq_drive_ns(record);
	uint64_t total_ns = bioq_total_ns(record);

	if (record->error)
		op->errors += bioq_record_failed(record);
	else
		op->bytes += record->bytes;
	if (total_ns > latency_target_ns && !record->timing.in_stream)
		op->target_misses++;
	if (queue_ns) {
#pragma GCC unroll 8
		for (unsigned cause = 0; cause < BIOQ_CAUSE_COUNT; cause++)
			op->wait_ns[cause] += record->timing.wait_ns[cause];
	}
	bioq_histogram_add(&op->stages[BIOQ_STAGE_QUEUE], queue_ns);
	bioq_histogram_add(&op->stages[BIOQ_STAGE_DRIVE], drive_ns);
	bioq_histogram_add(&op->stages[BIOQ_STAGE_TOTAL], total_ns);
}

void bioq_counters_merge(struct bioq_counters *into, const struct bioq_counters *from);

/* A sparse copy of the counters, kept to be subtracted later.  free() it. */
struct bioq_packed_counters;

/* nullptr without memory. */
[[nodiscard]] struct bioq_packed_counters *bioq_counters_pack(const struct bioq_counters *counters);

/* Leaves what was added since `earlier` was packed. */
void bioq_counters_subtract(struct bioq_counters *counters,
			    const struct bioq_packed_counters *earlier);
