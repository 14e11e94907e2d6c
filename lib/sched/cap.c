#include "lib/sched/cap.h"

/* An export at its limit pauses until it has saved this much, so that a stream still moves in runs
 * worth the seek.  It may save twice that, which covers a wait for its turn. */
static constexpr uint64_t PAUSE_NS = 100 * NS_PER_MS;
static constexpr double SAVINGS_MAX_NS = 2 * PAUSE_NS;

void bioq_cap_init(struct bioq_cap *cap)
{
	TAILQ_INIT(&cap->lone);
	TAILQ_INIT(&cap->backlog);
}

void bioq_cap_configure(struct bioq_cap *cap, const struct bioq_export_settings *settings)
{
	if (cap->iops.per_s == settings->max_iops && cap->bytes.per_s == settings->max_bytes_per_s)
		return;
	cap->iops = (struct bioq_rate_limit){ settings->max_iops, -SAVINGS_MAX_NS };
	cap->bytes = (struct bioq_rate_limit){ settings->max_bytes_per_s, -SAVINGS_MAX_NS };
	cap->paused_until_ns = 0;
}

static bool conflict(const struct bioq_req *a, const struct bioq_req *b, uint32_t sector_bytes)
{
	return (bioq_op_modifies(a->op) || bioq_op_modifies(b->op)) &&
	       round_down(a->offset, sector_bytes) < b->offset + b->bytes &&
	       round_down(b->offset, sector_bytes) < a->offset + a->bytes;
}

void bioq_cap_hold(struct bioq_cap *cap, struct bioq_req *req, bool lone, uint32_t sector_bytes)
{
	for (const struct bioq_req *other = TAILQ_FIRST(&cap->backlog); other && lone;
	     other = TAILQ_NEXT(other, inner.link))
		lone = !conflict(req, other, sector_bytes);
	req->inner.place = BIOQ_CAPPED;
	bioq_req_link(req, lone ? &cap->lone : &cap->backlog, false);
}

/* Returns the time up to which the allowance is now spent. */
static double spend(struct bioq_rate_limit *limit, uint64_t amount, uint64_t now_ns)
{
	if (!limit->per_s)
		return 0;
	limit->paid_until_ns = MAX(limit->paid_until_ns, (double)now_ns - SAVINGS_MAX_NS) +
			       (double)amount * NS_PER_S / (double)limit->per_s;
	return limit->paid_until_ns;
}

static bool transfers_its_bytes(const struct bioq_req *req, bool fast_zero)
{
	if (req->op != BIOQ_OP_ZERO)
		return bioq_op_moves_data(req->op);
	return !(req->flags & BIOQ_REQ_FAST_ZERO) && (!fast_zero || req->flags & BIOQ_REQ_NO_HOLE);
}

struct bioq_req *bioq_cap_admit(struct bioq_cap *cap, bool fast_zero, uint64_t now_ns)
{
	struct bioq_req *req = TAILQ_FIRST(&cap->lone), *behind = TAILQ_FIRST(&cap->backlog);

	if (now_ns < cap->paused_until_ns || (!req && !behind))
		return nullptr;
	if (!req || (behind && cap->lone_went_last && behind->inner.serial < req->inner.serial))
		req = behind;
	cap->lone_went_last = req != behind;

	double paid_until_ns = MAX(
		spend(&cap->iops, req->op != BIOQ_OP_FLUSH, now_ns),
		spend(&cap->bytes, transfers_its_bytes(req, fast_zero) ? req->bytes : 0, now_ns));

	if (paid_until_ns > (double)now_ns)
		cap->paused_until_ns = (uint64_t)paid_until_ns + PAUSE_NS;
	return req;
}
