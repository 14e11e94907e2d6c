#include "lib/sched/index.h"

#include "lib/random.h"

typedef struct bioq_index_node node_t;

/* Which child of `parent` leads to `node`. */
static int side_of(const node_t *node, const node_t *parent)
{
	return node->start != parent->start ? node->start > parent->start
					    : node->serial > parent->serial;
}

static void include(node_t *node, const node_t *below)
{
	node->max_end = MAX(node->max_end, below->max_end);
	node->min_serial = MIN(node->min_serial, below->min_serial);
	node->count += below->count;
}

static node_t *sum_up(node_t *node)
{
	node->max_end = node->end;
	node->min_serial = node->serial;
	node->count = 1;
	for (int side = 0; side < 2; side++)
		if (node->child[side])
			include(node, node->child[side]);
	return node;
}

static void split(node_t *tree, const node_t *at, node_t **before, node_t **after)
{
	if (!tree) {
		*before = *after = nullptr;
		return;
	}
	if (side_of(at, tree)) {
		*before = tree;
		split(tree->child[1], at, &tree->child[1], after);
	} else {
		*after = tree;
		split(tree->child[0], at, before, &tree->child[0]);
	}
	sum_up(tree);
}

static node_t *join(node_t *before, node_t *after)
{
	if (!before || !after)
		return before ? before : after;
	if (before->priority > after->priority) {
		before->child[1] = join(before->child[1], after);
		return sum_up(before);
	}
	after->child[0] = join(before, after->child[0]);
	return sum_up(after);
}

static void insert(node_t **link, node_t *node)
{
	uint64_t seed = node->serial;

	node->priority = (uint32_t)bioq_random(&seed);
	node->child[0] = node->child[1] = nullptr;
	sum_up(node);
	for (; *link && (*link)->priority >= node->priority;
	     link = &(*link)->child[side_of(node, *link)])
		include(*link, node);
	split(*link, node, &node->child[0], &node->child[1]);
	*link = sum_up(node);
}

static node_t *without(node_t *tree, const node_t *node)
{
	if (tree == node)
		return join(tree->child[0], tree->child[1]);
	int side = side_of(node, tree);

	tree->child[side] = without(tree->child[side], node);
	return sum_up(tree);
}

static node_t *whole_tree(struct bioq_index *index)
{
	node_t *node;

	while ((node = LIST_FIRST(&index->pending))) {
		LIST_REMOVE(node, pending_link);
		insert(&index->root, node);
	}
	return index->root;
}

void bioq_index_add(struct bioq_index *index, node_t *node, uint64_t start, uint64_t end,
		    uint64_t serial)
{
	node->start = start;
	node->end = end;
	node->serial = serial;
	node->count = 0;
	LIST_INSERT_HEAD(&index->pending, node, pending_link);
}

void bioq_index_remove(struct bioq_index *index, node_t *node)
{
	if (node->count)
		index->root = without(index->root, node);
	else
		LIST_REMOVE(node, pending_link);
}

static node_t *earlier_overlap(node_t *tree, const node_t *probe)
{
	for (; tree && tree->max_end > probe->start && tree->min_serial < probe->serial;
	     tree = tree->child[0]) {
		if (tree->start >= probe->end)
			continue;
		node_t *found = earlier_overlap(tree->child[1], probe);

		if (found)
			return found;
		if (tree->end > probe->start && tree->serial < probe->serial)
			return tree;
	}
	return nullptr;
}

node_t *bioq_index_earlier_overlap(struct bioq_index *index, const node_t *probe)
{
	return earlier_overlap(whole_tree(index), probe);
}

uint64_t bioq_index_rank(struct bioq_index *index, const node_t *node)
{
	uint64_t rank = 0;

	for (const node_t *tree = whole_tree(index); tree; tree = tree->child[side_of(node, tree)])
		if (side_of(node, tree))
			rank += 1 + (tree->child[0] ? tree->child[0]->count : 0);
	return rank;
}
