/* flow.c - a flow's requests, and its standing with the dispatcher.
 *
 * A request is a member of one flow from its arrival to its answer, also while it is held at the
 * gate, parked or inside the drive.
 */
#include "lib/sched/state.h"

void flow_join(struct bioq_flow *flow, struct bioq_req *req)
{
	req->inner.flow = flow;
	flow->members++;
	flow->habit->members++;
	flow->tenant->members++;
}

void flow_leave(struct bioq_req *req)
{
	struct bioq_flow *flow = req->inner.flow;

	flow->members--;
	flow->tenant->members--;
	if (--flow->habit->members == 0)
		turns_note_rest(flow);
	flow_refresh(flow);
	tenant_free_if_done(flow->tenant);
}

void flow_enqueue(struct bioq_req *req)
{
	struct bioq_flow *flow = req->inner.flow;
	struct bioq_sched *sched = flow->tenant->sched;

	req->inner.place = BIOQ_IN_QUEUE;
	sched->policy->enqueue(flow, req, sched->now_ns);
	flow_refresh(flow);
}

void flow_put_in_front(struct bioq_req *req)
{
	req->inner.place = BIOQ_IN_FRONT;
	TAILQ_INSERT_TAIL(&req->inner.flow->front, req, inner.link);
	flow_refresh(req->inner.flow);
}

/* The caller refreshes the flow, once it has dealt with the request. */
struct bioq_req *flow_take(struct bioq_flow *flow)
{
	struct bioq_req *req = TAILQ_FIRST(&flow->front);

	if (req)
		TAILQ_REMOVE(&flow->front, req, inner.link);
	else
		req = bioq_queue_take(&flow->queue);
	req->inner.place = BIOQ_ASIDE;
	return req;
}

void flow_withdraw(struct bioq_req *req)
{
	struct bioq_flow *flow = req->inner.flow;

	if (req->inner.place == BIOQ_IN_QUEUE)
		bioq_queue_remove(&flow->queue, req);
	else if (req->inner.place == BIOQ_IN_FRONT)
		TAILQ_REMOVE(&flow->front, req, inner.link);
	else
		return;
	req->inner.place = BIOQ_ASIDE;
	flow_refresh(flow);
}

static void set_waiting(struct bioq_flow *flow, bool waiting)
{
	struct bioq_sched *sched = flow->tenant->sched;

	if (flow->waiting == waiting)
		return;
	flow->waiting = waiting;
	if (waiting) {
		flow->waiting_since_ns = sched->now_ns;
		TAILQ_INSERT_TAIL(&sched->waiting_flows, flow, waiting_link);
		sched->waiting_flow_count++;
	} else {
		TAILQ_REMOVE(&sched->waiting_flows, flow, waiting_link);
		sched->waiting_flow_count--;
	}
}

void flow_restart_wait(struct bioq_flow *flow)
{
	set_waiting(flow, false);
	flow_refresh(flow);
}

/* Around a change of policy, so that it does not restart the waits that max_wait limits. */
void flows_save_waits(struct bioq_sched *sched)
{
	struct bioq_tenant *tenant;
	struct bioq_flow *flow;

	TAILQ_FOREACH(tenant, &sched->tenants, link)
		tenant->saved_wait_ns = 0;
	TAILQ_FOREACH(flow, &sched->waiting_flows, waiting_link)
		flow->tenant->saved_wait_ns =
			MAX(flow->tenant->saved_wait_ns, sched->now_ns - flow->waiting_since_ns);
}

void flows_restore_waits(struct bioq_sched *sched)
{
	struct bioq_flow *flow, *next, *place;

	TAILQ_FOREACH_SAFE(flow, &sched->waiting_flows, waiting_link, next) {
		flow->waiting_since_ns = sched->now_ns - flow->tenant->saved_wait_ns;
		place = TAILQ_FIRST(&sched->waiting_flows);
		while (place != flow && place->waiting_since_ns <= flow->waiting_since_ns)
			place = TAILQ_NEXT(place, waiting_link);
		if (place != flow) {
			TAILQ_REMOVE(&sched->waiting_flows, flow, waiting_link);
			TAILQ_INSERT_BEFORE(place, flow, waiting_link);
		}
	}
}

/* A steered flow keeps its claim on the drive while it is being served or expected back. */
void flow_refresh(struct bioq_flow *flow)
{
	const struct bioq_sched *sched = flow->tenant->sched;
	bool expected = flow == sched->turn.holder && sched->turn.anticipating_until_ns;

	set_waiting(flow, flow_first(flow) != nullptr);
	bool active = flow->waiting || (sched->steering && (flow->inside_count || expected));

	if (flow->share.active != active)
		bioq_share_set_active(&flow->share, active);
}
