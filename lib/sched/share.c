#include "lib/sched/share.h"

/* Service that max_wait forces would otherwise pile up as a lead for ever. */
static constexpr double LEAD_MAX_NS = 10 * NS_PER_S;

static int compare_shares(const struct bioq_share *a, const struct bioq_share *b)
{
	if (a->vtime != b->vtime)
		return a->vtime < b->vtime ? -1 : 1;
	return compare_u64(a->serial, b->serial);
}

BIOQ_TREE(bioq_shares, bioq_share, node, compare_shares)

struct bioq_share *bioq_share_min_leaf(struct bioq_share *share)
{
	while (!RB_EMPTY(&share->active_children))
		share = RB_MIN(bioq_shares, &share->active_children);
	return share;
}

static void advance_clock(struct bioq_share *parent, const struct bioq_share *child)
{
	const struct bioq_share *least = RB_MIN(bioq_shares, &parent->active_children);

	parent->clock = MAX(parent->clock, (least ? least : child)->vtime);
}

void bioq_share_set_active(struct bioq_share *share, bool active)
{
	for (; share->parent && share->active != active; share = share->parent) {
		struct bioq_shares *siblings = &share->parent->active_children;

		share->active = active;
		if (active) {
			share->vtime = MAX(share->vtime, share->parent->clock);
			RB_INSERT(bioq_shares, siblings, share);
		} else {
			RB_REMOVE(bioq_shares, siblings, share);
		}
		advance_clock(share->parent, share);
		active = !RB_EMPTY(siblings);
	}
}

void bioq_share_place(struct bioq_share *share, struct bioq_share *parent, double weight)
{
	bool active = share->active;

	if (share->parent == parent && share->weight == weight)
		return;
	bioq_share_set_active(share, false);
	share->parent = parent;
	share->weight = weight;
	share->vtime = parent->clock;
	bioq_share_set_active(share, active);
}

void bioq_share_charge(struct bioq_share *share, uint64_t ns)
{
	for (struct bioq_share *parent; (parent = share->parent); share = parent) {
		struct bioq_shares *siblings = &parent->active_children;
		const struct bioq_share *next =
			share->active ? RB_NEXT(bioq_shares, siblings, share) : nullptr;
		double lead_ns = MAX(bioq_share_lead_ns(share), 0.0) + (double)ns;

		share->vtime = parent->clock + MIN(lead_ns, LEAD_MAX_NS) / share->weight;
		if (next && compare_shares(share, next) > 0) {
			RB_REMOVE(bioq_shares, siblings, share);
			RB_INSERT(bioq_shares, siblings, share);
		}
		advance_clock(parent, share);
	}
}
