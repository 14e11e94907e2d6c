/* cap.h - holds an export to its max_iops and max_rate.
 *
 * Requests wait here before they enter the overlap gate, so they hold up no other export.  One
 * that comes alone goes ahead of a backlog, though never twice in a row, nor past an overlap.
 */
#pragma once

#include "lib/sched/sched.h"

struct bioq_cap {
	struct bioq_rate_limit {
		uint64_t per_s; /* 0: none */
		double paid_until_ns;
	} iops, bytes;
	uint64_t paused_until_ns;
	struct bioq_req_list lone, backlog;
	bool lone_went_last;
};

void bioq_cap_init(struct bioq_cap *cap);
void bioq_cap_configure(struct bioq_cap *cap, const struct bioq_export_settings *settings);

static inline bool bioq_cap_is_empty(const struct bioq_cap *cap)
{
	return TAILQ_EMPTY(&cap->lone) && TAILQ_EMPTY(&cap->backlog);
}

static inline bool bioq_cap_applies(const struct bioq_cap *cap)
{
	return cap->iops.per_s || cap->bytes.per_s || !bioq_cap_is_empty(cap);
}

/* `lone` says that its flow has no backlog. */
void bioq_cap_hold(struct bioq_cap *cap, struct bioq_req *req, bool lone, uint32_t sector_bytes);

/* The next request that may go, paid for but still listed; or nullptr until paused_until_ns. */
struct bioq_req *bioq_cap_admit(struct bioq_cap *cap, bool fast_zero, uint64_t now_ns);
