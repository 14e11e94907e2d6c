/* account.c - charges the drive's time to those who used it, and learns from it.
 *
 * A completion pays for the time that the drive was busy since the one before.  There are three
 * exceptions: a paced write pays in advance for the platter time that it will take, an anticipated
 * flow pays for the wait, and the seek back to a stream is paid by whoever interrupted it.
 */
#include "lib/sched/state.h"

/* Trims and zeroes are cut into pieces that take about a seek.  Their speed is anyone's guess. */
#define CLEARING_PIECE_BYTES_MAX GIB

#define PASSED_OVER_NS (3 * NS_PER_MS)

/* A drive that was taken for seekless gives itself away by pauses this long, wherever it is. */
#define NEAR_SEEK_NS (4 * NS_PER_MS)

/* No disk's interface moves a command this fast. */
#define FASTEST_COMMAND_NS (20 * NS_PER_US)
#define FASTEST_BYTES_PER_NS 2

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

static void learn_from_far_read(struct bioq_sched *sched, const struct command *command,
				uint64_t busy_ns)
{
	struct bioq_traits *traits = &sched->traits;
	const struct bioq_pacer *pacer = &sched->pacer;
	bool cache_interfered =
		pacer->unpaced_ns || pacer->tainted || pacer->detours || pacer->seek_back_ns ||
		pacer->backlog_ns > 2 * traits->positioning_ns || sched->flushes_inside;
	uint32_t rank = 1;

	/* A cache goes on answering others while the head is on its way. */
	bool passed_over = sched->completion_count - command->completions_before >
				   2 * (uint64_t)sched->inside_count &&
			   sched->now_ns - command->sent_ns > PASSED_OVER_NS;

	bioq_traits_saw_jump(traits,
			     passed_over || bioq_traits_shows_seek(command->public.bytes, busy_ns));
	if (!command->had_rivals && sched->far_inside == 1 && !cache_interfered)
		bioq_traits_saw_positioning(traits, command->public.bytes, busy_ns);

	if (!sched->steering ||
	    sched->far_inside < MIN(depth_limit(sched),
				    traits->useful_depth ? 2 * traits->useful_depth : UINT32_MAX))
		return;
	while ((command = TAILQ_PREV(command, command_list, link)))
		rank++;
	bioq_traits_saw_choice(traits, rank);
}

/* Returns the part of `busy_ns` that was the seek back to the stream. */
static uint64_t learn_from_sequential(struct bioq_sched *sched, const struct command *command,
				      uint64_t busy_ns)
{
	struct bioq_traits *traits = &sched->traits;
	struct turn *turn = &sched->turn;
	bool is_read = command->public.op == BIOQ_OP_READ;

	if (sched->steering && command->flow != turn->holder)
		return 0;
	turn->moved_bytes += command->span_bytes;
	if (turn->returning) {
		bool sought = bioq_traits_shows_seek(command->span_bytes, busy_ns);

		turn->returning = !sought && turn->moved_bytes < RETURN_BYTES;
		if (!turn->returning && is_read && turn->head_was_away)
			bioq_traits_saw_jump(traits, sought);
		return sought ? saturating_sub(busy_ns,
					       bioq_traits_transfer_ns(traits, command->span_bytes))
			      : 0;
	}

	/* The drive reads ahead through a short pause, so that counts as its time too. */
	uint64_t elapsed_ns = sched->now_ns - sched->last_completion_ns;

	if (is_read && elapsed_ns - busy_ns < NS_PER_MS && !sched->far_inside)
		bioq_traits_saw_transfer(traits, command->span_bytes, elapsed_ns);
	if (elapsed_ns - busy_ns < traits->positioning_ns / 2 &&
	    busy_ns < 4 * traits->positioning_ns && feed_may_be_interrupted(command->flow) &&
	    (is_read || (!bioq_traits_caches_writes(traits) && !sched->pacer.held_back)))
		bioq_window_saw(&sched->window, command->span_bytes, elapsed_ns);
	return 0;
}

static void learn_from_flush(struct bioq_sched *sched, const struct command *command,
			     uint64_t busy_ns)
{
	uint64_t began_ns = MAX(command->sent_ns, sched->last_completion_ns);

	bioq_pacer_flushed(&sched->pacer, sched->now_ns - began_ns, busy_ns,
			   command == TAILQ_FIRST(&sched->inside) && sched->flushes_inside == 1 &&
				   !command->follows_read);

	/* A cache can hide a write's seek only until the flush. */
	if (sched->far_write_sent_ns && command->sent_ns > sched->far_write_sent_ns &&
	    command->sent_ns - sched->far_write_sent_ns < 4 * NS_PER_MS)
		bioq_traits_saw_hint(
			&sched->traits,
			bioq_traits_shows_seek(0, sched->now_ns - sched->far_write_sent_ns));
	sched->far_write_sent_ns = 0;
}

static void learn_from_clearing(struct bioq_sched *sched, const struct bioq_cmd *cmd,
				uint64_t busy_ns)
{
	uint64_t *piece_bytes = &sched->clearing_piece_bytes[cmd->op == BIOQ_OP_ZERO];
	uint64_t positioning_ns = sched->traits.positioning_ns;

	if (busy_ns > 3 * positioning_ns)
		*piece_bytes = MAX(
			round_down(MIN(*piece_bytes, cmd->bytes) / (busy_ns / positioning_ns), MIB),
			MIB);
	else if (busy_ns < positioning_ns && cmd->bytes > *piece_bytes / 2)
		*piece_bytes = MIN(*piece_bytes * 2, CLEARING_PIECE_BYTES_MAX);
}

/* Returns the part of `busy_ns` that was a seek back. */
static uint64_t learn(struct bioq_sched *sched, const struct command *command, uint64_t busy_ns)
{
	const struct bioq_cmd *cmd = &command->public;

	if (cmd->op == BIOQ_OP_FLUSH)
		learn_from_flush(sched, command, busy_ns);
	else if (cmd->op == BIOQ_OP_TRIM || cmd->op == BIOQ_OP_ZERO)
		learn_from_clearing(sched, cmd, busy_ns);
	if (!bioq_op_moves_data(cmd->op))
		return 0;

	if (!sched->traits.seekless &&
	    sched->now_ns - command->sent_ns <
		    MAX(FASTEST_COMMAND_NS, cmd->bytes / FASTEST_BYTES_PER_NS))
		bioq_traits_saw_hint(&sched->traits, false);
	bioq_traits_saw_work(&sched->traits, cmd->bytes, !command->sequential,
			     sched->now_ns - sched->last_completion_ns);
	if (sched->traits.seekless && !command->far &&
	    busy_ns > NEAR_SEEK_NS + bioq_traits_transfer_ns(&sched->traits, cmd->bytes))
		bioq_traits_saw_jump(&sched->traits, true);
	if (is_cached_write(cmd->op, cmd->flags) && command->found_drive_empty)
		bioq_traits_saw_write(&sched->traits, cmd->bytes, sched->now_ns - command->sent_ns);
	if (!sched->steering && !command->sequential)
		bioq_traits_drop_transfer(&sched->traits);
	if (command->far && cmd->op == BIOQ_OP_READ)
		learn_from_far_read(sched, command, busy_ns);
	return command->sequential ? learn_from_sequential(sched, command, busy_ns) : 0;
}

void account_completed(struct bioq_sched *sched, struct command *command, int error)
{
	uint64_t busy_ns = sched->uncharged_ns;
	uint64_t seek_back_ns = 0;

	if (!error)
		seek_back_ns = learn(sched, command, busy_ns);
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
