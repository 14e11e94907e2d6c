/* extents.h - the ranges in a write cache, in order of offset.  Ranges that touch become one. */
#pragma once

#include "lib/model/platter.h"

struct extent {
	uint64_t offset;
	uint64_t end_offset;
	uint64_t place; /* of `offset` */
	RB_ENTRY(extent) node;
	TAILQ_ENTRY(extent) link; /* in order of offset too, for stepping to neighbours; or spare */
};

TAILQ_HEAD(extent_list, extent);

/* What all actuators share. */
struct extent_pool {
	struct extent_list spare;
	uint64_t used_count;
	uint64_t used_bytes;
};

struct extent_set {
	struct extent_pool *pool;
	const struct platter *platter;
	RB_HEAD(extent_tree, extent) tree;
	struct extent_list list;
};

/* The pool must have a spare extent. */
void bioq_extents_add(struct extent_set *set, uint64_t offset, uint64_t bytes);

/* Takes bytes off the front of `extent`, which is gone if that was all. */
void bioq_extents_shorten(struct extent_set *set, struct extent *extent, uint64_t bytes);

/* The last extent that starts at or before `place`, or nullptr. */
struct extent *bioq_extents_before(const struct extent_set *set, uint64_t place);
