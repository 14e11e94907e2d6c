/* flow.h - requests that seem to come from one source, and what is known of that source.
 *
 * A request belongs to one flow from its arrival to its answer, wherever it waits.
 */
#pragma once

#include "lib/sched/queue.h"
#include "lib/sched/share.h"
#include "lib/settings/settings.h"

enum bioq_locality {
	BIOQ_SCATTERED,
	BIOQ_CLUSTERED,
	BIOQ_DENSE,
	BIOQ_STREAM,
};

struct bioq_flow {
	struct bioq_group *group;
	enum bioq_locality locality;
	bool bulk; /* firmware favours it, and stream_floor protects it */
	unsigned request_count;

	/* Its habits.  Times are of the last such event. */
	uint64_t answered_ns, answered_end, wrote_ns, flushed_ns;
	unsigned open_answers;	  /* that no new request has followed yet */
	uint64_t open_since_ns;	  /* when the first of them went out */
	unsigned prompt_count;	  /* 0 to 3: up when it comes back at once, down when not */
	double refill_part;	  /* of its requests: those that follow one of its answers */
	double chained_part;	  /* ... and read on from there */
	double foreign_part;	  /* of those that belong here: follow another flow's answer */
	struct bioq_flow *host;	  /* that other flow */
	unsigned native_count;	  /* of requests that belong here, lately */
	uint64_t credit_ns;	  /* drive time that it may use as a light flow */
	uint64_t service_ns;	  /* the drive time of a command that jumps */
	uint64_t prepaid_seek_ns; /* another flow has paid for its way back */

	/* Its requests, other than those in the express queue. */
	struct bioq_req_list front; /* these go before the queue */
	struct bioq_queue queue;
	uint64_t batch_opened_ns;
	unsigned inflight_count;
	uint64_t inflight_bytes;

	/* The dispatcher's. */
	struct bioq_share share;
	bool waiting;
	uint64_t waiting_since_ns; /* or since it last sent */
	TAILQ_ENTRY(bioq_flow) waiting_link;
	uint64_t occupied_ns; /* see waits.h */
};

/* The time, and the measure by which a pause is short or long. */
struct bioq_moment {
	uint64_t now_ns, seek_ns;
};

void bioq_flow_init(struct bioq_flow *flow, struct bioq_group *group, enum bioq_locality locality);

/* The request arrives, or is answered. */
void bioq_flow_join(struct bioq_flow *flow, struct bioq_req *req, struct bioq_moment at);
void bioq_flow_leave(const struct bioq_req *req, struct bioq_moment at);

/* Puts a request into its flow's queue, in the order of `policy`. */
void bioq_flow_enqueue(struct bioq_req *req, enum bioq_policy_id policy,
		       const struct bioq_drive_settings *settings, uint64_t now_ns);

/* Group commit: whether `req` is a flush that still lets the flow's other writers catch up. */
bool bioq_flush_is_gathering(const struct bioq_req *req, const struct bioq_drive_settings *settings,
			     uint64_t now_ns);

/* Whether an answer has gone out that a new request may be the reaction to. */
static inline bool bioq_flow_expects_request(const struct bioq_flow *flow, struct bioq_moment at)
{
	return flow->open_answers && at.now_ns - flow->open_since_ns < at.seek_ns / 2;
}

/* Whether it has the credit for a seek there and a seek back. */
static inline bool bioq_flow_is_light(const struct bioq_flow *flow, struct bioq_moment at)
{
	return flow->credit_ns >= 2 * at.seek_ns;
}

/* Whether its think time is well short of a seek. */
static inline bool bioq_flow_is_prompt(const struct bioq_flow *flow)
{
	return flow->prompt_count >= 2;
}

/* Whether its sources each read sequentially, one request at a time. */
static inline bool bioq_flow_is_chained(const struct bioq_flow *flow)
{
	return flow->chained_part > 0.75;
}

/* Whether the head stays in one place for it, as long as nobody else is served. */
static inline bool bioq_flow_is_sequential(const struct bioq_flow *flow)
{
	return flow->locality == BIOQ_STREAM || bioq_flow_is_chained(flow);
}

static inline struct bioq_req *bioq_flow_first(const struct bioq_flow *flow)
{
	return TAILQ_FIRST(&flow->front) ?: bioq_queue_first(&flow->queue);
}
