#include "lib/sched/dispatch.h"

#include <assert.h>

/* Bounds the cost of a decision. */
static constexpr unsigned COMPANIONS_CONSIDERED = 8;

void bioq_dispatcher_init(struct bioq_dispatcher *dispatcher,
			  const struct bioq_drive_settings *settings)
{
	dispatcher->settings = settings;
	TAILQ_INIT(&dispatcher->express);
	TAILQ_INIT(&dispatcher->waiting_flows);
}

static void set_waiting(struct bioq_flow *flow, bool waiting)
{
	struct bioq_dispatcher *dispatcher = flow->group->dispatcher;

	if (flow->waiting == waiting)
		return;
	flow->waiting = waiting;
	flow->waiting_since_ns = dispatcher->now_ns;
	dispatcher->waiting_count += waiting ? 1 : -1;
	if (waiting)
		TAILQ_INSERT_TAIL(&dispatcher->waiting_flows, flow, waiting_link);
	else
		TAILQ_REMOVE(&dispatcher->waiting_flows, flow, waiting_link);
}

/* A flow keeps its claim on the drive while it is being served or anticipated. */
void bioq_dispatcher_refresh(struct bioq_flow *flow)
{
	const struct bioq_dispatcher *dispatcher = flow->group->dispatcher;
	bool anticipated = flow == dispatcher->anticipated && !dispatcher->anticipating_light;

	set_waiting(flow, bioq_flow_first(flow));
	bioq_share_set_active(&flow->share, flow->waiting || flow->inflight_count || anticipated);
}

static void stop_anticipating(struct bioq_dispatcher *dispatcher)
{
	struct bioq_flow *flow = dispatcher->anticipated;

	dispatcher->anticipated = nullptr;
	dispatcher->anticipating_light = false;
	dispatcher->anticipated_until_ns = 0;
	if (flow)
		bioq_dispatcher_refresh(flow);
}

void bioq_dispatcher_forget(struct bioq_group *group)
{
	struct bioq_dispatcher *dispatcher = group->dispatcher;

	stop_anticipating(dispatcher);
	if (dispatcher->active && dispatcher->active->group == group)
		dispatcher->active = nullptr;
}

static void charge(struct bioq_flow *flow, uint64_t ns, bool light)
{
	struct bioq_dispatcher *dispatcher = flow->group->dispatcher;

	dispatcher->busy_ns += ns;
	dispatcher->slice_used_ns += flow == dispatcher->active && !light ? ns : 0;
	if (ns)
		bioq_group_charge(flow, ns, light, dispatcher->now_ns);
}

void bioq_dispatcher_advance(struct bioq_dispatcher *dispatcher, uint64_t now_ns)
{
	const struct bioq_command *oldest = TAILQ_FIRST(&dispatcher->meter.inflight.commands);
	const struct bioq_writeback *writeback = &dispatcher->meter.writeback;
	struct bioq_drive_clocks *clocks = &dispatcher->clocks;
	struct bioq_flow *occupant = oldest		  ? oldest->flow
				     : writeback->holding ? dispatcher->active
							  : nullptr;
	uint64_t ns = now_ns - dispatcher->now_ns;
	uint64_t anticipated_ns =
		saturating_sub(dispatcher->anticipated_until_ns, dispatcher->now_ns);

	clocks->all_ns += ns;
	if (oldest && oldest->public.op == BIOQ_OP_FLUSH)
		clocks->flush_ns += ns;
	else if (occupant)
		bioq_waits_occupy(&occupant->group->clocks, occupant, ns);
	else if (anticipated_ns)
		clocks->anticipation_ns += ns;
	else
		clocks->idle_ns += ns;
	if (!oldest && anticipated_ns && dispatcher->waiting_count && writeback->backlog_ns <= 0)
		charge(dispatcher->anticipated, MIN(ns, anticipated_ns),
		       dispatcher->anticipating_light);
	bioq_meter_advance(&dispatcher->meter, ns);
	dispatcher->now_ns = now_ns;
}

/* The idle class if none is active. */
static enum bioq_class highest_active_class(const struct bioq_dispatcher *dispatcher)
{
	enum bioq_class io_class = BIOQ_CLASS_REALTIME;

	while (io_class < BIOQ_CLASS_IDLE &&
	       RB_EMPTY(&dispatcher->classes[io_class].active_children))
		io_class++;
	return io_class;
}

/* Whether it continues a read that the drive has, or has just had.  A sweep would come too late. */
static bool is_under_head(const struct bioq_inflight *inflight, const struct bioq_req *req)
{
	const struct bioq_command *command;

	if (req->inner.jumps || req->op != BIOQ_OP_READ || req->inner.flow->locality == BIOQ_STREAM)
		return false;
	TAILQ_FOREACH(command, &inflight->commands, link)
		if (command->public.offset + command->public.bytes == req->offset)
			return true;
	return req->inner.flow->answered_end == req->offset;
}

void bioq_dispatcher_enqueue(struct bioq_req *req)
{
	struct bioq_flow *flow = req->inner.flow;
	struct bioq_dispatcher *dispatcher = flow->group->dispatcher;
	const struct bioq_flow *anticipated = dispatcher->anticipated;
	enum bioq_policy_id policy = dispatcher->settings->policy;

	if (policy == BIOQ_POLICY_ADAPTIVE && !dispatcher->steering)
		policy = BIOQ_POLICY_FIFO;
	req->inner.place = BIOQ_QUEUED;
	req->inner.light = dispatcher->steering && !flow->waiting &&
			   bioq_flow_is_light(flow, bioq_dispatcher_moment(dispatcher)) &&
			   flow->group->io_class <= highest_active_class(dispatcher) &&
			   bioq_group_admits_light(flow->group, dispatcher->now_ns);
	if (req->inner.light || req->inner.expedited)
		bioq_req_link(req, &dispatcher->express, false);
	else if (policy == BIOQ_POLICY_ADAPTIVE && is_under_head(&dispatcher->meter.inflight, req))
		bioq_req_link(req, &flow->front, true);
	else
		bioq_flow_enqueue(req, policy, dispatcher->settings, dispatcher->now_ns);
	bioq_dispatcher_refresh(flow);

	/* The anticipated flow has come back, or its job has moved on. */
	if (anticipated && anticipated->group == flow->group &&
	    (anticipated == flow || req->inner.provoked ||
	     (req->inner.light ? dispatcher->anticipating_light
			       : bioq_flow_is_sequential(anticipated))))
		stop_anticipating(dispatcher);
}

void bioq_dispatcher_put_back(struct bioq_req *req)
{
	struct bioq_flow *flow = req->inner.flow;
	bool express = req->inner.light || req->inner.expedited;

	req->inner.place = BIOQ_QUEUED;
	bioq_req_link(req, express ? &flow->group->dispatcher->express : &flow->front,
		      req->inner.sent_bytes);
	bioq_dispatcher_refresh(flow);
}

void bioq_dispatcher_take(struct bioq_req *req, bool serving)
{
	if (req->inner.list)
		TAILQ_REMOVE(req->inner.list, req, inner.link);
	else if (serving)
		bioq_queue_take(&req->inner.flow->queue);
	else
		bioq_queue_remove(&req->inner.flow->queue, req);
	req->inner.list = nullptr;
	req->inner.place = BIOQ_NOWHERE;
}

/* If `other` flushed after every few of the writer's writes, the cache would have nothing to sort.
 */
static bool is_spoilt_by(const struct bioq_flow *writer, const struct bioq_flow *other)
{
	uint64_t lately_ns = saturating_sub(writer->group->dispatcher->now_ns, NS_PER_S);

	return writer->wrote_ns > lately_ns && writer->flushed_ns <= lately_ns &&
	       other->flushed_ns > lately_ns;
}

/* How long the active flow keeps the drive once `rival` is owed it. */
static uint64_t slice_ns(const struct bioq_dispatcher *dispatcher, const struct bioq_flow *rival)
{
	const struct bioq_drive_settings *settings = dispatcher->settings;
	const struct bioq_flow *active = dispatcher->active;
	uint64_t seek_ns = dispatcher->meter.params.positioning_ns;
	uint64_t length_ns =
		MIN(settings->slice_ns, settings->max_wait_ns * 5 / 8 / dispatcher->waiting_count);

	if (!dispatcher->steering || rival->group->io_class < active->group->io_class)
		return 0;

	if (is_spoilt_by(active, rival))
		return length_ns;
	if (!bioq_flow_is_sequential(active))
		return 0;
	if (rival->bulk || bioq_flow_is_sequential(rival) ||
	    rival->request_count > LIGHT_DEPTH_MAX / 2)
		return length_ns;

	/* A rival that could meet the target is left time for two long seeks.  If the target allows
	 * none of that, miss it: shorter slices would be all seek. */
	return MIN(length_ns,
		   MAX(saturating_sub(settings->latency_target_ns, 4 * seek_ns), 3 * seek_ns));
}

/* Whoever takes the head away from a stream, or from the cache, pays for its way back. */
static void pay_for_return(struct bioq_dispatcher *dispatcher, struct bioq_flow *payer, bool light)
{
	struct bioq_flow *active = dispatcher->active;
	uint64_t seek_ns = dispatcher->meter.params.positioning_ns;

	if (dispatcher->head_at_active && active && active != payer && active->share.active &&
	    (bioq_flow_is_sequential(active) || dispatcher->active_writes)) {
		if (dispatcher->active_writes)
			bioq_writeback_return(&dispatcher->meter.writeback, seek_ns);
		else
			active->prepaid_seek_ns = seek_ns;
		charge(payer, seek_ns, light);
	}
	dispatcher->head_at_active = false;
}

static void choose_active(struct bioq_dispatcher *dispatcher)
{
	struct bioq_share *top = &dispatcher->classes[highest_active_class(dispatcher)];
	struct bioq_flow *rival = container_of(bioq_share_min_leaf(top), struct bioq_flow, share);
	struct bioq_flow *active = dispatcher->active;

	if (rival == active || (active && active->share.active &&
				dispatcher->slice_used_ns < slice_ns(dispatcher, rival)))
		return;
	if (dispatcher->steering && active && bioq_flow_is_sequential(active) &&
	    !bioq_flow_is_sequential(rival))
		pay_for_return(dispatcher, rival, false);
	dispatcher->active = rival;
	dispatcher->slice_used_ns = 0;
	dispatcher->head_at_active = false;
}

static struct bioq_budget budget_for(const struct bioq_flow *flow)
{
	const struct bioq_dispatcher *dispatcher = flow->group->dispatcher;

	bool outranked = dispatcher->now_ns < dispatcher->outranked_until_ns[flow->group->io_class];

	return (struct bioq_budget){
		&dispatcher->meter,
		dispatcher->settings,
		bioq_dispatcher_moment(dispatcher),
		dispatcher->depth,
		outranked,
		outranked ||
			dispatcher->now_ns < dispatcher->protected_until_ns[flow->group->io_class]
	};
}

/* Whether the flow may send now.  If it may later, the dispatcher wakes then. */
static bool try_flow(struct bioq_dispatcher *dispatcher, const struct bioq_flow *flow)
{
	uint64_t admitted_ns = bioq_budget_admits_ns(budget_for(flow), flow);

	if (admitted_ns > dispatcher->now_ns && admitted_ns != BIOQ_NEVER) {
		dispatcher->wake_ns = MIN(dispatcher->wake_ns, admitted_ns);
		dispatcher->meter.writeback.holding |= bioq_flow_first(flow)->inner.cached;
	}
	return admitted_ns <= dispatcher->now_ns;
}

/* Flows that are within half a slice of their shares use the drive's queue together. */
static bool may_accompany(const struct bioq_flow *flow, const struct bioq_flow *active)
{
	double tolerance_ns = (double)flow->group->dispatcher->settings->slice_ns / 2;

	for (const struct bioq_share *share = &flow->share; share->parent; share = share->parent)
		if (bioq_share_lead_ns(share) > tolerance_ns)
			return false;
	return flow != active && flow->group->io_class == active->group->io_class &&
	       !bioq_flow_is_sequential(flow) && !is_spoilt_by(flow, active) &&
	       !is_spoilt_by(active, flow);
}

static struct bioq_flow *select_flow(struct bioq_dispatcher *dispatcher)
{
	struct bioq_flow *flow = TAILQ_FIRST(&dispatcher->waiting_flows);

	choose_active(dispatcher);

	struct bioq_flow *active = dispatcher->active;

	if (!dispatcher->steering)
		return active->waiting ? active : flow;
	if (bioq_flow_is_sequential(active))
		return active != dispatcher->anticipated && try_flow(dispatcher, active) ? active
											 : nullptr;
	if (try_flow(dispatcher, active))
		return active;
	for (unsigned i = 0; flow && i < COMPANIONS_CONSIDERED;
	     i++, flow = TAILQ_NEXT(flow, waiting_link))
		if (may_accompany(flow, active) && try_flow(dispatcher, flow))
			return flow;
	return nullptr;
}

struct bioq_req *bioq_dispatcher_select(struct bioq_dispatcher *dispatcher)
{
	const struct bioq_inflight *inflight = &dispatcher->meter.inflight;
	struct bioq_flow *flow = TAILQ_FIRST(&dispatcher->waiting_flows);
	uint64_t now_ns = dispatcher->now_ns;

	if (dispatcher->anticipated_until_ns <= now_ns)
		stop_anticipating(dispatcher);
	dispatcher->wake_ns =
		dispatcher->anticipated && flow ? dispatcher->anticipated_until_ns : BIOQ_NEVER;
	dispatcher->meter.writeback.holding = false;
	if (inflight->count >= dispatcher->depth ||
	    (dispatcher->steering &&
	     bioq_budget_is_starving(inflight, dispatcher->settings, now_ns)))
		return nullptr;
	if (flow && now_ns - flow->waiting_since_ns > dispatcher->settings->max_wait_ns * 3 / 4) {
		bioq_flow_first(flow)->inner.expedited = true;
		return bioq_flow_first(flow);
	}
	if (!TAILQ_EMPTY(&dispatcher->express) || !flow)
		return TAILQ_FIRST(&dispatcher->express);
	if (dispatcher->anticipating_light || (dispatcher->steering && inflight->express_count))
		return nullptr;
	flow = select_flow(dispatcher);
	assert(flow || inflight->count || dispatcher->wake_ns != BIOQ_NEVER);
	return flow ? bioq_flow_first(flow) : nullptr;
}

uint64_t bioq_dispatcher_piece_bytes(const struct bioq_req *req)
{
	const struct bioq_flow *flow = req->inner.flow;

	return bioq_budget_piece_bytes(budget_for(flow), req,
				       flow->group->dispatcher->waiting_count > flow->waiting);
}

void bioq_dispatcher_sent(struct bioq_command *command)
{
	struct bioq_flow *flow = command->flow;
	struct bioq_dispatcher *dispatcher = flow->group->dispatcher;
	uint64_t cost_ns = bioq_meter_sent(&dispatcher->meter, command, dispatcher->now_ns);

	charge(flow, cost_ns, command->first->inner.light);
	flow->credit_ns = saturating_sub(flow->credit_ns, (WRITE_CREDIT_FACTOR - 1) * cost_ns);
	if (command->express && command->kind != BIOQ_CACHED) {
		pay_for_return(dispatcher, flow, command->first->inner.light);
	} else if (flow == dispatcher->active) {
		dispatcher->head_at_active = true;
		dispatcher->active_writes = command->kind == BIOQ_CACHED;
	}
	set_waiting(flow, false); /* its wait starts again */
	bioq_dispatcher_refresh(flow);
}

static bool writes_are_waiting(const struct bioq_dispatcher *dispatcher)
{
	const struct bioq_flow *flow;

	TAILQ_FOREACH(flow, &dispatcher->waiting_flows, waiting_link)
		if (bioq_flow_first(flow)->inner.cached)
			return true;
	return false;
}

void bioq_dispatcher_completed(struct bioq_command *command, bool failed)
{
	const struct bioq_req *req = command->first;
	struct bioq_dispatcher *dispatcher = command->flow->group->dispatcher;
	uint64_t now_ns = dispatcher->now_ns, arrived_ns = req->timing.arrived_ns;
	struct bioq_cost cost = bioq_meter_completed(&dispatcher->meter, command, failed,
						     dispatcher->depth, now_ns);

	charge(command->flow, cost.own_ns, req->inner.light);

	/* With no writes waiting, a light flush is most likely the writer's own. */
	if (cost.stalled_ns && (!req->inner.light || writes_are_waiting(dispatcher)))
		dispatcher->stalled_ns = now_ns;
	if (req->inner.light && !req->inner.cached &&
	    dispatcher->settings->policy == BIOQ_POLICY_ADAPTIVE)
		bioq_throttle_saw_light(&dispatcher->meter.throttle,
					dispatcher->stalled_ns > arrived_ns ? now_ns - arrived_ns
									    : 0,
					dispatcher->meter.writeback.measured,
					dispatcher->settings->latency_target_ns, now_ns);
}

void bioq_dispatcher_answered(const struct bioq_req *req)
{
	struct bioq_flow *flow = req->inner.flow;
	struct bioq_dispatcher *dispatcher = flow->group->dispatcher;
	bool light = req->inner.light;

	/* A job's first requests are light too.  A light user is known by leaving it at that. */
	bool light_user = light && !req->inner.provoked && !req->inner.cached &&
			  !flow->request_count && flow->credit_ns;
	bool expected = flow->request_count ? bioq_flow_is_chained(flow) && !flow->inflight_count
					    : bioq_flow_is_prompt(flow);

	if (light_user)
		dispatcher->protected_until_ns[flow->group->io_class] =
			dispatcher->now_ns + PROTECTION_NS;
	for (unsigned i = flow->group->io_class + 1; i < BIOQ_CLASS_COUNT; i++)
		dispatcher->outranked_until_ns[i] = dispatcher->now_ns + PROTECTION_NS;
	if (dispatcher->steering && expected &&
	    (!dispatcher->anticipated || light ||
	     (flow == dispatcher->active && !dispatcher->anticipating_light))) {
		stop_anticipating(dispatcher);
		dispatcher->anticipated = flow;
		dispatcher->anticipating_light = light;
		dispatcher->anticipated_until_ns =
			dispatcher->now_ns + dispatcher->meter.params.positioning_ns / 2;
	}
	bioq_dispatcher_refresh(flow);
}
