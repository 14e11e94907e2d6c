/* outcome.h - how a drive's requests fared, in the recording or under one policy. */
#pragma once

#include "ctl/offline/plan.h"
#include "lib/stats/histogram.h"

/* Of one tenant's requests of one kind. */
struct figures {
	uint64_t bytes;

	/* Of streams: the time during which any was under way, and the end of the latest. */
	uint64_t active_ns;
	uint64_t active_until_ns;

	struct bioq_histogram latency;
};

struct outcome {
	uint64_t elapsed_ns;
	struct figures *tenants[TRACE_SOURCES_MAX]; /* nullptr, or one for each kind */
};

void outcome_release(struct outcome *outcome);

void outcome_count(struct outcome *outcome, const struct plan *plan, uint32_t step,
		   uint64_t latency_ns);

/* Call it for a plan's lanes in their order. */
void outcome_count_lane(struct outcome *outcome, const struct plan *plan, uint32_t lane,
			uint64_t began_ns, uint64_t ended_ns);

/* Counts the plan's requests as they were recorded. */
void outcome_count_recording(struct outcome *outcome, const struct plan *plan);

uint64_t figures_bytes_per_s(const struct figures *figures);
