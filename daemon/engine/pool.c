#include "daemon/engine/pool.h"

#include <sanitizer/asan_interface.h>
#include <stdlib.h>
#include <sys/mman.h>

static constexpr int SMALLEST_SHIFT = 12;
static constexpr int SLAB_SHIFT = 20;
static constexpr int SIZE_COUNT = SLAB_SHIFT - SMALLEST_SHIFT + 1;
static constexpr int SLAB_BYTES = 1 << SLAB_SHIFT;
static constexpr unsigned SLABS_MIN = 4;
static constexpr int SMALL_BYTES_MAX =
	64 << 10; /* each use's last slab goes only to buffers this small */
static constexpr unsigned DISPATCH_SLABS_MAX = 8; /* kept from queued payloads */

struct slab {
	LIST_ENTRY(slab) link; /* while it has a free buffer */
	enum pool_use use;
	unsigned shift;
	unsigned taken_count;
	uint64_t taken[(SLAB_BYTES >> SMALLEST_SHIFT) / 64];
};

/* The lists are last in, first out: a light load keeps to the same few pages. */
struct pool {
	char *memory;
	unsigned slab_count;
	unsigned slabs_max[POOL_USE_COUNT];
	unsigned slabs_used[POOL_USE_COUNT];
	uint64_t taken_bytes[POOL_USE_COUNT];
	LIST_HEAD(slab_list, slab) empty, partial[POOL_USE_COUNT][SIZE_COUNT];
	struct slab slabs[] __attribute__((counted_by(slab_count)));
};

static size_t pool_bytes(const struct pool *pool)
{
	return (size_t)pool->slab_count * SLAB_BYTES;
}

struct pool *pool_new(uint64_t limit_bytes)
{
	unsigned count = MAX(limit_bytes / SLAB_BYTES, SLABS_MIN);
	struct pool *pool = calloc(1, sizeof(*pool) + count * sizeof(struct slab));

	if (!pool)
		return nullptr;
	pool->slab_count = count;
	pool->slabs_max[POOL_QUEUED] = count - MIN(MAX(count / 4, 2U), DISPATCH_SLABS_MAX);
	pool->slabs_max[POOL_DISPATCH] = count;
	pool->memory = mmap(nullptr, pool_bytes(pool), PROT_READ | PROT_WRITE,
			    MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (pool->memory == MAP_FAILED) {
		free(pool);
		return nullptr;
	}
	madvise(pool->memory, pool_bytes(pool), MADV_DONTDUMP); /* users' data */

	/* A device takes only so many segments a command, and small pages are a segment each. */
	madvise(pool->memory, pool_bytes(pool), MADV_HUGEPAGE);
	while (count--)
		LIST_INSERT_HEAD(&pool->empty, &pool->slabs[count], link);
	return pool;
}

void pool_free(struct pool *pool)
{
	if (pool) {
		ASAN_UNPOISON_MEMORY_REGION(pool->memory, pool_bytes(pool));
		munmap(pool->memory, pool_bytes(pool));
	}
	free(pool);
}

uint32_t pool_buffer_bytes(uint64_t bytes)
{
	return 2U << (63 - __builtin_clzll(MAX(bytes, 1U << SMALLEST_SHIFT) - 1));
}

uint64_t pool_available_bytes(const struct pool *pool, enum pool_use use)
{
	uint64_t taken_bytes = pool->taken_bytes[POOL_QUEUED] + pool->taken_bytes[POOL_DISPATCH];

	return MIN(pool_bytes(pool) - taken_bytes,
		   (uint64_t)pool->slabs_max[use] * SLAB_BYTES - pool->taken_bytes[use]);
}

static struct slab_list *list_of(struct pool *pool, enum pool_use use, unsigned shift)
{
	return &pool->partial[use][shift - SMALLEST_SHIFT];
}

static bool is_full(const struct slab *slab)
{
	return slab->taken_count == 1U << (SLAB_SHIFT - slab->shift);
}

static struct slab *open_slab(struct pool *pool, enum pool_use use, unsigned shift)
{
	struct slab *slab = LIST_FIRST(&pool->empty);
	bool small = 1U << shift <= SMALL_BYTES_MAX;
	unsigned slabs_max = pool->slabs_max[use];

	if (use == POOL_QUEUED && !small && slabs_max > 2)
		slabs_max--;
	if (!slab || pool->slabs_used[use] >= slabs_max ||
	    (!LIST_NEXT(slab, link) && !(small && use == POOL_DISPATCH)))
		return nullptr;
	LIST_REMOVE(slab, link);
	LIST_INSERT_HEAD(list_of(pool, use, shift), slab, link);
	slab->use = use;
	slab->shift = shift;
	pool->slabs_used[use]++;
	return slab;
}

void *pool_take(struct pool *pool, enum pool_use use, uint32_t buffer_bytes)
{
	unsigned shift = __builtin_ctz(buffer_bytes), word = 0;
	struct slab *slab = LIST_FIRST(list_of(pool, use, shift));

	if (!slab)
		slab = open_slab(pool, use, shift);
	if (!slab)
		return nullptr;
	while (slab->taken[word] == UINT64_MAX)
		word++;
	size_t index = word * 64 + __builtin_ctzll(~slab->taken[word]);
	char *buffer = pool->memory + (size_t)(slab - pool->slabs) * SLAB_BYTES + (index << shift);

	slab->taken[word] |= UINT64_C(1) << index % 64;
	slab->taken_count++;
	if (is_full(slab))
		LIST_REMOVE(slab, link);
	pool->taken_bytes[use] += buffer_bytes;
	ASAN_UNPOISON_MEMORY_REGION(buffer, buffer_bytes);
	return buffer;
}

void pool_give(struct pool *pool, void *buffer)
{
	size_t at = (size_t)((char *)buffer - pool->memory);
	struct slab *slab = &pool->slabs[at / SLAB_BYTES];
	size_t index = at % SLAB_BYTES >> slab->shift;

	ASAN_POISON_MEMORY_REGION(buffer, (size_t)1 << slab->shift);
	if (is_full(slab))
		LIST_INSERT_HEAD(list_of(pool, slab->use, slab->shift), slab, link);
	slab->taken[index / 64] &= ~(UINT64_C(1) << index % 64);
	pool->taken_bytes[slab->use] -= UINT64_C(1) << slab->shift;
	if (--slab->taken_count == 0) {
		LIST_REMOVE(slab, link);
		LIST_INSERT_HEAD(&pool->empty, slab, link);
		pool->slabs_used[slab->use]--;
	}
}
