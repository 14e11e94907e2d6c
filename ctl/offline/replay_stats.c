#include "ctl/offline/replay_stats.h"

#include "ctl/alloc.h"

void replay_stats_release(struct replay_stats *stats)
{
	for (unsigned i = 0; i < TRACE_SOURCES_MAX; i++)
		free(stats->tenants[i]);
}

static struct kind_stats *kind_stats_of(struct replay_stats *stats, const struct plan *plan,
					uint32_t step)
{
	struct kind_stats **tenant = &stats->tenants[plan->requests[step].tenant];

	if (!*tenant)
		*tenant = xcalloc(PLAN_KIND_COUNT, sizeof(**tenant));
	return &(*tenant)[plan->steps[step].kind];
}

void replay_stats_count(struct replay_stats *stats, const struct plan *plan, uint32_t step,
			uint64_t latency_ns)
{
	struct kind_stats *of_kind = kind_stats_of(stats, plan, step);

	of_kind->bytes += plan->requests[step].bytes;
	bioq_histogram_add(&of_kind->latency, latency_ns);
}

void replay_stats_count_sequence(struct replay_stats *stats, const struct plan *plan,
				 uint32_t sequence, uint64_t began_ns, uint64_t ended_ns)
{
	uint32_t first = plan->sequences[sequence].first;
	struct kind_stats *of_kind = kind_stats_of(stats, plan, first);

	if (!plan_is_stream(plan->steps[first].kind) || ended_ns <= of_kind->active_until_ns)
		return;
	of_kind->active_ns += ended_ns - MAX(began_ns, of_kind->active_until_ns);
	of_kind->active_until_ns = ended_ns;
}

void replay_stats_count_recording(struct replay_stats *stats, const struct plan *plan)
{
	for (uint32_t i = 0; i < plan->step_count; i++)
		replay_stats_count(stats, plan, i,
				   plan->requests[i].completed_ns - plan->requests[i].arrived_ns);
	for (uint32_t i = 0; i < plan->sequence_count; i++)
		replay_stats_count_sequence(stats, plan, i, plan->sequences[i].began_ns,
					    plan->sequences[i].ended_ns);
}

uint64_t kind_stats_bytes_per_s(const struct kind_stats *of_kind)
{
	double rate = (double)of_kind->bytes * NS_PER_S / (double)MAX(of_kind->active_ns, 1);

	return of_kind->active_ns ? (uint64_t)MIN(rate, 0x1p62) : 0;
}
