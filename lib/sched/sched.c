/* sched.c - a request's way into the scheduler and out again. */
#include <stdlib.h>

#include "lib/sched/state.h"

void bioq_sched_set_limits(struct bioq_sched *sched, const struct bioq_device_limits *limits)
{
	sched->limits = *limits;
	sched->clearing_piece_bytes[0] = sched->clearing_piece_bytes[1] = 2 * MIB;
	bioq_traits_init(&sched->traits);
	bioq_pacer_init(&sched->pacer);
	sched->window = (struct bioq_window){};
}

struct bioq_sched *bioq_sched_new(const struct bioq_drive_settings *settings,
				  const struct bioq_device_limits *limits,
				  const struct bioq_sched_hooks *hooks)
{
	struct bioq_sched *sched = calloc(1, sizeof(*sched));

	if (!sched)
		return nullptr;
	sched->settings = *settings;
	sched->hooks = *hooks;
	sched->wake_ns = BIOQ_NEVER;
	TAILQ_INIT(&sched->unsent);
	TAILQ_INIT(&sched->finished);
	TAILQ_INIT(&sched->tenants);
	TAILQ_INIT(&sched->waiting_flows);
	TAILQ_INIT(&sched->inside);
	TAILQ_INIT(&sched->spare);
	for (unsigned i = 0; i < BIOQ_CLASS_COUNT; i++)
		bioq_share_init(&sched->classes[i], nullptr, i);
	bioq_sched_set_limits(sched, limits);
	sched->policy = policy_for(sched);
	return sched;
}

void bioq_sched_free(struct bioq_sched *sched)
{
	struct bioq_tenant *tenant, *next;

	if (!sched)
		return;
	TAILQ_FOREACH_SAFE(tenant, &sched->tenants, link, next)
		free(tenant); /* one that a flush of our own was still keeping */
	free(sched);
}

static bool can_change_flow(const struct bioq_req *req)
{
	return req->inner.place == BIOQ_IN_QUEUE || req->inner.place == BIOQ_AT_GATE;
}

/* Moves a request that is in no queue. */
static void change_flow(struct bioq_req *req, struct bioq_flow *flow)
{
	blame_stop(req);
	flow->tenant->members++;
	flow_leave(req);
	flow_join(flow, req);
	flow->tenant->members--;
	blame_start(req);
}

static unsigned urgency_rank(const struct bioq_flow *flow)
{
	return flow->tenant->io_class * (FLOW_STREAM + 1) + flow->kind;
}

/* Whatever stands in the way of a held request joins its flow, if that is served sooner. */
static void lend_urgency(const struct bioq_req *held)
{
	struct bioq_flow *flow = held->inner.flow;

	for (struct bioq_req *req = held->inner.blocker;
	     req && can_change_flow(req) && urgency_rank(flow) < urgency_rank(req->inner.flow);
	     req = req->inner.blocker) {
		flow_withdraw(req);
		change_flow(req, flow);
		if (req->inner.place != BIOQ_AT_GATE)
			flow_enqueue(req);
	}
}

static void follow_policy(struct bioq_sched *sched)
{
	const struct policy *policy = policy_for(sched);
	struct bioq_req *req;

	if (policy == sched->policy)
		return;
	sched->policy = policy;
	flows_save_waits(sched);
	TAILQ_FOREACH(req, &sched->unsent, inner.unsent_link) {
		req->inner.requeues = can_change_flow(req);
		if (req->inner.requeues)
			flow_withdraw(req);
	}
	TAILQ_FOREACH(req, &sched->unsent, inner.unsent_link) {
		if (!req->inner.requeues)
			continue;
		change_flow(req, policy->assign(req, sched->now_ns));
		if (req->inner.place == BIOQ_AT_GATE)
			lend_urgency(req);
		else
			flow_enqueue(req);
	}
	flows_restore_waits(sched);
}

void bioq_sched_configure(struct bioq_sched *sched, const struct bioq_drive_settings *settings,
			  uint64_t now_ns)
{
	struct bioq_tenant *tenant;

	account_advance(sched, now_ns);
	sched->settings = *settings;
	TAILQ_FOREACH(tenant, &sched->tenants, link)
		tenant_apply_stream_floor(tenant);
	follow_policy(sched);
}

void bioq_sched_submit(struct bioq_sched *sched, struct bioq_req *req, uint64_t now_ns)
{
	struct bioq_tenant *tenant = req->tenant;
	struct bioq_req_inner *inner = &req->inner;

	account_advance(sched, now_ns);
	req->error = 0;
	req->timing = (struct bioq_timing){ .arrived_ns = sched->now_ns };
	inner->serial = sched->arrived_count++;
	inner->sent_bytes = inner->pieces_inside = 0;
	inner->started = inner->goes_alone = false;

	sched->busy_tenant_count += TAILQ_EMPTY(&tenant->unanswered);
	TAILQ_INSERT_TAIL(&tenant->unanswered, req, inner.tenant_link);
	TAILQ_INSERT_TAIL(&sched->unsent, req, inner.unsent_link);
	bioq_index_add(&sched->unsent_index, &inner->arrival, 0, 0, inner->serial);
	tenant->load.waiting++;

	struct bioq_flow *flow = sched->policy->assign(req, sched->now_ns);

	turns_note_arrival(flow, req);
	flow_join(flow, req);
	if (bioq_gate_enter(&sched->gate, req, sched->limits.sector_bytes)) {
		flow_enqueue(req);
	} else {
		inner->place = BIOQ_AT_GATE;
		lend_urgency(req);
		flow_refresh(flow);
	}
	blame_start(req);
}

/* Its wait is over: it goes to the drive, or fails without. */
void sched_start_request(struct bioq_sched *sched, struct bioq_req *req)
{
	struct bioq_req_inner *inner = &req->inner;
	uint64_t older_unsent = req == TAILQ_FIRST(&sched->unsent)
					? 0
					: bioq_index_rank(&sched->unsent_index, &inner->arrival);

	blame_stop(req);
	req->timing.dispatched_ns = sched->now_ns;
	req->timing.overtaken =
		(uint32_t)MIN(sched->left_queue_count - (inner->serial - older_unsent), UINT32_MAX);
	sched->left_queue_count++;
	req->timing.in_stream = inner->flow->kind == FLOW_STREAM;
	inner->started = true;
	TAILQ_REMOVE(&sched->unsent, req, inner.unsent_link);
	bioq_index_remove(&sched->unsent_index, &inner->arrival);
	req->tenant->load.waiting--;
	req->tenant->load.in_drive++;
}

static void release_waiters(struct bioq_sched *sched, struct bioq_req *blocker)
{
	struct bioq_req *req;

	while ((req = TAILQ_FIRST(&blocker->inner.waiters))) {
		if (bioq_gate_retry(&sched->gate, req)) {
			blame_stop(req);
			flow_enqueue(req);
			blame_start(req);
		} else {
			lend_urgency(req);
		}
	}
}

void sched_finish_request(struct bioq_sched *sched, struct bioq_req *req)
{
	struct bioq_tenant *tenant = req->tenant;

	req->timing.completed_ns = sched->now_ns;
	bioq_gate_leave(&sched->gate, req);
	release_waiters(sched, req);
	req->inner.place = BIOQ_ASIDE;
	tenant->load.in_drive--;
	TAILQ_REMOVE(&tenant->unanswered, req, inner.tenant_link);
	sched->busy_tenant_count -= TAILQ_EMPTY(&tenant->unanswered);
	TAILQ_INSERT_TAIL(&sched->finished, req, inner.link);
	flow_leave(req);
}

/* The hook may call back in, so it runs only when all is in order. */
static void return_finished(struct bioq_sched *sched)
{
	struct bioq_req *req;

	while ((req = TAILQ_FIRST(&sched->finished))) {
		TAILQ_REMOVE(&sched->finished, req, inner.link);
		sched->hooks.done(sched->hooks.context, req);
	}
}

void bioq_sched_resume(struct bioq_sched *sched, struct bioq_req *req, uint64_t now_ns)
{
	account_advance(sched, now_ns);
	if (!req->inner.started) /* else it was cancelled, and is on its way back */
		flow_put_in_front(req);
}

bool bioq_sched_cancel(struct bioq_sched *sched, struct bioq_req *req, int error, uint64_t now_ns)
{
	if (req->inner.started)
		return false;
	account_advance(sched, now_ns);
	flow_withdraw(req);
	sched_start_request(sched, req);
	req->error = error;
	sched_finish_request(sched, req);
	return true;
}

/* Half of the buffers at most are inside the drive, so that the rest can be filled and emptied. */
static bool drive_has_room(const struct bioq_sched *sched)
{
	return sched->inside_count < depth_limit(sched) &&
	       (!sched->inside_count ||
		sched->inside_bytes < sched->settings.buffer_limit_bytes / 2);
}

struct bioq_cmd *bioq_sched_next(struct bioq_sched *sched, uint64_t now_ns)
{
	struct command *command = nullptr;
	struct bioq_flow *flow;

	account_advance(sched, now_ns);
	do {
		return_finished(sched);
		sched->wake_ns = BIOQ_NEVER;
		if (!sched->waiting_flow_count || !drive_has_room(sched))
			return nullptr;
		follow_policy(sched);
		tenants_release_throttled(sched);
	} while ((flow = turns_next_sender(sched)) && !(command = command_build(flow)));
	return command ? &command->public : nullptr;
}

uint64_t bioq_sched_wake_ns(const struct bioq_sched *sched)
{
	return sched->wake_ns;
}

void bioq_sched_complete(struct bioq_sched *sched, struct bioq_cmd *cmd, int error, uint64_t now_ns)
{
	account_advance(sched, now_ns);
	command_finish(sched, container_of(cmd, struct command, public), error);
	return_finished(sched);
}

void bioq_sched_report(const struct bioq_sched *sched, struct bioq_sched_report *report,
		       uint64_t now_ns)
{
	const struct bioq_traits *traits = &sched->traits;
	const struct bioq_tenant *tenant;
	struct bioq_load load;

	*report = (struct bioq_sched_report){
		.load.busy_ns = sched->busy_ns,
		.depth_limit = depth_limit(sched),
		.positioning_ns = traits->positioning_samples ? traits->positioning_ns : 0,
		.positioning_samples = traits->positioning_samples,
		.bytes_per_s = traits->rate_samples ? traits->bytes_per_s : 0,
		.useful_depth = traits->useful_depth,
		.seekless = traits->seekless,
	};
	TAILQ_FOREACH(tenant, &sched->tenants, link) {
		bioq_tenant_report(tenant, &load, now_ns);
		report->load.waiting += load.waiting;
		report->load.in_drive += load.in_drive;
		report->load.oldest_wait_ns = MAX(report->load.oldest_wait_ns, load.oldest_wait_ns);
	}
}
