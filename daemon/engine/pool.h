/* pool.h - a drive's buffers: slabs of 1 MiB, each cut into buffers of one size while in use. */
#pragma once

#include "lib/base.h"

/* Slabs are kept apart by use, so that queued payloads can never pin what dispatch needs. */
enum pool_use {
	POOL_QUEUED,   /* taken before its request is queued */
	POOL_DISPATCH, /* taken as its request goes to the drive */
	POOL_USE_COUNT,
};

struct pool;

/* nullptr without memory. */
[[nodiscard]] struct pool *pool_new(uint64_t limit_bytes);
void pool_free(struct pool *pool);

/* The size of the buffer that holds `bytes`, which are 1 MiB at most. */
uint32_t pool_buffer_bytes(uint64_t bytes);

/* How much could still be taken for this use. */
uint64_t pool_available_bytes(const struct pool *pool, enum pool_use use);

/* A page-aligned buffer with stale contents, or nullptr. */
[[nodiscard]] void *pool_take(struct pool *pool, enum pool_use use, uint32_t buffer_bytes);
void pool_give(struct pool *pool, void *buffer);
