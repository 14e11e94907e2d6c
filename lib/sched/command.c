#include "lib/sched/command.h"

#include "lib/sched/constants.h"

void bioq_command_append(struct bioq_command *command, struct bioq_req *req, uint64_t bytes)
{
	struct bioq_cmd *cmd = &command->public;

	cmd->segments[cmd->segment_count++] =
		(struct bioq_segment){ req, req->inner.sent_bytes, bytes };
	cmd->bytes += bytes;
	req->inner.sent_bytes += bytes;
	req->inner.inflight_pieces++;
}

void bioq_command_begin(struct bioq_command *command, struct bioq_req *req, uint64_t bytes)
{
	struct bioq_cmd *cmd = &command->public;

	command->first = req;
	command->flow = req->inner.flow;
	command->kind = req->inner.cached	   ? BIOQ_CACHED
			: bioq_req_is_durable(req) ? BIOQ_DURABLE
						   : BIOQ_DIRECT;
	command->express = req->inner.light || req->inner.expedited;
	cmd->op = req->op;
	cmd->flags = req->flags;
	cmd->offset = req->offset + req->inner.sent_bytes;
	cmd->bytes = cmd->segment_count = 0;
	bioq_command_append(command, req, bytes);
}

/* A job with two large reads outstanding must get its answers one by one, or the drive runs dry. */
static bool is_mergeable(const struct bioq_req *req, uint32_t sector_bytes)
{
	return bioq_op_moves_data(req->op) && bioq_req_is_aligned(req, sector_bytes) &&
	       !req->inner.unmergeable &&
	       (req->bytes < MEDIUM_BYTES || req->inner.flow->locality == BIOQ_STREAM);
}

bool bioq_command_can_merge(const struct bioq_command *command, const struct bioq_req *req,
			    uint32_t sector_bytes, uint64_t limit_bytes)
{
	const struct bioq_cmd *cmd = &command->public;

	if (command->express || cmd->segment_count == BIOQ_CMD_SEGMENTS_MAX || req->op != cmd->op ||
	    req->flags != cmd->flags || req->inner.started)
		return false;
	return req->op == BIOQ_OP_FLUSH ||
	       (req->offset == cmd->offset + cmd->bytes && cmd->bytes + req->bytes <= limit_bytes &&
		cmd->segments[0].bytes == command->first->bytes &&
		is_mergeable(command->first, sector_bytes) && is_mergeable(req, sector_bytes));
}

static void count(struct bioq_inflight *inflight, const struct bioq_command *command, int change)
{
	inflight->count += change;
	inflight->count_of[command->kind] += change;
	if (command->express) {
		inflight->express_count += change;
	} else {
		inflight->budget_ns += change * command->budget_ns;
		command->flow->inflight_count += change;
		command->flow->inflight_bytes += change * command->public.bytes;
	}
}

void bioq_inflight_add(struct bioq_inflight *inflight, struct bioq_command *command)
{
	command->completions_before = inflight->completion_count;
	TAILQ_INSERT_TAIL(&inflight->commands, command, link);
	count(inflight, command, 1);
}

void bioq_inflight_remove(struct bioq_inflight *inflight, struct bioq_command *command)
{
	inflight->completion_count++;
	TAILQ_REMOVE(&inflight->commands, command, link);
	count(inflight, command, -1);
}
