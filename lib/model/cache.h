/* cache.h - the data in a drive's volatile write cache, for testing what a power cut leaves.
 *
 * It is as unkind as a drive may be.  Until a flush, any part of any write may be on the medium or
 * not, whatever the order in which they came: only single sectors are written whole.  So the
 * medium always holds what a cut would leave, and a cut is no more than dropping the cache.
 */
#pragma once

#include "lib/base.h"

struct bioq_cache {
	/* Set by the user, who zeroes the rest. */
	int (*write_medium)(struct bioq_cache *cache, uint64_t offset, const void *data,
			    uint64_t bytes);
	uint64_t capacity_bytes;
	uint64_t sector_bytes;
	uint64_t random; /* the seed */

	struct bioq_cached_write *oldest;
	struct bioq_cached_write *newest;
	uint64_t held_bytes;
	unsigned held_count;
	int error; /* of a write that failed after it was acknowledged */
};

/* These two return 0, or the medium's negative errno. */
int bioq_cache_write(struct bioq_cache *cache, uint64_t offset, const void *data, uint64_t bytes,
		     bool fua);
int bioq_cache_flush(struct bioq_cache *cache);

/* Brings `data`, just read from the medium, up to date. */
void bioq_cache_read(const struct bioq_cache *cache, uint64_t offset, void *data, uint64_t bytes);

/* The user has zeroed this range on the medium. */
void bioq_cache_zeroed(struct bioq_cache *cache, uint64_t offset, uint64_t bytes);

/* Loses what is held, and frees it. */
void bioq_cache_cut(struct bioq_cache *cache);
