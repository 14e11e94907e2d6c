/* feed.c - hands the drive only what it cannot abuse.
 *
 * What is inside a drive cannot be taken back or reordered, and is served as its firmware likes.
 * So whoever may be interrupted keeps little there.
 */
#include "lib/sched/state.h"

/* A write stream's lead over the platter: enough to ride out a late wake-up. */
#define STREAM_BACKLOG_NS (5 * NS_PER_MS)

/* Pacing costs a writer some 3%, and a full cache costs the next visitor up to seconds. */
#define PACED_AFTERWARDS_NS (30 * NS_PER_S)

/* Emptying a paced cache delays a read by some 8 ms.  Leaving it delays the next by two seeks, if
 * that one follows closely. */
#define CHAINED_READ_SHARE_MAX 0.4
enum {
	DETOURS_MAX = 2
};

/* Below this, the cost of a command begins to show. */
#define PIECE_BYTES_MIN (128 * KIB)

/* The firmware may serve this many queuefuls of later requests first.  At depth 32 the limit costs
 * 2% of the random reads, and halves the longest wait. */
enum {
	QUEUEFULS_TO_STARVE = 5
};

/* Small adjacent requests wait behind this many, and are merged meanwhile. */
enum {
	STREAM_COMMANDS_MAX = 4
};

/* Whether someone who waits for each answer has lately come between this flow's commands. */
bool feed_may_be_interrupted(const struct bioq_flow *flow)
{
	const struct bioq_tenant *tenant = flow->tenant;
	uint64_t now_ns = tenant->sched->now_ns;

	return bioq_company_has_other(&tenant->sched->wakers, tenant->id, now_ns) ||
	       (flow->kind != FLOW_READS &&
		bioq_company_has_other(&tenant->wakers, flow_number(flow), now_ns));
}

static bool higher_class_is_about(const struct bioq_tenant *tenant)
{
	const struct bioq_sched *sched = tenant->sched;

	for (unsigned i = 0; i < tenant->io_class; i++)
		if (bioq_company_has_other(&sched->class_arrivals[i], tenant->id, sched->now_ns))
			return true;
	return false;
}

void feed_update_pacing(struct bioq_flow *flow)
{
	struct bioq_tenant *tenant = flow->tenant;
	struct bioq_sched *sched = tenant->sched;
	const struct bioq_req *req = flow_first(flow);

	if (!req || !is_cached_write(req->op, req->flags))
		return;
	uint64_t alone_ns =
		MIN(bioq_company_alone_ns(&sched->arrivals, tenant->id, sched->now_ns),
		    bioq_company_alone_ns(&tenant->arrivals, flow_number(flow), sched->now_ns));

	bioq_pacer_engage(&sched->pacer, alone_ns < PACED_AFTERWARDS_NS);
}

static bool is_paced_into_a_cache(const struct bioq_sched *sched, enum bioq_op op)
{
	return op == BIOQ_OP_WRITE && sched->pacer.engaged &&
	       bioq_traits_caches_writes(&sched->traits);
}

static uint64_t whole_pieces(uint64_t bytes)
{
	return round_down(MAX(bytes + PIECE_BYTES_MIN / 2, PIECE_BYTES_MIN), PIECE_BYTES_MIN);
}

/* A sequential flow keeps two pieces inside: one under the head, and one so that it never idles. */
static uint64_t piece_bytes(const struct bioq_flow *flow, enum bioq_op op)
{
	const struct bioq_sched *sched = flow->tenant->sched;
	const struct bioq_traits *traits = &sched->traits;
	uint64_t widest_ns = MIN(sched->settings.latency_target_ns / 8, traits->positioning_ns);
	uint64_t widest_bytes = whole_pieces(bioq_traits_bytes_in(traits, widest_ns));

	if (!feed_may_be_interrupted(flow))
		return widest_bytes;

	/* A writer that has fallen behind its pace catches up in larger steps. */
	if (is_paced_into_a_cache(sched, op))
		return whole_pieces(bioq_traits_bytes_in(
			traits, MAX(saturating_sub(STREAM_BACKLOG_NS, sched->pacer.backlog_ns),
				    STREAM_BACKLOG_NS / 4)));
	return MIN(PIECE_BYTES_MIN << bioq_window_doublings(&sched->window), widest_bytes);
}

uint64_t feed_piece_bytes(const struct bioq_flow *flow, enum bioq_op op)
{
	const struct bioq_sched *sched = flow->tenant->sched;

	/* Without a queue or a cache, the platter turns once between any two writes. */
	if (!flow_is_sequential(flow) || (op == BIOQ_OP_WRITE && depth_limit(sched) == 1 &&
					  !bioq_traits_caches_writes(&sched->traits)))
		return BIOQ_NEVER;
	return piece_bytes(flow, op);
}

static bool window_is_full(const struct bioq_flow *flow, const struct bioq_req *req)
{
	const struct bioq_sched *sched = flow->tenant->sched;

	bool paced = !req->flags && is_paced_into_a_cache(sched, req->op);

	if (flow->inside_count >= STREAM_COMMANDS_MAX && (paced || req->offset == flow->last_end))
		return true;
	return !paced && flow->inside_span_bytes >= 2 * piece_bytes(flow, req->op);
}

uint32_t feed_scattered_depth(const struct bioq_flow *flow)
{
	const struct bioq_sched *sched = flow->tenant->sched;
	const struct bioq_traits *traits = &sched->traits;
	uint64_t depth = depth_limit(sched);

	if (higher_class_is_about(flow->tenant))
		return 1;
	if (traits->useful_depth)
		depth = MIN(depth,
			    2 * traits->useful_depth); /* with room to show that more would do */
	if (feed_may_be_interrupted(flow))
		depth = MIN(depth,
			    sched->settings.latency_target_ns / (3 * traits->positioning_ns + 1));
	return (uint32_t)MAX(depth, 1);
}

/* A request that sorting has already delayed here gets less patience in the drive. */
static bool is_starving(const struct bioq_sched *sched, const struct command *command)
{
	uint64_t later_sent = saturating_sub(sched->left_queue_count,
					     command->public.segments[0].req->inner.serial);

	return later_sent >
		       QUEUEFULS_TO_STARVE * sched->inside_count + command->flow->queue.length ||
	       sched->now_ns - command->sent_ns > sched->settings.max_wait_ns / 2;
}

/* If so the drive gets nothing new, until it has had to serve that one. */
bool feed_is_starving_a_command(const struct bioq_sched *sched)
{
	const struct command *command;

	TAILQ_FOREACH(command, &sched->inside, link) {
		if (sched->now_ns - command->sent_ns < sched->settings.latency_target_ns / 4 ||
		    !was_passed_over(sched, command))
			break;
		if (!command->sequential && bioq_op_moves_data(command->public.op) &&
		    is_starving(sched, command))
			return true;
	}
	return false;
}

/* The cache empties only while no read is inside; if one is, its completion brings us back. */
static bool has_waited(struct bioq_sched *sched, uint64_t delay_ns)
{
	if (delay_ns && !sched->uncached_inside)
		sched->wake_ns = MIN(sched->wake_ns, sched->now_ns + delay_ns);
	return !delay_ns;
}

static bool cache_admits(struct bioq_flow *flow)
{
	struct bioq_sched *sched = flow->tenant->sched;
	struct bioq_pacer *pacer = &sched->pacer;

	feed_update_pacing(flow);
	if (!pacer->engaged)
		return true;
	if (sched->flushes_inside || (bioq_pacer_wants_flush(pacer) && sched->inside_count))
		return false;

	/* Scattered writes get enough for the drive to sort, and for a flush to meet the target. */
	uint64_t scattered_ns = MAX(sched->settings.latency_target_ns / 2, 3 * STREAM_BACKLOG_NS);

	/* So do slow streams, such as cameras: the drive sorts their writes like scattered ones. */
	bool scattered = !flow_is_sequential(flow) ||
			 (sched->turn.among_writers && sched->turn.moved_bytes < NEAR_BYTES);

	return has_waited(sched,
			  bioq_pacer_delay_ns(pacer, scattered ? scattered_ns : STREAM_BACKLOG_NS));
}

/* In any gap between two reads, the drive goes back to a stream in its cache and writes a little
 * of it, for two seeks.  Now and then that is cheaper than emptying the cache first.  But a drive
 * without a queue has a gap after every read. */
static bool reads_would_ping_pong(const struct bioq_flow *flow)
{
	const struct bioq_sched *sched = flow->tenant->sched;
	const struct bioq_pacer *pacer = &sched->pacer;

	if (flow_first(flow)->op != BIOQ_OP_READ || sched->inside_count || !pacer->backlog_ns)
		return false;
	return pacer->detours > DETOURS_MAX ||
	       (depth_limit(sched) == 1 &&
		(flow->queue.length > 1 || sched->chained_read_share > CHAINED_READ_SHARE_MAX));
}

struct bioq_flow *feed_flush_payer(struct bioq_flow *flow)
{
	struct bioq_sched *sched = flow->tenant->sched;
	const struct bioq_req *req = flow_first(flow);
	bool after_writer = sched->turn.after_writer;

	sched->turn.after_writer = false;
	if (!sched->pacer.engaged || req->op == BIOQ_OP_FLUSH || sched->flushes_inside)
		return nullptr;
	if (is_cached_write(req->op, req->flags))
		return bioq_pacer_wants_flush(&sched->pacer) ? flow : nullptr;
	if (!sched->last_writer || !flow_is_sequential(sched->last_writer) ||
	    sched->pacer.jump_work_ns > sched->pacer.byte_work_ns)
		return nullptr;
	if (after_writer)
		return sched->last_writer;
	return reads_would_ping_pong(flow) ? flow : nullptr;
}

bool feed_admits(struct bioq_flow *flow)
{
	struct bioq_sched *sched = flow->tenant->sched;
	const struct bioq_req *req = flow_first(flow);
	struct turn *turn = &sched->turn;

	if (feed_is_starving_a_command(sched))
		return false;
	if (req->op == BIOQ_OP_FLUSH)
		return !sched->flushes_inside; /* those that come meanwhile share the next */
	if (turn->after_writer && !has_waited(sched, bioq_pacer_owed_ns(&sched->pacer)))
		return false;

	if (!bioq_op_moves_data(req->op))
		return !req->inner.pieces_inside && flow->inside_count < feed_scattered_depth(flow);
	if (flow_is_sequential(flow)
		    ? sched->inside_count > flow->inside_count || window_is_full(flow, req)
		    : flow->inside_count >= feed_scattered_depth(flow))
		return false;
	return !is_cached_write(req->op, req->flags) || cache_admits(flow);
}
