/* share.h - divides drive time by weight, down a tree.
 *
 *   class -> export -> its scattered requests, or its streams -> flow
 *
 * A node's virtual time is the drive time it has used, over its weight, and the active child with
 * the least is the one that is owed.  A parent's clock follows that least value, and never goes
 * back.  A child that rests falls behind the clock, up to a limit: that is its credit.  A child
 * with credit is a light user, which has asked for less than its share, and may go at once.
 */
#pragma once

#include "lib/base.h"

struct bioq_share {
	struct bioq_share *parent;
	RB_ENTRY(bioq_share) node;
	double virtual_time;
	double stride; /* 1 / weight */
	uint64_t serial;
	bool active;
	bool suspended; /* stays out, though it has active children */

	RB_HEAD(bioq_shares, bioq_share) active_children;
	double clock;
	double least_stride; /* of all its children; set by whoever places them */

	uint64_t turn_start_ns; /* the dispatcher's */
};

/* `serial` breaks ties, and differs among siblings. */
void bioq_share_init(struct bioq_share *share, struct bioq_share *parent, uint64_t serial);

/* A change of either forgets the node's credit and debt. */
void bioq_share_place(struct bioq_share *share, struct bioq_share *parent, double weight);

/* For a leaf; its ancestors follow. */
void bioq_share_set_active(struct bioq_share *share, bool active);
void bioq_share_set_suspended(struct bioq_share *share, bool suspended);

/* Charges a leaf and its ancestors. */
void bioq_share_charge(struct bioq_share *share, uint64_t ns);

/* Takes away whatever credit it has. */
void bioq_share_forfeit(struct bioq_share *share);

/* For an inactive leaf that starts a new life.  Successive newcomers draw on one credit, kept in
 * `purse`, so that a procession of them cannot keep out a sibling that stays. */
void bioq_share_welcome(struct bioq_share *share, double *purse);

/* The active child that is owed most, or nullptr. */
struct bioq_share *bioq_share_neediest(struct bioq_share *parent);

/* In the node's own drive time; negative for the opposite. */
static inline double bioq_share_credit_ns(const struct bioq_share *share)
{
	return (share->parent->clock - share->virtual_time) / share->stride;
}

static inline double bioq_share_lead_ns(const struct bioq_share *share,
					const struct bioq_share *sibling)
{
	return (share->virtual_time - sibling->virtual_time) / share->stride;
}
