/* account.c - charges the drive's time to those who used it.
 *
 * A completion pays for the time that the drive was busy since the one before.  There are three
 * exceptions: a paced write pays in advance for the platter time that it will take, an anticipated
 * flow pays for the wait, and the seek back to a stream is paid by whoever interrupted it.
 */
#include "lib/sched/state.h"

void account_charge(struct bioq_flow *flow, uint64_t ns)
{
	flow->tenant->load.busy_ns += ns;
	flow->tenant->sched->busy_ns += ns;
	bioq_share_charge(&flow->share, MIN(ns, BIOQ_STALL_NS)); /* a stall is nobody's fault */
}

void account_advance(struct bioq_sched *sched, uint64_t now_ns)
{
	if (now_ns <= sched->now_ns)
		return;
	uint64_t ns = now_ns - sched->now_ns;

	blame_advance(sched, ns);
	if (!sched->uncached_inside)
		ns = bioq_pacer_drain(&sched->pacer, ns, !sched->inside_count);
	if (sched->inside_count)
		sched->uncharged_ns += ns;
	else if (sched->turn.anticipating_until_ns && sched->waiting_flow_count)
		account_charge(
			sched->turn.holder,
			MIN(ns, saturating_sub(sched->turn.anticipating_until_ns, sched->now_ns)));
	sched->now_ns = now_ns;
}

static void count_inside(struct bioq_sched *sched, struct command *command, int change)
{
	const struct bioq_cmd *cmd = &command->public;

	sched->inside_count += change;
	command->flow->inside_count += change;
	command->flow->inside_span_bytes += change * command->span_bytes;
	sched->far_inside += command->far ? change : 0;
	sched->inside_bytes += bioq_op_moves_data(cmd->op) ? change * cmd->bytes : 0;
	if (cmd->op == BIOQ_OP_FLUSH)
		sched->flushes_inside += change;
	else if (!is_cached_write(cmd->op, cmd->flags))
		sched->uncached_inside += change;
}

static void note_transfer(struct bioq_sched *sched, struct command *command)
{
	const struct bioq_cmd *cmd = &command->public;
	struct bioq_flow *flow = command->flow;
	uint64_t gap_bytes = distance_bytes(cmd->offset, flow->last_end);
	bool near = gap_bytes <= NEAR_BYTES;

	/* Scattered writes that merely lie close together each still cost a turn of the platter. */
	bool follows = near && (flow->kind == FLOW_STREAM || cmd->op == BIOQ_OP_READ || !gap_bytes);

	flow->near_streak = follows ? MIN(flow->near_streak + 1, 2) : 0;
	flow->last_end = cmd->offset + cmd->bytes;
	command->sequential = flow_is_sequential(flow);
	command->span_bytes = cmd->bytes + (follows ? gap_bytes : 0);
	command->far = bioq_traits_visit(&sched->traits, cmd->offset) && !near;
	command->had_rivals =
		sched->far_inside > 0 ||
		(sched->settings.policy != BIOQ_POLICY_FIFO && flow->queue.length > 2);

	if (is_cached_write(cmd->op, cmd->flags)) {
		uint64_t advance_ns = bioq_pacer_write(
			&sched->pacer, command->span_bytes,
			!follows || (sched->turn.among_writers && flow != sched->last_writer));

		if (advance_ns)
			account_charge(flow, advance_ns);
		sched->pacer.strayed |= flow != sched->last_writer;
		sched->last_writer = flow;
		if (command->far)
			sched->far_write_sent_ns = sched->now_ns;
	}
}

void account_sent(struct bioq_sched *sched, struct command *command)
{
	command->sent_ns = sched->now_ns;
	command->completions_before = sched->completion_count;
	command->span_bytes = 0;
	command->found_drive_empty = !sched->inside_count;
	command->follows_read = sched->pacer.detours;
	command->sequential = command->far = false;
	if (command->public.segment_count)
		command->flow->last_op = command->public.op;
	if (bioq_op_moves_data(command->public.op))
		note_transfer(sched, command);
	else if (command->public.op != BIOQ_OP_FLUSH)
		command->flow->near_streak = 0;
	TAILQ_INSERT_TAIL(&sched->inside, command, link);
	count_inside(sched, command, 1);
}

void account_completed(struct bioq_sched *sched, struct command *command, int error)
{
	uint64_t busy_ns = sched->uncharged_ns;
	uint64_t seek_back_ns = 0;

	if (!error)
		seek_back_ns = learn_from(sched, command, busy_ns);
	else if (command->public.op == BIOQ_OP_FLUSH)
		bioq_pacer_flushed(&sched->pacer, 0, 0, false);

	if (seek_back_ns && sched->turn.interrupter) {
		account_charge(sched->turn.interrupter, seek_back_ns);
		busy_ns -= seek_back_ns;
	}
	account_charge(command->flow, busy_ns);
	sched->uncharged_ns = 0;
	sched->last_completion_ns = sched->now_ns;
	sched->completion_count++;
	count_inside(sched, command, -1);
	if (command->public.op == BIOQ_OP_READ && !sched->uncached_inside)
		bioq_pacer_note_detour(&sched->pacer);
	TAILQ_REMOVE(&sched->inside, command, link);
}
