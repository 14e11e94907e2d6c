#include "lib/sched/budget.h"

uint64_t bioq_budget_piece_bytes(struct bioq_budget budget, const struct bioq_req *req,
				 bool contended)
{
	const struct bioq_writeback *writeback = &budget.meter->writeback;

	/* These pieces end on round offsets, which no drive's trim granularity straddles. */
	if (req->op == BIOQ_OP_TRIM || req->op == BIOQ_OP_ZERO)
		return (req->op == BIOQ_OP_TRIM ? TRIM_PIECE_BYTES : ZERO_PIECE_BYTES) *
			       (budget.protecting || contended ? 1 : 16) -
		       (req->offset + req->inner.sent_bytes) % MIB;
	if (!budget.protecting || req->inner.light || req->inner.flow->locality != BIOQ_STREAM)
		return BIOQ_NEVER;
	if (req->op == BIOQ_OP_READ)
		return PIECE_BYTES_MIN << bioq_window_doublings(&budget.meter->window);

	/* A writer that has fallen behind its pace catches up in larger steps. */
	return writeback->backlog_ns > 0 &&
			       bioq_throttle_slowdown(&budget.meter->throttle, budget.at.now_ns) > 0
		       ? 2 * PIECE_BYTES_MIN
		       : MIB;
}

/* A stream needs one piece under the head, and one so that the drive never idles.  Even with nobody
 * to protect, it leaves a newcomer half the target. */
static bool has_room_for_stream(struct bioq_budget budget, const struct bioq_flow *flow,
				const struct bioq_req *req)
{
	double part = budget.protecting ? BUDGET_PER_TARGET / 3 : 0.5;

	if (req->bytes < MEDIUM_BYTES && flow->inflight_count >= MERGING_DEPTH)
		return false;
	if (budget.protecting && req->op == BIOQ_OP_READ)
		return flow->inflight_bytes < 2 * bioq_budget_piece_bytes(budget, req, true);
	return flow->inflight_count < 2 ||
	       (double)budget.meter->inflight.budget_ns <
		       part * (double)budget.settings->latency_target_ns;
}

static bool has_room(struct bioq_budget budget, const struct bioq_flow *flow,
		     const struct bioq_req *req)
{
	const struct bioq_inflight *inflight = &budget.meter->inflight;
	bool reads = req->op == BIOQ_OP_READ;
	double part = BUDGET_PER_TARGET *
		      (flow->locality == BIOQ_DENSE && inflight->count < DENSE_DEPTH_MIN ? 2 : 1);

	if (bioq_flow_is_sequential(flow) && inflight->count > flow->inflight_count)
		return false;
	if (!inflight->count || req->op == BIOQ_OP_FLUSH)
		return true;
	if (reads && bioq_flow_is_chained(flow))
		return false;
	if (flow->locality == BIOQ_STREAM)
		return has_room_for_stream(budget, flow, req);
	if (!budget.protecting || (budget.outranked && reads))
		return !budget.protecting;

	/* The request that is about to come may need no seek. */
	if (reads && req->inner.jumps && flow->inflight_count && flow->refill_part > 0.5 &&
	    bioq_flow_expects_request(flow, budget.at))
		return false;
	return (reads && inflight->count < 2) ||
	       (double)(inflight->budget_ns +
			bioq_meter_estimate_ns(budget.meter, req, req->bytes)) <=
		       part * (double)budget.settings->latency_target_ns;
}

uint64_t bioq_budget_admits_ns(struct bioq_budget budget, const struct bioq_flow *flow)
{
	const struct bioq_meter *meter = budget.meter;
	const struct bioq_req *req = bioq_flow_first(flow);
	int64_t ahead_ns =
		meter->writeback.backlog_ns - (int64_t)meter->inflight.budget_ns - WRITE_LEAD_NS;
	uint64_t now_ns = budget.at.now_ns;

	if (!req || !has_room(budget, flow, req))
		return BIOQ_NEVER;
	if (bioq_flush_is_gathering(req, budget.settings, now_ns) && flow->inflight_count)
		return BIOQ_NEVER;
	if (bioq_flush_is_gathering(req, budget.settings, now_ns) &&
	    bioq_flow_expects_request(flow, budget.at))
		return flow->open_since_ns + budget.at.seek_ns / 2;

	/* In every gap between two reads, the drive would go back to its cache. */
	if (req->op == BIOQ_OP_READ && ahead_ns > (int64_t)budget.at.seek_ns &&
	    !meter->inflight.count && meter->last_writer && meter->last_writer != flow &&
	    bioq_flow_is_sequential(flow) && (budget.depth == 1 || flow->request_count == 1))
		return now_ns + (uint64_t)ahead_ns;

	/* The cache empties only while no read is in the drive. */
	if (req->inner.cached && budget.protecting && ahead_ns > 0 &&
	    bioq_throttle_slowdown(&meter->throttle, now_ns) > 0)
		return meter->inflight.count_of[BIOQ_DIRECT] ? BIOQ_NEVER
							     : now_ns + (uint64_t)ahead_ns;
	return now_ns;
}

/* Age alone would drain a slow drive's deep queue all the time. */
bool bioq_budget_is_starving(const struct bioq_inflight *inflight,
			     const struct bioq_drive_settings *settings, uint64_t now_ns)
{
	const struct bioq_command *command;

	TAILQ_FOREACH(command, &inflight->commands, link) {
		uint64_t patience_ns = command->express ? settings->latency_target_ns / 4
							: settings->max_wait_ns * 3 / 10;

		if (inflight->completion_count - command->completions_before <=
		    2 * (uint64_t)inflight->count)
			break;
		if (now_ns - command->first->timing.arrived_ns > patience_ns)
			return true;
	}
	return false;
}
