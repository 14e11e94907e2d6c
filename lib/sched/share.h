/* share.h - divides drive time by weight down a tree, by start-time fair queuing.
 *
 *   class -> export -> its bulk flows, or its other flows -> flow
 *
 * A node's virtual time is the drive time it has used, over its weight.  The active child with the
 * least is served next.  A parent's clock follows that least value and never goes back, and a child
 * that wakes starts from the clock, so resting earns nothing here.
 */
#pragma once

#include "lib/base.h"

struct bioq_share {
	struct bioq_share *parent;
	RB_ENTRY(bioq_share) node;
	double vtime;
	double weight;
	uint64_t serial; /* breaks ties, and differs among siblings */
	bool active;

	RB_HEAD(bioq_shares, bioq_share) active_children;
	double clock;
};

/* A change of either forgets the node's lead. */
void bioq_share_place(struct bioq_share *share, struct bioq_share *parent, double weight);

/* For a leaf; its ancestors follow. */
void bioq_share_set_active(struct bioq_share *share, bool active);

/* Charges a node and its ancestors. */
void bioq_share_charge(struct bioq_share *share, uint64_t ns);

/* The active leaf below a node that is served next; the node itself if there is none. */
struct bioq_share *bioq_share_min_leaf(struct bioq_share *share);

/* How far it is ahead of its siblings, in its own drive time. */
static inline double bioq_share_lead_ns(const struct bioq_share *share)
{
	return (share->vtime - share->parent->clock) * share->weight;
}
