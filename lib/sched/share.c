#include "lib/sched/share.h"

/* Enough for a burst of some seventy reads to go first, and too little to skew a share for long.  A
 * lighter child gets less in proportion, or its burst would keep out the heavier. */
#define CREDIT_MAX_NS (2000.0 * NS_PER_MS)
#define CREDIT_MIN_NS (60.0 * NS_PER_MS)

/* Turns that max_wait forces would otherwise pile up as debt for ever. */
#define DEBT_MAX_NS (10.0 * NS_PER_S)

static int compare_shares(const struct bioq_share *a, const struct bioq_share *b)
{
	if (a->virtual_time != b->virtual_time)
		return a->virtual_time < b->virtual_time ? -1 : 1;
	return compare_u64(a->serial, b->serial);
}

BIOQ_TREE(bioq_shares, bioq_share, node, compare_shares)

void bioq_share_init(struct bioq_share *share, struct bioq_share *parent, uint64_t serial)
{
	*share = (struct bioq_share){
		.parent = parent, .stride = 1, .least_stride = 1, .serial = serial
	};
}

struct bioq_share *bioq_share_neediest(struct bioq_share *parent)
{
	return RB_MIN(bioq_shares, &parent->active_children);
}

static void advance_clock(struct bioq_share *parent)
{
	const struct bioq_share *neediest = bioq_share_neediest(parent);

	if (neediest)
		parent->clock = MAX(parent->clock, neediest->virtual_time);
}

static double earliest_time(const struct bioq_share *share)
{
	const struct bioq_share *parent = share->parent;

	return parent->clock -
	       MAX(CREDIT_MAX_NS * parent->least_stride, CREDIT_MIN_NS * share->stride);
}

void bioq_share_set_active(struct bioq_share *share, bool active)
{
	for (; share->parent && share->active != (active && !share->suspended);
	     share = share->parent) {
		struct bioq_shares *siblings = &share->parent->active_children;

		share->active = !share->active;
		if (share->active) {
			share->virtual_time = MAX(share->virtual_time, earliest_time(share));
			RB_INSERT(bioq_shares, siblings, share);
		} else {
			RB_REMOVE(bioq_shares, siblings, share);
		}
		active = !RB_EMPTY(siblings);
	}
}

void bioq_share_set_suspended(struct bioq_share *share, bool suspended)
{
	share->suspended = suspended;
	bioq_share_set_active(share, !RB_EMPTY(&share->active_children));
}

void bioq_share_place(struct bioq_share *share, struct bioq_share *parent, double weight)
{
	bool active = share->active;

	if (share->parent == parent && share->stride == 1 / weight)
		return;
	bioq_share_set_active(share, false);
	share->parent = parent;
	share->stride = 1 / weight;
	share->virtual_time = active ? parent->clock : earliest_time(share);
	bioq_share_set_active(share, active);
}

static void move_on_to(struct bioq_share *share, double virtual_time)
{
	struct bioq_shares *siblings = &share->parent->active_children;
	const struct bioq_share *next =
		share->active ? RB_NEXT(bioq_shares, siblings, share) : nullptr;

	share->virtual_time = virtual_time;
	if (next && compare_shares(share, next) > 0) {
		RB_REMOVE(bioq_shares, siblings, share);
		RB_INSERT(bioq_shares, siblings, share);
	}
}

void bioq_share_charge(struct bioq_share *share, uint64_t ns)
{
	for (struct bioq_share *parent; (parent = share->parent); share = parent) {
		double limit =
			MAX(share->virtual_time, parent->clock + DEBT_MAX_NS * share->stride);

		move_on_to(share, MIN(share->virtual_time + (double)ns * share->stride, limit));
		advance_clock(parent);
	}
}

void bioq_share_forfeit(struct bioq_share *share)
{
	if (share->virtual_time < share->parent->clock)
		move_on_to(share, share->parent->clock);
}

void bioq_share_welcome(struct bioq_share *share, double *purse)
{
	share->virtual_time = MAX(*purse, earliest_time(share));
	*purse = MIN(share->virtual_time + CREDIT_MAX_NS / 4 * share->stride, share->parent->clock);
}
