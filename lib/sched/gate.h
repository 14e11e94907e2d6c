/* gate.h - holds a request until the earlier ones that conflict with it have completed.
 *
 * Two requests conflict if they touch the same sector and one of them modifies it.  A held request
 * waits on one blocker at a time, and looks for another when that one leaves.
 */
#pragma once

#include "lib/sched/request.h"

/* Zeroed, it is empty. */
struct bioq_gate {
	struct bioq_index readers, writers;
	uint64_t entered_count;
};

/* Both return whether the request may pass.  If not, req->inner.blocker says whom it waits for. */
bool bioq_gate_enter(struct bioq_gate *gate, struct bioq_req *req, uint32_t sector_bytes);
bool bioq_gate_retry(struct bioq_gate *gate, struct bioq_req *req);

/* Afterwards, retry the first of req->inner.waiters until there is none. */
void bioq_gate_leave(struct bioq_gate *gate, struct bioq_req *req);
