#include "ctl/offline/outcome.h"

#include "ctl/alloc.h"

void outcome_release(struct outcome *outcome)
{
	for (unsigned i = 0; i < TRACE_SOURCES_MAX; i++)
		free(outcome->tenants[i]);
}

static struct figures *figures_of(struct outcome *outcome, const struct plan *plan, uint32_t step)
{
	struct figures **tenant = &outcome->tenants[plan->requests[step].tenant];

	if (!*tenant)
		*tenant = xcalloc(PLAN_KIND_COUNT, sizeof(**tenant));
	return &(*tenant)[plan->steps[step].kind];
}

void outcome_count(struct outcome *outcome, const struct plan *plan, uint32_t step,
		   uint64_t latency_ns)
{
	struct figures *figures = figures_of(outcome, plan, step);

	figures->bytes += plan->requests[step].bytes;
	bioq_histogram_add(&figures->latency, latency_ns);
}

void outcome_count_lane(struct outcome *outcome, const struct plan *plan, uint32_t lane,
			uint64_t began_ns, uint64_t ended_ns)
{
	uint32_t first = plan->lanes[lane].first;
	struct figures *figures = figures_of(outcome, plan, first);

	if (!plan_is_stream(plan->steps[first].kind) || ended_ns <= figures->active_until_ns)
		return;
	figures->active_ns += ended_ns - MAX(began_ns, figures->active_until_ns);
	figures->active_until_ns = ended_ns;
}

void outcome_count_recording(struct outcome *outcome, const struct plan *plan)
{
	for (uint32_t i = 0; i < plan->step_count; i++)
		outcome_count(outcome, plan, i,
			      plan->requests[i].completed_ns - plan->requests[i].arrived_ns);
	for (uint32_t i = 0; i < plan->lane_count; i++)
		outcome_count_lane(outcome, plan, i, plan->lanes[i].began_ns,
				   plan->lanes[i].ended_ns);
}

uint64_t figures_bytes_per_s(const struct figures *figures)
{
	double rate = (double)figures->bytes * NS_PER_S / (double)MAX(figures->active_ns, 1);

	return figures->active_ns ? (uint64_t)MIN(rate, 0x1p62) : 0;
}
