#include "lib/sched/gate.h"

static struct bioq_index *index_for(struct bioq_gate *gate, const struct bioq_req *req)
{
	return bioq_op_modifies(req->op) ? &gate->writers : &gate->readers;
}

static void stop_waiting(struct bioq_req *req)
{
	if (req->inner.blocker)
		TAILQ_REMOVE(&req->inner.blocker->inner.waiters, req, inner.link);
	req->inner.blocker = nullptr;
}

bool bioq_gate_retry(struct bioq_gate *gate, struct bioq_req *req)
{
	struct bioq_index_node *found =
		bioq_index_earlier_overlap(&gate->writers, &req->inner.range);

	stop_waiting(req);
	if (!found && bioq_op_modifies(req->op))
		found = bioq_index_earlier_overlap(&gate->readers, &req->inner.range);
	if (!found)
		return true;
	req->inner.blocker = container_of(found, struct bioq_req, inner.range);
	TAILQ_INSERT_TAIL(&req->inner.blocker->inner.waiters, req, inner.link);
	return false;
}

bool bioq_gate_enter(struct bioq_gate *gate, struct bioq_req *req, uint32_t sector_bytes)
{
	struct bioq_index_node *range = &req->inner.range;

	if (req->op == BIOQ_OP_FLUSH)
		return true;
	range->start = round_down(req->offset, sector_bytes);
	range->end = round_up(req->offset + req->bytes, sector_bytes);
	range->serial = gate->entered_count++;
	req->inner.gated = true;

	bool passes = bioq_gate_retry(gate, req);

	bioq_index_add(index_for(gate, req), range, range->start, range->end, range->serial);
	return passes;
}

void bioq_gate_leave(struct bioq_gate *gate, struct bioq_req *req)
{
	stop_waiting(req);
	if (req->inner.gated)
		bioq_index_remove(index_for(gate, req), &req->inner.range);
}
