/* command.c - makes commands of a flow's requests, merging and splitting them, and takes them apart
 * again when the drive has answered.
 *
 * A command is one piece of one request, or whole requests end to end.
 */
#include "lib/sched/state.h"

static struct command *new_command(struct bioq_flow *flow, enum bioq_op op, unsigned flags,
				   uint64_t offset)
{
	struct bioq_sched *sched = flow->tenant->sched;
	struct command *command = TAILQ_FIRST(&sched->spare);

	if (command) {
		TAILQ_REMOVE(&sched->spare, command, link);
	} else {
		command = &sched->commands[sched->command_count];
		command->public.slot = sched->command_count++;
	}
	command->flow = flow;
	command->public.op = op;
	command->public.flags = flags;
	command->public.offset = offset;
	command->public.bytes = 0;
	command->public.segment_count = 0;
	return command;
}

/* Takes the flow's first request, unless its submitter parks or fails it. */
static struct bioq_req *take_prepared(struct bioq_flow *flow)
{
	struct bioq_sched *sched = flow->tenant->sched;
	struct bioq_req *req = flow_take(flow);

	if (req->inner.started)
		return req;
	int verdict = sched->hooks.prepare ? sched->hooks.prepare(sched->hooks.context, req) : 0;

	if (verdict == BIOQ_PARK)
		return nullptr;
	sched_start_request(sched, req);
	if (verdict) {
		req->error = verdict;
		sched_finish_request(sched, req);
		return nullptr;
	}
	tenant_pay_for(req->tenant, req);
	return req;
}

static void add_segment(struct bioq_cmd *cmd, struct bioq_req *req, uint64_t bytes)
{
	cmd->segments[cmd->segment_count++] =
		(struct bioq_segment){ req, req->inner.sent_bytes, bytes };
	cmd->bytes += bytes;
	req->inner.sent_bytes += bytes;
	req->inner.pieces_inside++;
}

static bool is_aligned(const struct bioq_sched *sched, const struct bioq_req *req)
{
	return !((req->offset | req->bytes) & (sched->limits.sector_bytes - 1));
}

static uint64_t first_piece_bytes(const struct bioq_flow *flow, const struct bioq_req *req)
{
	const struct bioq_sched *sched = flow->tenant->sched;
	uint64_t left_bytes = req->bytes - req->inner.sent_bytes;
	uint64_t limit_bytes = BIOQ_NEVER;

	if (!sched->steering)
		return left_bytes;
	if (req->op == BIOQ_OP_TRIM || req->op == BIOQ_OP_ZERO) {
		uint64_t at = req->offset + req->inner.sent_bytes;

		/* Pieces end on round offsets, which no drive's trim granularity straddles. */
		limit_bytes = sched->clearing_piece_bytes[req->op == BIOQ_OP_ZERO] - at % MIB;
	} else if (bioq_op_moves_data(req->op) && is_aligned(sched, req)) {
		limit_bytes = feed_piece_bytes(flow, req->op);
	}
	return MIN(left_bytes, limit_bytes);
}

static bool can_merge(const struct bioq_sched *sched, const struct bioq_req *req)
{
	return req->op == BIOQ_OP_FLUSH ||
	       (bioq_op_moves_data(req->op) && is_aligned(sched, req) && !req->inner.goes_alone);
}

static bool continues(const struct bioq_cmd *cmd, const struct bioq_req *req, uint64_t limit_bytes)
{
	return req->op == cmd->op && req->flags == cmd->flags && !req->inner.started &&
	       (req->op == BIOQ_OP_FLUSH || req->offset == cmd->offset + cmd->bytes) &&
	       cmd->bytes + req->bytes <= limit_bytes;
}

static void merge_followers(struct bioq_flow *flow, struct bioq_cmd *cmd)
{
	struct bioq_sched *sched = flow->tenant->sched;
	uint64_t limit_bytes = MIN(sched->limits.command_bytes, feed_piece_bytes(flow, cmd->op));
	struct bioq_req *req;

	while (cmd->segment_count < BIOQ_CMD_SEGMENTS_MAX && !flow->tenant->share.suspended &&
	       (req = flow_first(flow)) && continues(cmd, req, limit_bytes) &&
	       can_merge(sched, req) && take_prepared(flow))
		add_segment(cmd, req, req->bytes);
}

static struct command *command_from_requests(struct bioq_flow *flow)
{
	struct bioq_sched *sched = flow->tenant->sched;
	struct bioq_req *req = take_prepared(flow);

	if (!req)
		return nullptr;
	struct command *command =
		new_command(flow, req->op, req->flags, req->offset + req->inner.sent_bytes);

	add_segment(&command->public, req, first_piece_bytes(flow, req));
	if (req->inner.sent_bytes < req->bytes) {
		req->inner.place = BIOQ_IN_FRONT;
		TAILQ_INSERT_HEAD(&flow->front, req, inner.link);
	} else if (sched->steering && command->public.bytes == req->bytes &&
		   can_merge(sched, req)) {
		merge_followers(flow, &command->public);
	}
	return command;
}

/* nullptr if the request was parked or failed instead. */
struct command *command_build(struct bioq_flow *flow)
{
	struct bioq_flow *flush_payer = feed_flush_payer(flow);
	struct bioq_tenant *tenant = (flush_payer ? flush_payer : flow)->tenant;
	struct bioq_sched *sched = tenant->sched;
	struct command *command;

	tenant->members++; /* it must outlive the command */
	if (flush_payer)
		command = new_command(flush_payer, BIOQ_OP_FLUSH, 0, 0);
	else
		command = command_from_requests(flow);

	if (command)
		account_sent(sched, command);
	if (command && command->public.segment_count) {
		sched->turn.forced = false;
		flow_restart_wait(flow);
	}
	if (!command) {
		flow_refresh(flow);
		tenant->members--;
		tenant_free_if_done(tenant);
	}
	return command;
}

static void finish_segment(struct bioq_sched *sched, struct bioq_req *req, int error)
{
	if (error && !req->error) {
		req->error = error;
		req->inner.sent_bytes = req->bytes;
		flow_withdraw(req);
	}
	if (--req->inner.pieces_inside == 0 && req->inner.sent_bytes == req->bytes)
		sched_finish_request(sched, req);
}

static void retry_alone(struct bioq_req *req)
{
	req->inner.goes_alone = true;
	req->inner.sent_bytes = 0;
	req->inner.pieces_inside = 0;
	flow_put_in_front(req);
}

void command_finish(struct bioq_sched *sched, struct command *command, int error)
{
	const struct bioq_cmd *cmd = &command->public;
	struct bioq_tenant *tenant = command->flow->tenant;

	/* A second flush might succeed only because the first one's loss has been forgotten. */
	bool retries = error && cmd->segment_count > 1 && cmd->op != BIOQ_OP_FLUSH;

	account_completed(sched, command, error);
	for (unsigned i = 0; i < cmd->segment_count; i++) {
		if (retries)
			retry_alone(cmd->segments[i].req);
		else
			finish_segment(sched, cmd->segments[i].req, error);
	}
	flow_refresh(command->flow);
	TAILQ_INSERT_HEAD(&sched->spare, command, link);
	tenant->members--;
	tenant_free_if_done(tenant);
}
