/* policy.c - `fifo` and `bioq`, which keep each export in one flow, and the choice of policy. */
#include "lib/sched/state.h"

static struct bioq_flow *assign_to_one_flow(struct bioq_req *req, uint64_t now_ns)
{
	return &req->tenant->flows[FLOW_READS];
}

static void enqueue_fifo(struct bioq_flow *flow, struct bioq_req *req, uint64_t now_ns)
{
	bioq_queue_append_barrier(&flow->queue, req);
}

void policy_sort_in(struct bioq_flow *flow, struct bioq_req *req, uint64_t extra_count,
		    bool close_batch)
{
	uint64_t batch_size = flow->tenant->sched->settings.batch_size;

	if (close_batch || req->op == BIOQ_OP_FLUSH ||
	    (batch_size && flow->queue.batch_count > batch_size + extra_count))
		bioq_queue_append_barrier(&flow->queue, req);
	else
		bioq_queue_sort_in(&flow->queue, req);
}

static void enqueue_bioq(struct bioq_flow *flow, struct bioq_req *req, uint64_t now_ns)
{
	policy_sort_in(flow, req, 0, false);
}

const struct policy *policy_for(const struct bioq_sched *sched)
{
	static const struct policy fifo = { assign_to_one_flow, enqueue_fifo };
	static const struct policy bioq = { assign_to_one_flow, enqueue_bioq };

	switch (sched->settings.policy) {
	case BIOQ_POLICY_BIOQ:
		return &bioq;
	case BIOQ_POLICY_ADAPTIVE:
		return sched->traits.seekless ? &fifo : &bioq_adaptive_policy;
	default:
		return &fifo;
	}
}
