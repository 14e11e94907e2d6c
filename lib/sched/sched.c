/* sched.c - leads a request through the scheduler's parts, and out again. */
#include "lib/sched/sched.h"

#include <stdlib.h>

#include "lib/sched/cap.h"
#include "lib/sched/dispatch.h"
#include "lib/sched/gate.h"

static constexpr unsigned ACTUATORS_MAX = 2;

struct bioq_tenant {
	struct bioq_sched *sched;
	TAILQ_ENTRY(bioq_tenant) link;
	enum bioq_class io_class;
	uint64_t weight;
	struct bioq_req_list unanswered; /* in arrival order */
	uint64_t waiting_count, inflight_count;
	struct bioq_cap cap;
	struct bioq_group groups[ACTUATORS_MAX];
};

struct bioq_sched {
	struct bioq_sched_hooks hooks;
	struct bioq_device_limits limits;
	uint64_t now_ns, wake_ns;

	TAILQ_HEAD(, bioq_tenant) tenants;
	const struct bioq_tenant *last_tenant; /* to submit; only compared */
	uint64_t shared_until_ns;	       /* several have submitted lately */
	uint64_t tenants_due_ns; /* when their caps and deadlines are next looked at */

	struct bioq_gate gate;
	struct bioq_arrivals arrivals;
	struct bioq_req_list finished; /* for the done hook */

	unsigned actuator_count;
	struct bioq_dispatcher dispatchers[ACTUATORS_MAX];
	struct bioq_drive_settings settings;

	uint64_t inflight_bytes;
	struct bioq_command_list spare_commands;
	unsigned command_count; /* ever used */
	struct bioq_command commands[BIOQ_DRIVE_DEPTH_MAX];
};

static unsigned depth_limit(const struct bioq_sched *sched)
{
	uint64_t depth = sched->settings.drive_depth ?: sched->limits.depth;

	return (unsigned)CLAMP(depth, 1U, (unsigned)BIOQ_DRIVE_DEPTH_MAX);
}

/* Without seeks there is nothing to steer, and `fifo` and `bioq` steer only between exports. */
static void advance(struct bioq_sched *sched, uint64_t now_ns)
{
	sched->now_ns = now_ns = MAX(sched->now_ns, now_ns);
	for (unsigned i = 0; i < sched->actuator_count; i++) {
		struct bioq_dispatcher *dispatcher = &sched->dispatchers[i];

		if (now_ns > dispatcher->now_ns)
			bioq_dispatcher_advance(dispatcher, now_ns);
		dispatcher->steering =
			!bioq_params_nonrot(&dispatcher->meter.params) &&
			(sched->settings.policy == BIOQ_POLICY_ADAPTIVE ||
			 now_ns < sched->shared_until_ns || dispatcher->waiting_count > 1);
	}
}

static void divide_depth(struct bioq_sched *sched)
{
	unsigned depth = depth_limit(sched);

	for (unsigned i = 0; i < ACTUATORS_MAX; i++)
		sched->dispatchers[i].depth =
			(depth + sched->actuator_count - 1) / sched->actuator_count;
}

void bioq_sched_set_limits(struct bioq_sched *sched, const struct bioq_device_limits *limits)
{
	sched->limits = *limits;
	sched->actuator_count = limits->second_actuator_offset ? 2 : 1;
	for (unsigned i = 0; i < ACTUATORS_MAX; i++)
		bioq_meter_init(&sched->dispatchers[i].meter);
	divide_depth(sched);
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
	TAILQ_INIT(&sched->tenants);
	TAILQ_INIT(&sched->arrivals.unsent);
	TAILQ_INIT(&sched->finished);
	TAILQ_INIT(&sched->spare_commands);
	for (unsigned i = 0; i < ACTUATORS_MAX; i++)
		bioq_dispatcher_init(&sched->dispatchers[i], &sched->settings);
	bioq_sched_set_limits(sched, limits);
	return sched;
}

void bioq_sched_free(struct bioq_sched *sched)
{
	free(sched);
}

static void place_groups(struct bioq_tenant *tenant)
{
	struct bioq_sched *sched = tenant->sched;

	for (unsigned i = 0; i < ACTUATORS_MAX; i++)
		bioq_group_configure(&tenant->groups[i], sched->dispatchers[i].classes,
				     tenant->io_class, tenant->weight,
				     sched->settings.stream_floor_percent);
	sched->tenants_due_ns = 0;
}

void bioq_tenant_configure(struct bioq_tenant *tenant, const struct bioq_export_settings *settings,
			   uint64_t now_ns)
{
	advance(tenant->sched, now_ns);
	tenant->weight = settings->weight;
	tenant->io_class = settings->io_class;
	bioq_cap_configure(&tenant->cap, settings);
	place_groups(tenant);
}

struct bioq_tenant *bioq_tenant_new(struct bioq_sched *sched, uint32_t id,
				    const struct bioq_export_settings *settings)
{
	struct bioq_tenant *tenant = calloc(1, sizeof(*tenant));

	if (!tenant)
		return nullptr;
	tenant->sched = sched;
	TAILQ_INIT(&tenant->unanswered);
	TAILQ_INSERT_TAIL(&sched->tenants, tenant, link);
	bioq_cap_init(&tenant->cap);
	for (unsigned i = 0; i < ACTUATORS_MAX; i++)
		bioq_group_init(&tenant->groups[i], &sched->dispatchers[i],
				&sched->dispatchers[i].clocks, id);
	bioq_tenant_configure(tenant, settings, sched->now_ns);
	return tenant;
}

void bioq_tenant_free(struct bioq_tenant *tenant)
{
	for (unsigned i = 0; i < ACTUATORS_MAX; i++)
		bioq_dispatcher_forget(&tenant->groups[i]);
	TAILQ_REMOVE(&tenant->sched->tenants, tenant, link);
	free(tenant);
}

static void begin_wait(struct bioq_req *req)
{
	bioq_wait_begin(req, &req->inner.flow->group->clocks);
}

static void end_wait(struct bioq_req *req)
{
	bioq_wait_end(req, &req->inner.flow->group->clocks);
}

/* `fifo` and `bioq` keep an export in one flow, but still need to know when that is a stream. */
static void join_flow(struct bioq_sched *sched, struct bioq_req *req)
{
	bool second =
		sched->actuator_count > 1 && req->offset >= sched->limits.second_actuator_offset;
	struct bioq_group *group = &req->tenant->groups[second];
	struct bioq_moment at = bioq_dispatcher_moment(group->dispatcher);
	struct bioq_flow *only = &group->classifier.flows[BIOQ_ONLY_FLOW], *flow = only;

	if (!bioq_params_nonrot(&group->dispatcher->meter.params))
		flow = bioq_classify(&group->classifier, req, at);
	bioq_classifier_provoke(&req->tenant->groups[!second].classifier, req, flow, at);
	only->locality = flow == only ? BIOQ_SCATTERED : flow->locality;
	bioq_flow_join(sched->settings.policy == BIOQ_POLICY_ADAPTIVE ? flow : only, req, at);
}

/* Takes it off whichever list it waits on, unless that is the gate's. */
static void withdraw(struct bioq_req *req)
{
	if (req->inner.place != BIOQ_QUEUED && req->inner.place != BIOQ_CAPPED)
		return;
	bioq_dispatcher_take(req, false);
	bioq_dispatcher_refresh(req->inner.flow);
}

/* It goes to the express queue, as does whatever it waits for at the gate. */
static void expedite(struct bioq_req *req)
{
	for (; req && !req->inner.expedited; req = req->inner.blocker) {
		req->inner.expedited = true;
		if (req->inner.place == BIOQ_QUEUED) {
			withdraw(req);
			bioq_dispatcher_put_back(req);
		}
	}
}

static void pass_gate(struct bioq_req *req, bool passes)
{
	struct bioq_req *blocker = req->inner.blocker;

	req->inner.place = BIOQ_AT_GATE;
	if (passes)
		bioq_dispatcher_enqueue(req);
	else if (req->inner.expedited || blocker->inner.flow != req->inner.flow)
		expedite(blocker);
	begin_wait(req);
}

static void enter_gate(struct bioq_sched *sched, struct bioq_req *req)
{
	pass_gate(req, bioq_gate_enter(&sched->gate, req, sched->limits.sector_bytes));
}

/* Sorts all that waits into the new policy's flows, in arrival order. */
static void requeue(struct bioq_sched *sched)
{
	struct bioq_req_list queued = TAILQ_HEAD_INITIALIZER(queued);
	struct bioq_req *req;

	TAILQ_FOREACH(req, &sched->arrivals.unsent, inner.unsent_link) {
		end_wait(req);
		if (req->inner.place == BIOQ_QUEUED) {
			withdraw(req);
			TAILQ_INSERT_TAIL(&queued, req, inner.link);
		}
		req->inner.flow->request_count--;
		join_flow(sched, req);
		begin_wait(req);
	}
	while ((req = TAILQ_FIRST(&queued))) {
		TAILQ_REMOVE(&queued, req, inner.link);

		/* Its flow's wait for a turn starts again, so each export gets one now. */
		req->inner.expedited |= sched->now_ns < sched->shared_until_ns &&
					req == TAILQ_FIRST(&req->tenant->unanswered);
		bioq_dispatcher_enqueue(req);
	}
}

void bioq_sched_configure(struct bioq_sched *sched, const struct bioq_drive_settings *settings,
			  uint64_t now_ns)
{
	bool new_policy = settings->policy != sched->settings.policy;
	struct bioq_tenant *tenant;

	sched->settings = *settings;
	advance(sched, now_ns);
	divide_depth(sched);
	TAILQ_FOREACH(tenant, &sched->tenants, link)
		place_groups(tenant);
	if (new_policy)
		requeue(sched);
}

void bioq_sched_submit(struct bioq_sched *sched, struct bioq_req *req, uint64_t now_ns)
{
	struct bioq_tenant *tenant = req->tenant;
	bool is_written =
		req->op == BIOQ_OP_WRITE || (req->op == BIOQ_OP_ZERO && !sched->limits.fast_zero);

	if (sched->last_tenant && sched->last_tenant != tenant)
		sched->shared_until_ns = now_ns + PROTECTION_NS;
	sched->last_tenant = tenant;
	advance(sched, now_ns);
	req->error = 0;
	req->timing = (struct bioq_timing){ .arrived_ns = sched->now_ns };
	req->inner = (struct bioq_req_inner){
		.cached = is_written && !(req->flags & (BIOQ_REQ_FUA | BIOQ_REQ_FAST_ZERO))
	};
	TAILQ_INIT(&req->inner.waiters);
	TAILQ_INSERT_TAIL(&tenant->unanswered, req, inner.tenant_link);
	bioq_arrivals_add(&sched->arrivals, req);
	tenant->waiting_count++;
	join_flow(sched, req);
	if (!bioq_cap_applies(&tenant->cap)) {
		enter_gate(sched, req);
		return;
	}
	bioq_cap_hold(&tenant->cap, req, req->inner.flow->request_count <= 2,
		      sched->limits.sector_bytes);
	begin_wait(req);
	sched->tenants_due_ns = MIN(sched->tenants_due_ns, tenant->cap.paused_until_ns);
}

/* Its wait is over: it goes to the drive, or fails without. */
static void start(struct bioq_sched *sched, struct bioq_req *req)
{
	const struct bioq_flow *flow = req->inner.flow;

	end_wait(req);
	bioq_arrivals_remove(&sched->arrivals, req);
	req->timing.dispatched_ns = sched->now_ns;
	req->timing.in_stream = flow->bulk && flow->locality == BIOQ_STREAM;
	req->inner.started = true;
	req->tenant->waiting_count--;
	req->tenant->inflight_count++;
}

static void finish(struct bioq_sched *sched, struct bioq_req *req)
{
	struct bioq_group *group = req->inner.flow->group;

	req->timing.completed_ns = sched->now_ns;
	req->inner.place = BIOQ_NOWHERE;
	bioq_gate_leave(&sched->gate, req);
	for (struct bioq_req *waiter; (waiter = TAILQ_FIRST(&req->inner.waiters));) {
		end_wait(waiter);
		pass_gate(waiter, bioq_gate_retry(&sched->gate, waiter));
	}
	req->tenant->inflight_count--;
	TAILQ_REMOVE(&req->tenant->unanswered, req, inner.tenant_link);
	TAILQ_INSERT_TAIL(&sched->finished, req, inner.link);
	bioq_flow_leave(req, bioq_dispatcher_moment(group->dispatcher));
	bioq_classifier_note_answer(&group->classifier, req,
				    bioq_dispatcher_moment(group->dispatcher));
	bioq_dispatcher_answered(req);
}

/* The hook may call back in, so it runs only when all is in order. */
static void return_finished(struct bioq_sched *sched)
{
	for (struct bioq_req *req; (req = TAILQ_FIRST(&sched->finished));) {
		TAILQ_REMOVE(&sched->finished, req, inner.link);
		sched->hooks.done(sched->hooks.context, req);
	}
}

void bioq_sched_resume(struct bioq_sched *sched, struct bioq_req *req, uint64_t now_ns)
{
	advance(sched, now_ns);
	if (req->inner.started) /* it was cancelled, and is on its way back */
		return;
	end_wait(req);
	bioq_dispatcher_put_back(req);
	begin_wait(req);
}

bool bioq_sched_cancel(struct bioq_sched *sched, struct bioq_req *req, int error, uint64_t now_ns)
{
	if (req->inner.started)
		return false;
	advance(sched, now_ns);
	start(sched, req);
	withdraw(req);
	req->error = error;
	finish(sched, req);
	return true;
}

/* Lets requests through their caps, and expedites those that have reached their deadline. */
static void attend_to_tenants(struct bioq_sched *sched)
{
	uint64_t now_ns = sched->now_ns, max_wait_ns = sched->settings.max_wait_ns;
	struct bioq_tenant *tenant;
	struct bioq_req *req;
	bool has_deadlines =
		sched->settings.policy == BIOQ_POLICY_ADAPTIVE || now_ns < sched->shared_until_ns;

	sched->tenants_due_ns = now_ns + max_wait_ns / 16;
	TAILQ_FOREACH(tenant, &sched->tenants, link) {
		while ((req = bioq_cap_admit(&tenant->cap, sched->limits.fast_zero, now_ns))) {
			end_wait(req);
			withdraw(req);
			enter_gate(sched, req);
		}
		if (!bioq_cap_is_empty(&tenant->cap))
			sched->tenants_due_ns =
				MIN(sched->tenants_due_ns, tenant->cap.paused_until_ns);
		TAILQ_FOREACH(req, &tenant->unanswered, inner.tenant_link) {
			if (now_ns - req->timing.arrived_ns < DEADLINE_PER_MAX_WAIT * max_wait_ns)
				break;
			if (req->inner.place != BIOQ_CAPPED && !req->inner.started && has_deadlines)
				expedite(req);
		}
	}
}

/* Takes a queued request for the drive.  False if its submitter parks or fails it instead. */
static bool take_prepared(struct bioq_sched *sched, struct bioq_req *req)
{
	bioq_dispatcher_take(req, true);
	if (req->inner.started)
		return true;

	int verdict = sched->hooks.prepare ? sched->hooks.prepare(sched->hooks.context, req) : 0;

	if (verdict == BIOQ_PARK) {
		end_wait(req);
		req->inner.place = BIOQ_PARKED;
		begin_wait(req);
		bioq_dispatcher_refresh(req->inner.flow);
		return false;
	}
	start(sched, req);
	req->error = verdict;
	if (verdict)
		finish(sched, req);
	return !verdict;
}

static struct bioq_command *new_command(struct bioq_sched *sched)
{
	struct bioq_command *command = TAILQ_FIRST(&sched->spare_commands);

	if (command) {
		TAILQ_REMOVE(&sched->spare_commands, command, link);
		return command;
	}
	command = &sched->commands[sched->command_count];
	command->public.slot = sched->command_count++;
	return command;
}

static struct bioq_cmd *send(struct bioq_sched *sched, struct bioq_req *req)
{
	struct bioq_command *command = new_command(sched);
	struct bioq_flow *flow = req->inner.flow;
	uint32_t sector_bytes = sched->limits.sector_bytes;
	bool steering = flow->group->dispatcher->steering;
	bool splits = bioq_op_moves_data(req->op) ? bioq_req_is_aligned(req, sector_bytes)
						  : bioq_op_modifies(req->op);
	uint64_t limit_bytes = steering && splits ? bioq_dispatcher_piece_bytes(req) : BIOQ_NEVER;

	bioq_command_begin(command, req, MIN(req->bytes - req->inner.sent_bytes, limit_bytes));
	if (req->inner.sent_bytes < req->bytes)
		bioq_dispatcher_put_back(req);
	limit_bytes = MIN(limit_bytes, sched->limits.command_bytes);
	while (steering && (req = bioq_flow_first(flow)) &&
	       bioq_command_can_merge(command, req, sector_bytes, limit_bytes) &&
	       take_prepared(sched, req))
		bioq_command_append(command, req, req->bytes);
	sched->inflight_bytes += bioq_op_moves_data(command->public.op) ? command->public.bytes : 0;
	bioq_dispatcher_sent(command);
	return &command->public;
}

static struct bioq_req *select_request(struct bioq_sched *sched)
{
	struct bioq_req *req = nullptr;
	uint64_t limit_bytes = sched->settings.buffer_limit_bytes;
	unsigned inflight_count = 0;

	if (sched->now_ns >= sched->tenants_due_ns)
		attend_to_tenants(sched);
	sched->wake_ns = TAILQ_EMPTY(&sched->arrivals.unsent) ? BIOQ_NEVER : sched->tenants_due_ns;
	for (unsigned i = 0; i < sched->actuator_count; i++)
		inflight_count += sched->dispatchers[i].meter.inflight.count;

	/* Half of the buffers at most are in the drive, so that the rest can be filled and emptied.
	 */
	if (inflight_count >= depth_limit(sched) ||
	    sched->inflight_bytes >= (limit_bytes - bioq_buffer_reserve_bytes(limit_bytes)) / 2)
		return nullptr;
	for (unsigned i = 0; i < sched->actuator_count && !req; i++) {
		struct bioq_dispatcher *dispatcher =
			&sched->dispatchers[(i + sched->arrivals.started_count) %
					    sched->actuator_count];

		req = bioq_dispatcher_select(dispatcher);
		sched->wake_ns = MIN(sched->wake_ns, dispatcher->wake_ns);
	}
	return req;
}

struct bioq_cmd *bioq_sched_next(struct bioq_sched *sched, uint64_t now_ns)
{
	struct bioq_req *req;

	advance(sched, now_ns);
	do
		return_finished(sched);
	while ((req = select_request(sched)) && !take_prepared(sched, req));
	return req ? send(sched, req) : nullptr;
}

uint64_t bioq_sched_wake_ns(const struct bioq_sched *sched)
{
	return sched->wake_ns;
}

static void finish_segment(struct bioq_sched *sched, struct bioq_req *req, int error)
{
	if (error && !req->error) {
		req->error = error;
		req->inner.sent_bytes = req->bytes;
		withdraw(req);
	}
	if (--req->inner.inflight_pieces == 0 && req->inner.sent_bytes == req->bytes)
		finish(sched, req);
}

static void retry_alone(struct bioq_req *req)
{
	req->inner.unmergeable = true;
	req->inner.sent_bytes = req->inner.inflight_pieces = 0;
	bioq_dispatcher_put_back(req);
}

void bioq_sched_complete(struct bioq_sched *sched, struct bioq_cmd *cmd, int error, uint64_t now_ns)
{
	struct bioq_command *command = container_of(cmd, struct bioq_command, public);

	/* A second flush might succeed only because the first one's loss has been forgotten. */
	bool retries = error && cmd->segment_count > 1 && cmd->op != BIOQ_OP_FLUSH;

	advance(sched, now_ns);
	sched->inflight_bytes -= bioq_op_moves_data(cmd->op) ? cmd->bytes : 0;
	bioq_dispatcher_completed(command, error);
	for (unsigned i = 0; i < cmd->segment_count; i++) {
		if (retries)
			retry_alone(cmd->segments[i].req);
		else
			finish_segment(sched, cmd->segments[i].req, error);
	}
	bioq_dispatcher_refresh(command->flow);
	TAILQ_INSERT_HEAD(&sched->spare_commands, command, link);
	return_finished(sched);
}

void bioq_tenant_report(const struct bioq_tenant *tenant, struct bioq_load *load, uint64_t now_ns)
{
	const struct bioq_req *oldest = TAILQ_FIRST(&tenant->unanswered);

	*load = (struct bioq_load){
		.waiting = tenant->waiting_count,
		.in_drive = tenant->inflight_count,
		.oldest_wait_ns = oldest ? saturating_sub(now_ns, oldest->timing.arrived_ns) : 0,
	};
	for (unsigned i = 0; i < tenant->sched->actuator_count; i++)
		load->busy_ns += tenant->groups[i].busy_ns / tenant->sched->actuator_count;
}

unsigned bioq_tenant_streams(const struct bioq_tenant *tenant,
			     struct bioq_stream_report streams[BIOQ_STREAMS_MAX], uint64_t now_ns)
{
	unsigned count = 0;

	for (unsigned i = 0;
	     i < ACTUATORS_MAX && tenant->sched->settings.policy == BIOQ_POLICY_ADAPTIVE; i++)
		count += bioq_classifier_streams(&tenant->groups[i].classifier, streams + count,
						 BIOQ_STREAMS_MAX - count, now_ns);
	return count;
}

void bioq_sched_report(const struct bioq_sched *sched, struct bioq_sched_report *report,
		       uint64_t now_ns)
{
	const struct bioq_params *params = &sched->dispatchers[0].meter.params;
	const struct bioq_tenant *tenant;
	struct bioq_load load;

	*report = (struct bioq_sched_report){
		.depth_limit = depth_limit(sched),
		.positioning_ns = params->positioning_samples ? params->positioning_ns : 0,
		.positioning_samples = params->positioning_samples,
		.bytes_per_s = params->rate_samples ? params->bytes_per_s : 0,
		.useful_depth = params->useful_depth,
		.seekless = bioq_params_nonrot(params),
	};
	for (unsigned i = 0; i < sched->actuator_count; i++)
		report->load.busy_ns += sched->dispatchers[i].busy_ns / sched->actuator_count;
	TAILQ_FOREACH(tenant, &sched->tenants, link) {
		bioq_tenant_report(tenant, &load, now_ns);
		report->load.waiting += load.waiting;
		report->load.in_drive += load.in_drive;
		report->load.oldest_wait_ns = MAX(report->load.oldest_wait_ns, load.oldest_wait_ns);
	}
}
