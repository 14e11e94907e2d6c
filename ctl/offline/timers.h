/* timers.h - a binary min-heap of timers, in an array that the caller provides. */
#pragma once

#include <assert.h>

#include "lib/base.h"

struct timer {
	uint64_t at_ns;
	uint32_t id;
};

struct timers {
	struct timer *heap;
	uint32_t count;
};

static inline uint64_t timers_next_ns(const struct timers *timers)
{
	return timers->count ? timers->heap[0].at_ns : BIOQ_NEVER;
}

static inline void timers_add(struct timers *timers, uint64_t at_ns, uint32_t id)
{
	uint32_t place = timers->count++;

	for (; place && timers->heap[(place - 1) / 2].at_ns > at_ns; place = (place - 1) / 2)
		timers->heap[place] = timers->heap[(place - 1) / 2];
	timers->heap[place] = (struct timer){ at_ns, id };
}

static inline struct timer timers_pop(struct timers *timers)
{
	assert(timers->count);

	struct timer *heap = timers->heap, first = heap[0], last = heap[--timers->count];
	uint32_t place = 0;

	for (uint32_t child = 1; child < timers->count; place = child, child = 2 * place + 1) {
		child += child + 1 < timers->count && heap[child + 1].at_ns < heap[child].at_ns;
		if (heap[child].at_ns >= last.at_ns)
			break;
		heap[place] = heap[child];
	}
	heap[place] = last;
	return first;
}
