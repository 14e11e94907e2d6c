/* budget.h - how much work the drive may hold.
 *
 * What is in a drive cannot be taken back, and is served as its firmware likes.  So while someone
 * must be protected, the drive holds only as much as it can finish in a part of latency_target.
 */
#pragma once

#include "lib/sched/meter.h"

/* What a question about one flow is answered from. */
struct bioq_budget {
	const struct bioq_meter *meter;
	const struct bioq_drive_settings *settings;
	struct bioq_moment at;
	unsigned depth;
	bool outranked;	 /* a higher class has been about */
	bool protecting; /* ... or a light user */
};

/* When the flow's first request may go: now, later, or at BIOQ_NEVER after some completion. */
uint64_t bioq_budget_admits_ns(struct bioq_budget budget, const struct bioq_flow *flow);

/* The most that a command which starts with the rest of `req` may carry. */
uint64_t bioq_budget_piece_bytes(struct bioq_budget budget, const struct bioq_req *req,
				 bool contended);

/* Whether the firmware keeps passing over a command, and must get nothing new until that is done.
 */
bool bioq_budget_is_starving(const struct bioq_inflight *inflight,
			     const struct bioq_drive_settings *settings, uint64_t now_ns);
