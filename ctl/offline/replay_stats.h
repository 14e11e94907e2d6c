/* replay_stats.h - a drive's throughput and latency, in the recording or under one policy. */
#pragma once

#include "ctl/offline/plan.h"
#include "lib/stats/histogram.h"

/* For one tenant's requests of one kind. */
struct kind_stats {
	uint64_t bytes;

	/* For streams: the time during which any was active, and the end of the latest. */
	uint64_t active_ns;
	uint64_t active_until_ns;

	struct bioq_histogram latency;
};

struct replay_stats {
	uint64_t elapsed_ns;
	struct kind_stats *tenants[TRACE_SOURCES_MAX]; /* nullptr, or one for each kind */
};

void replay_stats_release(struct replay_stats *stats);

void replay_stats_count(struct replay_stats *stats, const struct plan *plan, uint32_t step,
			uint64_t latency_ns);

/* Call it for a plan's sequences in their order. */
void replay_stats_count_sequence(struct replay_stats *stats, const struct plan *plan,
				 uint32_t sequence, uint64_t began_ns, uint64_t ended_ns);

/* Counts the plan's requests as they were recorded. */
void replay_stats_count_recording(struct replay_stats *stats, const struct plan *plan);

uint64_t kind_stats_bytes_per_s(const struct kind_stats *of_kind);
