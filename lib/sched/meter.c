#include "lib/sched/meter.h"

/* No disk's interface moves a command this fast, not even from its cache. */
static constexpr uint64_t FASTEST_COMMAND_NS = 15 * NS_PER_US;
static constexpr uint64_t FASTEST_BYTES_PER_NS = 2;

void bioq_meter_init(struct bioq_meter *meter)
{
	*meter = (struct bioq_meter){};
	TAILQ_INIT(&meter->inflight.commands);
	bioq_params_init(&meter->params);
	bioq_writeback_init(&meter->writeback);
}

void bioq_meter_advance(struct bioq_meter *meter, uint64_t ns)
{
	const struct bioq_command *oldest = TAILQ_FIRST(&meter->inflight.commands);
	uint64_t backlog_ns = (uint64_t)MAX(meter->writeback.backlog_ns, 0);

	if (!oldest) {
		bioq_writeback_idle(&meter->writeback, ns);
	} else if (oldest->kind == BIOQ_DURABLE) { /* it holds up the commands behind it */
		meter->busy_ns[BIOQ_DURABLE] += ns;
	} else if (meter->inflight.count_of[BIOQ_DIRECT]) {
		meter->busy_ns[BIOQ_DIRECT] += ns;
	} else {
		meter->busy_ns[BIOQ_CACHED] += saturating_sub(ns, backlog_ns);
		bioq_writeback_busy(&meter->writeback, ns);
	}
}

uint64_t bioq_meter_estimate_ns(const struct bioq_meter *meter, const struct bioq_req *req,
				uint64_t bytes)
{
	if (req->inner.cached || (req->op == BIOQ_OP_READ && !req->inner.jumps))
		return bioq_params_transfer_ns(&meter->params, bytes);
	return req->inner.flow->service_ns;
}

uint64_t bioq_meter_sent(struct bioq_meter *meter, struct bioq_command *command, uint64_t now_ns)
{
	const struct bioq_cmd *cmd = &command->public;
	bool cached = command->kind == BIOQ_CACHED;

	command->sent_ns = now_ns;
	command->sorted = command->flow->queue.length > 2;
	command->follows_write =
		cmd->op == BIOQ_OP_READ && meter->last_writer && meter->writeback.backlog_ns > 0;
	command->budget_ns =
		cached ? bioq_writeback_add(
				 &meter->writeback, command->flow->locality,
				 command->first->inner.jumps && !cmd->segments[0].skip_bytes,
				 cmd->bytes, bioq_throttle_slowdown(&meter->throttle, now_ns))
		       : bioq_meter_estimate_ns(meter, command->first, cmd->bytes);
	meter->last_writer = cached ? command->flow : nullptr;
	meter->cache_empty_ns = cached ? now_ns + NS_PER_S : meter->cache_empty_ns;
	bioq_inflight_add(&meter->inflight, command);
	return cached ? command->budget_ns : 0;
}

static bool continues_streak(const struct bioq_meter *meter, const struct bioq_command *command)
{
	return command->public.op == BIOQ_OP_READ && meter->streak_bytes &&
	       command->public.offset - meter->streak_end + RUN_GAP_BYTES <= 2 * RUN_GAP_BYTES;
}

/* From a read that no cache can have held. */
static void learn_from_seek(struct bioq_meter *meter, const struct bioq_command *command,
			    uint64_t busy_ns, unsigned depth, uint64_t now_ns)
{
	struct bioq_params *params = &meter->params;
	uint64_t transfer_ns = bioq_params_transfer_ns(params, command->public.bytes);
	uint64_t latency_ns = now_ns - command->sent_ns;
	unsigned read_count = meter->inflight.count_of[BIOQ_DIRECT], rank = 1;
	bool had_head_to_itself = read_count == 1 && !command->sorted &&
				  (now_ns > meter->cache_empty_ns || command->follows_write) &&
				  (meter->completed_ns <= command->sent_ns || meter->streak_bytes);

	/* Among other work, a read shows only whether there was a seek at all. */
	if (had_head_to_itself)
		bioq_params_saw_positioning(params, saturating_sub(busy_ns, transfer_ns));
	else if (latency_ns < NONROT_POSITIONING_NS || bioq_params_nonrot(params))
		bioq_params_saw_positioning(
			params, saturating_sub(MAX(busy_ns, latency_ns / depth), transfer_ns));
	if (read_count < depth)
		return;
	while ((command = TAILQ_PREV(command, bioq_command_list, link)))
		rank++;
	bioq_params_saw_choice(params, rank);
}

static void learn(struct bioq_meter *meter, const struct bioq_command *command, uint64_t busy_ns,
		  unsigned depth, uint64_t now_ns)
{
	const struct bioq_cmd *cmd = &command->public;
	uint64_t elapsed_ns = now_ns - meter->completed_ns;

	if (bioq_op_moves_data(cmd->op) &&
	    now_ns - command->sent_ns <
		    MAX(FASTEST_COMMAND_NS, cmd->bytes / FASTEST_BYTES_PER_NS)) {
		bioq_params_saw_positioning(&meter->params, 0);
	} else if (cmd->op == BIOQ_OP_READ &&
		   (bioq_params_nonrot(&meter->params) ||
		    (command->first->inner.far && command->flow->locality < BIOQ_DENSE))) {
		learn_from_seek(meter, command, busy_ns, depth, now_ns);
	} else if (continues_streak(meter, command) && meter->streak_bytes >= RUN_GAP_BYTES &&
		   elapsed_ns < MIN(busy_ns + NS_PER_MS, STALL_NS)) {
		/* The drive reads ahead through a short pause, so that counts as its time too. */
		bioq_params_saw_transfer(&meter->params, cmd->bytes, elapsed_ns);
		bioq_window_saw(&meter->window, cmd->bytes, elapsed_ns);
	} else if (command->kind == BIOQ_DURABLE &&
		   meter->writeback.unflushed_ns < meter->params.positioning_ns) {
		bioq_params_saw_flush(&meter->params, busy_ns);
	}
}

static uint64_t stall_ns(const struct bioq_meter *meter, const struct bioq_command *command,
			 uint64_t busy_ns)
{
	const struct bioq_params *params = &meter->params;
	bool durable = command->kind == BIOQ_DURABLE, goes_on = continues_streak(meter, command);
	uint64_t expected_ns = bioq_params_transfer_ns(params, command->public.bytes) +
			       (durable	  ? params->flush_ns
				: goes_on ? 0
					  : params->positioning_ns);
	bool stalled = (durable || command->public.op == BIOQ_OP_READ) &&
		       busy_ns >= expected_ns + params->positioning_ns * (goes_on ? 1 : 2) &&
		       meter->writeback.unflushed_ns >= params->positioning_ns &&
		       command->sent_ns < meter->cache_empty_ns;

	return stalled ? busy_ns - expected_ns : 0;
}

/* Returns what the flow pays of `ns`, which the command took. */
static uint64_t settle_with_flow(const struct bioq_meter *meter, const struct bioq_command *command,
				 uint64_t ns)
{
	struct bioq_flow *flow = command->flow;
	uint64_t seek_ns =
		saturating_sub(ns, bioq_params_transfer_ns(&meter->params, command->public.bytes));
	uint64_t prepaid_ns = MIN(flow->prepaid_seek_ns, seek_ns);

	flow->prepaid_seek_ns -= prepaid_ns;
	ns -= prepaid_ns;
	if (command->public.op != BIOQ_OP_READ || command->first->inner.jumps)
		flow->service_ns = (15 * flow->service_ns + MIN(ns, STALL_NS)) / 16;
	return ns;
}

/* A drive that goes from one stream to another, and on past any read-ahead, with never a pause, has
 * not had to seek. */
static void follow_streak(struct bioq_meter *meter, const struct bioq_command *command,
			  uint64_t busy_ns)
{
	const struct bioq_cmd *cmd = &command->public;
	bool streams = cmd->op == BIOQ_OP_READ && command->flow->locality == BIOQ_STREAM;

	if (!continues_streak(meter, command)) {
		meter->seek_unseen = streams && meter->streak_bytes >= READ_AHEAD_BYTES_MAX;
		meter->streak_bytes = 0;
	}
	meter->seek_unseen &= busy_ns < bioq_params_transfer_ns(&meter->params, cmd->bytes) +
						NONROT_POSITIONING_NS;
	meter->streak_bytes += streams ? cmd->bytes : 0;
	meter->streak_end = cmd->offset + cmd->bytes;
	if (meter->seek_unseen && meter->streak_bytes >= READ_AHEAD_BYTES_MAX) {
		bioq_params_saw_positioning(&meter->params, 0);
		meter->seek_unseen = false;
	}
}

struct bioq_cost bioq_meter_completed(struct bioq_meter *meter, struct bioq_command *command,
				      bool failed, unsigned depth, uint64_t now_ns)
{
	struct bioq_writeback *writeback = &meter->writeback;
	const struct bioq_cmd *cmd = &command->public;
	uint64_t whole_ns = meter->busy_ns[command->kind], busy_ns = whole_ns;
	uint64_t stalled_ns = stall_ns(meter, command, busy_ns);

	meter->busy_ns[command->kind] = 0;

	/* The drive first finishes the write that it is at: half of one, on average. */
	uint64_t residual_ns = command->follows_write && !stalled_ns
				       ? MIN(writeback->last_cost_ns, busy_ns) / 2
				       : 0;

	busy_ns -= stalled_ns + residual_ns;
	bioq_writeback_busy(writeback, residual_ns);
	if (!stalled_ns && !failed)
		learn(meter, command, busy_ns, depth, now_ns);
	if (stalled_ns || cmd->op == BIOQ_OP_FLUSH)
		bioq_writeback_drained(writeback, stalled_ns,
				       cmd->op == BIOQ_OP_FLUSH ? BIOQ_CACHE_EMPTY
								: BIOQ_CACHE_LOW);

	if (command->kind == BIOQ_CACHED)
		bioq_writeback_completed(writeback);
	else if (!command->express)
		busy_ns = settle_with_flow(meter, command, busy_ns);

	follow_streak(meter, command, whole_ns);
	meter->completed_ns = now_ns;
	bioq_inflight_remove(&meter->inflight, command);
	return (struct bioq_cost){ busy_ns, stalled_ns };
}
