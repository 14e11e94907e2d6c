#include "lib/model/cache.h"

#include <stdlib.h>
#include <string.h>

#include "lib/random.h"

/* Every read looks at each of them. */
#define HELD_WRITES_MAX 1024

struct bioq_cached_write {
	struct bioq_cached_write *newer;
	uint64_t offset;
	uint64_t bytes;
	char data[];
};

/* How many bytes of the range `write` has, and in *start where they begin. */
static uint64_t overlap(const struct bioq_cached_write *write, uint64_t offset, uint64_t bytes,
			uint64_t *start)
{
	uint64_t end = MIN(offset + bytes, write->offset + write->bytes);

	*start = MAX(offset, write->offset);
	return end > *start ? end - *start : 0;
}

/* Keeps older writes from undoing one that went straight to the medium.  nullptr is zeroes. */
static void supersede(struct bioq_cache *cache, uint64_t offset, const char *data, uint64_t bytes)
{
	for (struct bioq_cached_write *write = cache->oldest; write; write = write->newer) {
		uint64_t start, shared = overlap(write, offset, bytes, &start);

		if (shared && data)
			memcpy(write->data + (start - write->offset), data + (start - offset),
			       shared);
		else if (shared)
			memset(write->data + (start - write->offset), 0, shared);
	}
}

void bioq_cache_zeroed(struct bioq_cache *cache, uint64_t offset, uint64_t bytes)
{
	supersede(cache, offset, nullptr, bytes);
}

void bioq_cache_read(const struct bioq_cache *cache, uint64_t offset, void *data, uint64_t bytes)
{
	for (struct bioq_cached_write *write = cache->oldest; write; write = write->newer) {
		uint64_t start, shared = overlap(write, offset, bytes, &start);

		if (shared)
			memcpy((char *)data + (start - offset),
			       write->data + (start - write->offset), shared);
	}
}

static void drop_oldest(struct bioq_cache *cache)
{
	struct bioq_cached_write *write = cache->oldest;

	cache->oldest = write->newer;
	cache->held_bytes -= write->bytes;
	cache->held_count--;
	free(write);
}

static void destage_oldest(struct bioq_cache *cache)
{
	struct bioq_cached_write *write = cache->oldest;
	int code = cache->write_medium(cache, write->offset, write->data, write->bytes);

	if (code < 0)
		cache->error = code;
	drop_oldest(cache);
}

/* Of four writes, one reaches the medium whole at once, one torn, and two not at all. */
static int leak(struct bioq_cache *cache, const struct bioq_cached_write *write)
{
	uint64_t fate = bioq_random_below(&cache->random, 4);
	uint64_t sectors = write->bytes / cache->sector_bytes, first = 0;

	if (fate >= 2)
		return 0;
	if (fate == 1) {
		first = bioq_random_below(&cache->random, sectors);
		sectors = 1 + bioq_random_below(&cache->random, sectors - first);
	}
	return cache->write_medium(cache, write->offset + first * cache->sector_bytes,
				   write->data + first * cache->sector_bytes,
				   sectors * cache->sector_bytes);
}

int bioq_cache_write(struct bioq_cache *cache, uint64_t offset, const void *data, uint64_t bytes,
		     bool fua)
{
	struct bioq_cached_write *write = fua ? nullptr : malloc(sizeof(*write) + bytes);

	if (!write) {
		supersede(cache, offset, data, bytes);
		return cache->write_medium(cache, offset, data, bytes);
	}
	*write = (struct bioq_cached_write){ .offset = offset, .bytes = bytes };
	memcpy(write->data, data, bytes);
	*(cache->oldest ? &cache->newest->newer : &cache->oldest) = write;
	cache->newest = write;
	cache->held_bytes += bytes;
	cache->held_count++;

	int code = leak(cache, write);

	while (cache->oldest &&
	       (cache->held_bytes > cache->capacity_bytes || cache->held_count > HELD_WRITES_MAX))
		destage_oldest(cache);
	return code;
}

int bioq_cache_flush(struct bioq_cache *cache)
{
	while (cache->oldest)
		destage_oldest(cache);

	int code = cache->error;

	cache->error = 0;
	return code;
}

void bioq_cache_cut(struct bioq_cache *cache)
{
	while (cache->oldest)
		drop_oldest(cache);
}
