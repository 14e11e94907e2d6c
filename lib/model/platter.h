/* platter.h - the geometry of a disk: where a byte is, and how long the head takes to get there.
 *
 * The data lies along one spiral.  A place on it is the time, in nanoseconds, that reading from
 * the first byte up to there would take.  So the difference of two places is a transfer time, a
 * place modulo one turn is an angle, and a place over the whole length is a radius.
 */
#pragma once

#include <math.h>

#include "lib/model/model.h"

struct platter {
	uint64_t first_offset;
	uint64_t turn_ns;
	double outer_bytes_per_ns;
	double slowing; /* how much the square of the rate falls with each byte */
	double seek_min_ns;
	double seek_scale;
};

/* Tracks hold bytes in proportion to their radius, so the rate's square falls evenly. */
static inline uint64_t platter_place(const struct platter *platter, uint64_t offset)
{
	double outer = platter->outer_bytes_per_ns;
	double bytes = (double)(offset - platter->first_offset);
	double rate = sqrt(MAX(outer * outer - platter->slowing * bytes, 0.0));

	return (uint64_t)(2 * bytes / (outer + rate));
}

/* The surfaces under one actuator, which hold `bytes` from first_offset on. */
static inline void platter_init(struct platter *platter, const struct bioq_model_spec *spec,
				uint64_t first_offset, uint64_t bytes)
{
	double outer = (double)spec->outer_bytes_per_s / NS_PER_S;
	double inner = (double)spec->inner_bytes_per_s / NS_PER_S;

	platter->first_offset = first_offset;
	platter->turn_ns = 60 * NS_PER_S / spec->rpm;
	platter->outer_bytes_per_ns = outer;
	platter->slowing = (outer * outer - inner * inner) / (double)bytes;
	platter->seek_min_ns = (double)spec->seek_min_ns;
	platter->seek_scale = (double)(spec->seek_max_ns - spec->seek_min_ns) /
			      sqrt((double)platter_place(platter, first_offset + bytes) + 1);
}

/* The arm speeds up for half of the way and brakes for the rest: hence the square root. */
static inline uint64_t platter_seek_ns(const struct platter *platter, uint64_t from, uint64_t to)
{
	uint64_t distance = from < to ? to - from : from - to;

	if (distance < platter->turn_ns)
		return 0;
	return (uint64_t)(platter->seek_min_ns + platter->seek_scale * sqrt((double)distance));
}

/* How long after now_ns `place` next passes under the head. */
static inline uint64_t platter_wait_ns(const struct platter *platter, uint64_t place,
				       uint64_t now_ns)
{
	uint64_t turn_ns = platter->turn_ns;

	return (place + turn_ns - now_ns % turn_ns) % turn_ns;
}

static inline uint64_t platter_access_ns(const struct platter *platter, uint64_t from, uint64_t to,
					 uint64_t now_ns)
{
	uint64_t seek_ns = platter_seek_ns(platter, from, to);

	return seek_ns + platter_wait_ns(platter, to, now_ns + seek_ns);
}
