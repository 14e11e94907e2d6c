/* learn.c - picks out the completions that say something about the drive or its users.
 *
 * Most do not: a command's time includes its wait behind others, and the cache's business.  The
 * estimates themselves are in traits.c, pacer.c and window.c.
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
	bool passed_over = was_passed_over(sched, command) &&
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

static void learn_from_scattered_read(struct bioq_sched *sched, const struct bioq_req *req)
{
	bool chained = req->timing.arrived_ns < sched->last_read_ns + sched->traits.positioning_ns;

	sched->chained_read_share += (chained - sched->chained_read_share) / 64;
	sched->last_read_ns = sched->now_ns;
}

uint64_t learn_from(struct bioq_sched *sched, const struct command *command, uint64_t busy_ns)
{
	const struct bioq_cmd *cmd = &command->public;

	if (cmd->op == BIOQ_OP_FLUSH)
		learn_from_flush(sched, command, busy_ns);
	else if (cmd->op == BIOQ_OP_TRIM || cmd->op == BIOQ_OP_ZERO)
		learn_from_clearing(sched, cmd, busy_ns);
	if (!bioq_op_moves_data(cmd->op))
		return 0;

	/* A file in memory shows itself here, even under a load too light to outrun a disk. */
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
	if (!command->sequential && cmd->op == BIOQ_OP_READ)
		learn_from_scattered_read(sched, cmd->segments[0].req);
	if (command->far && cmd->op == BIOQ_OP_READ)
		learn_from_far_read(sched, command, busy_ns);
	return command->sequential ? learn_from_sequential(sched, command, busy_ns) : 0;
}
