/* index.h - finds requests by range, and counts them by arrival, in O(log n).
 *
 * A treap whose nodes sum up their subtrees.  Nodes join the tree only when a question is asked,
 * so a load that never asks (reads without writes, service in arrival order) pays for a list.
 */
#pragma once

#include "lib/base.h"

struct bioq_index_node {
	union {
		struct bioq_index_node *child[2];
		LIST_ENTRY(bioq_index_node) pending_link;
	};
	uint64_t start, end, serial;

	/* Of the subtree.  `count` is 0 while the node is pending. */
	uint64_t max_end, min_serial;
	uint32_t count;
	uint32_t priority;
};

/* Zeroed, it is empty. */
struct bioq_index {
	struct bioq_index_node *root;
	LIST_HEAD(, bioq_index_node) pending;
};

/* Nodes are ordered by `start`, then by `serial`, which is unique. */
void bioq_index_add(struct bioq_index *index, struct bioq_index_node *node, uint64_t start,
		    uint64_t end, uint64_t serial);
void bioq_index_remove(struct bioq_index *index, struct bioq_index_node *node);

/* The last node that overlaps `probe` and has a lower serial, or nullptr. */
struct bioq_index_node *bioq_index_earlier_overlap(struct bioq_index *index,
						   const struct bioq_index_node *probe);

/* How many nodes come before `node`. */
uint64_t bioq_index_rank(struct bioq_index *index, const struct bioq_index_node *node);
