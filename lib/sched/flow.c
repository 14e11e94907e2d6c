#include "lib/sched/flow.h"

#include "lib/sched/constants.h"

void bioq_flow_init(struct bioq_flow *flow, struct bioq_group *group, enum bioq_locality locality)
{
	*flow = (struct bioq_flow){ .group = group,
				    .locality = locality,
				    .bulk = locality >= BIOQ_DENSE,
				    .foreign_part = 0.4,
				    .credit_ns = CREDIT_MAX_NS,
				    .service_ns = TYPICAL_POSITIONING_NS };
	TAILQ_INIT(&flow->front);
	bioq_queue_init(&flow->queue, locality == BIOQ_STREAM);
}

/* Credit comes of resting, so a flow stays light while it uses under 60% of the drive. */
static void update_credit(struct bioq_flow *flow, const struct bioq_req *req, struct bioq_moment at)
{
	uint64_t rest_ns = at.now_ns - flow->answered_ns;

	if (req->inner.provoked) {
		flow->credit_ns /= 2;
	} else if (!flow->request_count && rest_ns < at.seek_ns / 2) {
		flow->prompt_count += flow->prompt_count < 3;
	} else if (!flow->request_count) {
		flow->prompt_count -= flow->prompt_count > 0;
		flow->credit_ns += MIN(rest_ns, CREDIT_MAX_NS) * 3 / 2;
	}
	flow->credit_ns = MIN(flow->credit_ns, flow->locality >= BIOQ_DENSE
						       ? BULK_CREDIT_MAX_SEEKS * at.seek_ns
						       : CREDIT_MAX_NS);
	if (flow->request_count >= LIGHT_DEPTH_MAX)
		flow->credit_ns = 0;
}

void bioq_flow_join(struct bioq_flow *flow, struct bioq_req *req, struct bioq_moment at)
{
	bool refills = bioq_flow_expects_request(flow, at);
	bool chained = refills && req->op == BIOQ_OP_READ && req->offset == flow->answered_end;

	flow->open_answers -= refills;
	flow->refill_part += (refills - flow->refill_part) / HABIT_REQUESTS;
	flow->chained_part += (chained - flow->chained_part) / HABIT_REQUESTS;
	if (bioq_req_is_durable(req))
		flow->flushed_ns = at.now_ns;
	else if (req->inner.cached)
		flow->wrote_ns = at.now_ns;
	update_credit(flow, req, at);
	flow->request_count++;
	req->inner.flow = flow;
}

void bioq_flow_leave(const struct bioq_req *req, struct bioq_moment at)
{
	struct bioq_flow *flow = req->inner.flow;

	if (!bioq_flow_expects_request(flow, at)) {
		flow->open_answers = 0;
		flow->open_since_ns = at.now_ns;
	}
	flow->open_answers++;
	flow->answered_ns = at.now_ns;
	flow->answered_end = req->offset + req->bytes;
	flow->request_count--;
}

bool bioq_flush_is_gathering(const struct bioq_req *req, const struct bioq_drive_settings *settings,
			     uint64_t now_ns)
{
	return req && req->op == BIOQ_OP_FLUSH && settings->policy == BIOQ_POLICY_ADAPTIVE &&
	       now_ns - req->timing.arrived_ns < settings->latency_target_ns / 2;
}

/* Under `adaptive` a batch also closes once it is old and has taken in more than the queue holds.
 * Sorting then at most doubles a wait, and a deep queue still gets sweeps long enough to pay.  At a
 * batch's start and end the drive holds parts of two sweeps, so it is longer by two queuefuls. */
static bool batch_is_over(const struct bioq_flow *flow, const struct bioq_drive_settings *settings,
			  uint64_t now_ns)
{
	uint64_t count = flow->queue.batch_count, size = settings->batch_size;

	if (settings->policy == BIOQ_POLICY_BIOQ)
		return size && count > size;
	return (size && count > size + 2 * (uint64_t)flow->inflight_count) ||
	       (now_ns - flow->batch_opened_ns > settings->latency_target_ns / 4 &&
		count > 2 * flow->queue.length);
}

void bioq_flow_enqueue(struct bioq_req *req, enum bioq_policy_id policy,
		       const struct bioq_drive_settings *settings, uint64_t now_ns)
{
	struct bioq_flow *flow = req->inner.flow;

	if (!flow->queue.batch_count)
		flow->batch_opened_ns = now_ns;
	if (policy == BIOQ_POLICY_ADAPTIVE && req->inner.cached &&
	    bioq_flush_is_gathering(bioq_queue_first(&flow->queue), settings, now_ns))
		bioq_req_link(req, &flow->front, false);
	else if (policy == BIOQ_POLICY_FIFO || req->op == BIOQ_OP_FLUSH ||
		 batch_is_over(flow, settings, now_ns))
		bioq_queue_append_barrier(&flow->queue, req);
	else
		bioq_queue_sort_in(&flow->queue, req);
}
