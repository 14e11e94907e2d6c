/* state.h - the scheduler's structures, and what its files offer each other.  Private to them.
 *
 *   sched.c     a request's way in and out
 *   tenant.c    exports: their flows, shares and rate limits
 *   policy.c    which flow a request joins, and where in it; adaptive.c tells streams apart
 *   flow.c      a flow's requests, and its standing with the dispatcher
 *   turns.c     whose turn it is
 *   feed.c      how much the drive may be handed
 *   command.c   merging and splitting
 *   account.c   who pays for the drive's time
 *   learn.c     what a completion says about the drive
 *   blame.c     what each request waited for
 */
#pragma once

#include "lib/sched/company.h"
#include "lib/sched/gate.h"
#include "lib/sched/pacer.h"
#include "lib/sched/queue.h"
#include "lib/sched/sched.h"
#include "lib/sched/share.h"
#include "lib/sched/traits.h"
#include "lib/sched/window.h"

/* Reading through a gap this long takes about as long as a seek would. */
#define NEAR_BYTES (2 * MIB)

/* By then a returning stream has used up what the drive had read ahead for it. */
#define RETURN_BYTES (4 * MIB)

/* In order of urgency.  Under `fifo` and `bioq`, and on a drive without seeks, all go in the first.
 */
enum flow_kind {
	FLOW_READS,
	FLOW_FLUSHES,
	FLOW_WRITES,
	FLOW_STREAM,
};

/* How soon a source of requests comes back once it has had all its answers. */
struct habit {
	uint64_t pause_ns; /* a moving mean */
	uint64_t resting_since_ns;
	unsigned members; /* requests that it has in the scheduler */
};

struct bioq_flow {
	struct bioq_share share;
	struct bioq_tenant *tenant;
	enum flow_kind kind;
	struct habit *habit; /* a stream has its own; an export's other flows have one together */
	unsigned members;

	struct bioq_req_list front; /* begun, to be retried or resumed: these go before the queue */
	struct bioq_queue queue;
	uint64_t batch_opened_ns;

	/* While it has something to send. */
	bool waiting;
	uint64_t waiting_since_ns; /* or since it last sent */
	TAILQ_ENTRY(bioq_flow) waiting_link;

	/* Of the commands that it has sent. */
	unsigned inside_count;
	uint64_t inside_span_bytes;
	enum bioq_op last_op;
	uint64_t last_end;
	unsigned near_streak;

	uint64_t held_ns; /* blame.c */
};

/* A series of ascending requests, which becomes a stream if it goes on. */
struct run {
	uint64_t end;
	uint64_t moved_bytes;
	uint64_t began_ns, advanced_ns;
	struct bioq_flow *stream;
	uint32_t request_count;
	enum bioq_op op;
};

enum {
	FLOWS_MAX = FLOW_STREAM + BIOQ_STREAMS_MAX,
	RUNS_MAX = 256,
};

struct rate_limit {
	uint64_t per_s; /* 0: none */
	double paid_until_ns;
};

struct bioq_tenant {
	struct bioq_share share, scattered_share, streams_share;
	struct bioq_sched *sched;
	TAILQ_ENTRY(bioq_tenant) link;
	uint32_t id;
	enum bioq_class io_class;
	uint64_t weight;
	bool released;	  /* freed, once the last request that another export lent it has left */
	unsigned members; /* of its flows */

	struct bioq_req_list unanswered;
	struct bioq_load load;
	uint64_t saved_wait_ns;
	struct bioq_company arrivals, wakers; /* its flows */

	struct rate_limit iops_limit, bytes_limit;
	uint64_t throttled_until_ns; /* while share.suspended */
	RB_ENTRY(bioq_tenant) throttled_node;

	/* blame.c */
	uint64_t held_ns, held_by_streams_ns;
	uint64_t blame_ns[BIOQ_CAUSE_COUNT];
	struct blame_clocks {
		uint64_t all_ns, flush_ns, anticipation_ns, idle_ns;
	} clocks_seen;
	uint64_t held_seen_ns;

	struct habit habits[1 + BIOQ_STREAMS_MAX];
	struct bioq_flow flows[FLOWS_MAX];

	/* adaptive.c */
	double newcomers_purse;
	bool stream_taken[BIOQ_STREAMS_MAX];
	unsigned run_count;
	struct run runs[RUNS_MAX];
};

struct command {
	TAILQ_ENTRY(command) link;
	struct bioq_flow *flow;
	uint64_t sent_ns;
	uint64_t completions_before;
	uint64_t span_bytes; /* with the gap that a sequential one skips */
	bool sequential;
	bool far;
	bool found_drive_empty;
	bool follows_read; /* which had taken the head away from cached writes */
	bool had_rivals;   /* it was sorted among others, here or in the drive */
	struct bioq_cmd public;
};

TAILQ_HEAD(command_list, command);

struct policy {
	struct bioq_flow *(*assign)(struct bioq_req *req, uint64_t now_ns);
	void (*enqueue)(struct bioq_flow *flow, struct bioq_req *req, uint64_t now_ns);
};

/* The present turn on the drive. */
struct turn {
	struct bioq_flow *holder;
	uint64_t anticipating_until_ns; /* 0: not */
	bool forced;			/* by max_wait, and safe until it has sent a command */
	bool among_writers;		/* the last holder wrote to the cache, and has gone quiet */
	bool after_writer;		/* it starts when the cache is empty */

	/* A sequential flow's seek back to its place shows somewhere in its first few MiB. */
	bool returning;
	bool head_was_away; /* for certain: the last turn moved more than any buffer holds */
	uint64_t moved_bytes;
	struct bioq_flow *interrupter; /* pays for that seek */
};

struct bioq_sched {
	uint64_t now_ns;
	uint64_t wake_ns;
	struct bioq_sched_hooks hooks;
	struct bioq_device_limits limits;
	const struct policy *policy;
	bool steering; /* false: the dispatcher only fills the drive's queue */

	struct bioq_gate gate;
	struct bioq_req_list unsent; /* in arrival order */
	struct bioq_index unsent_index;
	struct bioq_req_list finished; /* for the done hook */
	uint64_t arrived_count, left_queue_count;

	TAILQ_HEAD(, bioq_tenant) tenants;
	unsigned busy_tenant_count;
	struct bioq_share classes[BIOQ_CLASS_COUNT];
	RB_HEAD(throttled_tenants, bioq_tenant) throttled;
	struct bioq_company arrivals, wakers; /* tenants */
	struct bioq_company class_arrivals[BIOQ_CLASS_COUNT];

	TAILQ_HEAD(, bioq_flow) waiting_flows; /* longest wait first */
	unsigned waiting_flow_count;
	struct turn turn;

	struct command_list inside, spare; /* `inside` is oldest first */
	unsigned command_count;		   /* ever used */
	unsigned inside_count, flushes_inside, uncached_inside, far_inside;
	uint64_t inside_bytes;
	uint64_t completion_count;
	uint64_t clearing_piece_bytes[2]; /* trim, zero */

	/* account.c, learn.c */
	uint64_t busy_ns;
	uint64_t uncharged_ns; /* since the last completion */
	uint64_t last_completion_ns;
	uint64_t far_write_sent_ns; /* 0: none since the last flush */
	uint64_t last_read_ns;	    /* when the last scattered one completed */
	double chained_read_share;  /* of those, lately: came within a seek of the one before */
	struct bioq_flow *last_writer;
	struct bioq_traits traits;
	struct bioq_pacer pacer;
	struct bioq_window window;

	/* blame.c */
	struct blame_clocks clocks;
	struct bioq_company occupants; /* tenants, and whether they were streaming */

	struct bioq_drive_settings settings;
	struct command commands[BIOQ_DRIVE_DEPTH_MAX];
};

/* A write that the drive may acknowledge from its cache. */
static inline bool is_cached_write(enum bioq_op op, unsigned flags)
{
	return op == BIOQ_OP_WRITE && !(flags & BIOQ_REQ_FUA);
}

static inline uint64_t distance_bytes(uint64_t a, uint64_t b)
{
	return a > b ? a - b : b - a;
}

static inline uint32_t depth_limit(const struct bioq_sched *sched)
{
	uint64_t depth =
		sched->settings.drive_depth ? sched->settings.drive_depth : sched->limits.depth;

	return (uint32_t)MIN(MAX(depth, 1), BIOQ_DRIVE_DEPTH_MAX);
}

static inline struct bioq_req *flow_first(const struct bioq_flow *flow)
{
	return TAILQ_EMPTY(&flow->front) ? bioq_queue_first(&flow->queue)
					 : TAILQ_FIRST(&flow->front);
}

/* Whether the head stays in one place for this flow, so that leaving it costs two seeks. */
static inline bool flow_is_sequential(const struct bioq_flow *flow)
{
	return flow->kind == FLOW_STREAM || flow->near_streak >= 2;
}

/* Whether the drive has served two queuefuls of others since it was sent this. */
static inline bool was_passed_over(const struct bioq_sched *sched, const struct command *command)
{
	return sched->completion_count - command->completions_before >
	       2 * (uint64_t)sched->inside_count;
}

/* Tells a tenant's flows apart in a struct bioq_company. */
static inline uint64_t flow_number(const struct bioq_flow *flow)
{
	return flow->share.serial + 1;
}

/* sched.c */
void sched_start_request(struct bioq_sched *sched, struct bioq_req *req);
void sched_finish_request(struct bioq_sched *sched, struct bioq_req *req);

/* tenant.c */
void tenant_apply_stream_floor(struct bioq_tenant *tenant);
void tenant_pay_for(struct bioq_tenant *tenant, const struct bioq_req *req);
void tenant_free_if_done(struct bioq_tenant *tenant);
void tenants_release_throttled(struct bioq_sched *sched);

/* policy.c, adaptive.c */
const struct policy *policy_for(const struct bioq_sched *sched);
void policy_sort_in(struct bioq_flow *flow, struct bioq_req *req, uint64_t extra_count,
		    bool close_batch);
extern const struct policy bioq_adaptive_policy;

/* flow.c */
void flow_join(struct bioq_flow *flow, struct bioq_req *req);
void flow_leave(struct bioq_req *req);
void flow_enqueue(struct bioq_req *req);
void flow_put_in_front(struct bioq_req *req);
struct bioq_req *flow_take(struct bioq_flow *flow);
void flow_withdraw(struct bioq_req *req);
void flow_restart_wait(struct bioq_flow *flow);
void flows_save_waits(struct bioq_sched *sched);
void flows_restore_waits(struct bioq_sched *sched);
void flow_refresh(struct bioq_flow *flow);

/* turns.c */
struct bioq_flow *turns_next_sender(struct bioq_sched *sched);
void turns_note_arrival(struct bioq_flow *flow, const struct bioq_req *req);
void turns_note_rest(struct bioq_flow *flow);
void turns_forget(struct bioq_tenant *tenant);

/* feed.c */
bool feed_may_be_interrupted(const struct bioq_flow *flow);
bool feed_is_starving_a_command(const struct bioq_sched *sched);
void feed_update_pacing(struct bioq_flow *flow);
bool feed_admits(struct bioq_flow *flow);
struct bioq_flow *feed_flush_payer(struct bioq_flow *flow); /* nullptr: no flush must go first */
uint64_t feed_piece_bytes(const struct bioq_flow *flow, enum bioq_op op);
uint32_t feed_scattered_depth(const struct bioq_flow *flow);

/* command.c */
struct command *command_build(struct bioq_flow *flow);
void command_finish(struct bioq_sched *sched, struct command *command, int error);

/* account.c */
void account_advance(struct bioq_sched *sched, uint64_t now_ns);
void account_charge(struct bioq_flow *flow, uint64_t ns);
void account_sent(struct bioq_sched *sched, struct command *command);
void account_completed(struct bioq_sched *sched, struct command *command, int error);

/* learn.c; returns the part of `busy_ns` that was a seek back to a stream */
uint64_t learn_from(struct bioq_sched *sched, const struct command *command, uint64_t busy_ns);

/* blame.c */
void blame_advance(struct bioq_sched *sched, uint64_t ns);
void blame_catch_up(struct bioq_tenant *tenant);
void blame_start(struct bioq_req *req);
void blame_stop(struct bioq_req *req);
