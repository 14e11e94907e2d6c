/* random.h - a small seeded generator (SplitMix64).  The state is any 64-bit seed. */
#pragma once

#include <stdint.h>

static inline uint64_t bioq_random(uint64_t *state)
{
	uint64_t mixed = *state += 0x9e3779b97f4a7c15;

	mixed = (mixed ^ (mixed >> 30)) * 0xbf58476d1ce4e5b9;
	mixed = (mixed ^ (mixed >> 27)) * 0x94d049bb133111eb;
	return mixed ^ (mixed >> 31);
}

/* From 0 to limit - 1. */
static inline uint64_t bioq_random_below(uint64_t *state, uint64_t limit)
{
	return bioq_random(state) % limit;
}

/* At least 0, and less than 1. */
static inline double bioq_random_fraction(uint64_t *state)
{
	return (double)(bioq_random(state) >> 11) * 0x1p-53;
}
