/* slowest.h - an export's slowest requests, of this minute and the five before.
 *
 * Streams are ranked separately: their long, harmless waits would push out the requests that
 * somebody was waiting for.
 */
#pragma once

#include "lib/stats/record.h"

constexpr int BIOQ_SLOWEST_MINUTES = 6;
constexpr int BIOQ_SLOWEST_KEPT = 20; /* in each ranking */
constexpr int BIOQ_SLOWEST_MAX = BIOQ_SLOWEST_MINUTES * 2 * BIOQ_SLOWEST_KEPT;

struct bioq_ranking {
	unsigned count;
	struct bioq_record records[BIOQ_SLOWEST_KEPT]; /* slowest first */
};

/* All zero is empty.  Pairs are indexed by timing.in_stream. */
struct bioq_slowest {
	uint64_t minute_end_ns;
	uint64_t threshold_ns[2];
	struct {
		uint64_t number;
		struct bioq_ranking rankings[2];
	} minutes[BIOQ_SLOWEST_MINUTES];
};

void bioq_slowest_rank(struct bioq_slowest *slowest, const struct bioq_record *record);

static inline void bioq_slowest_add(struct bioq_slowest *slowest, const struct bioq_record *record)
{
	if (bioq_total_ns(record) >= slowest->threshold_ns[record->timing.in_stream] ||
	    record->timing.completed_ns >= slowest->minute_end_ns)
		bioq_slowest_rank(slowest, record);
}

/* Copies out those that are still recent, in no order, and returns how many. */
unsigned bioq_slowest_list(const struct bioq_slowest *slowest,
			   struct bioq_record records[BIOQ_SLOWEST_MAX], uint64_t now_ns);
