#include "lib/model/extents.h"

static int compare_offsets(const struct extent *a, const struct extent *b)
{
	return compare_u64(a->offset, b->offset);
}

BIOQ_TREE(extent_tree, extent, node, compare_offsets)

struct extent *bioq_extents_before(const struct extent_set *set, uint64_t place)
{
	struct extent *found = nullptr;

	for (struct extent *extent = RB_ROOT(&set->tree); extent;) {
		if (extent->place <= place)
			found = extent;
		extent = extent->place <= place ? RB_RIGHT(extent, node) : RB_LEFT(extent, node);
	}
	return found;
}

static void release(struct extent_set *set, struct extent *extent)
{
	RB_REMOVE(extent_tree, &set->tree, extent);
	TAILQ_REMOVE(&set->list, extent, link);
	TAILQ_INSERT_HEAD(&set->pool->spare, extent, link);
	set->pool->used_count--;
	set->pool->used_bytes -= extent->end_offset - extent->offset;
}

/* The extent that reaches `offset`, which is a new and empty one if there was none. */
static struct extent *extent_at(struct extent_set *set, uint64_t offset)
{
	uint64_t place = platter_place(set->platter, offset);
	struct extent *before = bioq_extents_before(set, place);

	/* Offsets a few bytes apart may share a place. */
	while (before && before->offset > offset)
		before = TAILQ_PREV(before, extent_list, link);
	if (before && before->end_offset >= offset)
		return before;

	struct extent *extent = TAILQ_FIRST(&set->pool->spare);

	TAILQ_REMOVE(&set->pool->spare, extent, link);
	set->pool->used_count++;
	*extent = (struct extent){ .offset = offset, .end_offset = offset, .place = place };
	RB_INSERT(extent_tree, &set->tree, extent);
	if (before)
		TAILQ_INSERT_AFTER(&set->list, before, extent, link);
	else
		TAILQ_INSERT_HEAD(&set->list, extent, link);
	return extent;
}

void bioq_extents_add(struct extent_set *set, uint64_t offset, uint64_t bytes)
{
	struct extent *extent = extent_at(set, offset), *next;
	uint64_t end_offset = MAX(extent->end_offset, offset + bytes);

	while ((next = TAILQ_NEXT(extent, link)) && next->offset <= end_offset) {
		end_offset = MAX(end_offset, next->end_offset);
		release(set, next);
	}
	set->pool->used_bytes += end_offset - extent->end_offset;
	extent->end_offset = end_offset;
}

void bioq_extents_shorten(struct extent_set *set, struct extent *extent, uint64_t bytes)
{
	if (extent->offset + bytes == extent->end_offset) {
		release(set, extent);
		return;
	}
	set->pool->used_bytes -= bytes;
	extent->offset += bytes;
	extent->place = platter_place(set->platter, extent->offset);
}
