/* blame.c - splits each request's wait by what the drive was doing meanwhile.
 *
 * Every instant goes on one clock: a flush's, anticipation's, or that of the flow that had the
 * drive.  From these each flow can read a clock for every cause, and together they keep exact
 * time.  A request reads them when it starts to wait and when it stops, so the cost does not grow
 * with the number waiting, and the parts always add up.
 */
#include "lib/sched/state.h"

static void note_occupant(struct bioq_sched *sched, struct bioq_flow *flow, uint64_t ns)
{
	struct bioq_tenant *tenant = flow->tenant;

	bioq_company_note(&sched->occupants, tenant->id, sched->now_ns);
	sched->occupants.last.detail = flow_is_sequential(flow);
	if (!tenant->share.suspended) {
		flow->held_ns += ns;
		tenant->held_ns += ns;
		tenant->held_by_streams_ns += flow->kind == FLOW_STREAM ? ns : 0;
	}
}

void blame_advance(struct bioq_sched *sched, uint64_t ns)
{
	sched->clocks.all_ns += ns;
	if (sched->flushes_inside)
		sched->clocks.flush_ns += ns;
	else if (sched->inside_count)
		note_occupant(sched, TAILQ_FIRST(&sched->inside)->flow, ns);
	else if (sched->turn.anticipating_until_ns)
		sched->clocks.anticipation_ns += ns;
	else if (sched->last_writer && bioq_pacer_owed_ns(&sched->pacer))
		note_occupant(sched, sched->last_writer, ns);
	else
		sched->clocks.idle_ns += ns;
}

void blame_catch_up(struct bioq_tenant *tenant)
{
	const struct blame_clocks *now = &tenant->sched->clocks, *seen = &tenant->clocks_seen;
	uint64_t *blame_ns = tenant->blame_ns;
	uint64_t all_ns = now->all_ns - seen->all_ns;

	if (!all_ns)
		return;
	if (tenant->share.suspended) {
		blame_ns[BIOQ_CAUSE_RATE_LIMIT] += all_ns;
	} else {
		uint64_t flush_ns = now->flush_ns - seen->flush_ns;
		uint64_t anticipation_ns = now->anticipation_ns - seen->anticipation_ns;
		uint64_t idle_ns = now->idle_ns - seen->idle_ns;
		uint64_t own_ns = tenant->held_ns - tenant->held_seen_ns;

		blame_ns[BIOQ_CAUSE_FLUSH] += flush_ns;
		blame_ns[BIOQ_CAUSE_ANTICIPATION] += anticipation_ns;
		blame_ns[BIOQ_CAUSE_BACKLOG] += idle_ns;
		blame_ns[BIOQ_CAUSE_OTHER_EXPORT] +=
			all_ns - flush_ns - anticipation_ns - idle_ns - own_ns;
	}
	tenant->clocks_seen = *now;
	tenant->held_seen_ns = tenant->held_ns;
}

/* Adds the request's clocks to its timing, or with `sign` -1 takes them away. */
static inline void read_clocks(struct bioq_req *req, uint64_t sign)
{
	const struct bioq_flow *flow = req->inner.flow;
	struct bioq_tenant *tenant = flow->tenant;
	uint64_t *wait_ns = req->timing.wait_ns;

	if (req->inner.place == BIOQ_AT_GATE) {
		wait_ns[BIOQ_CAUSE_OVERLAP] += sign * tenant->sched->clocks.all_ns;
		return;
	}
	blame_catch_up(tenant);
	for (unsigned cause = 0; cause < BIOQ_CAUSE_COUNT; cause++)
		wait_ns[cause] += sign * tenant->blame_ns[cause];

	/* An export's scattered requests are one backlog, whichever flows they are in. */
	uint64_t own_ns = flow->kind == FLOW_STREAM ? flow->held_ns
						    : tenant->held_ns - tenant->held_by_streams_ns;

	wait_ns[BIOQ_CAUSE_BACKLOG] += sign * own_ns;
	wait_ns[BIOQ_CAUSE_STREAM] += sign * (tenant->held_ns - own_ns);
}

void blame_start(struct bioq_req *req)
{
	read_clocks(req, -UINT64_C(1));
}

void blame_stop(struct bioq_req *req)
{
	const struct bioq_tenant *tenant = req->inner.flow->tenant;

	read_clocks(req, 1);
	if (req->timing.wait_ns[BIOQ_CAUSE_OTHER_EXPORT]) {
		const struct bioq_visit *other =
			bioq_company_other(&tenant->sched->occupants, tenant->id);

		req->timing.behind_id = (uint32_t)other->who;
		req->timing.behind_stream = other->detail;
	}
}
