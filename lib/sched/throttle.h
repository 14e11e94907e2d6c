/* throttle.h - decides whether writes are paced, from what light requests really wait for.
 *
 * Once the cache has made light requests late, writes go a little slower than they were measured
 * to when free.  Each further stall slows them more, down to a floor.  If that does not help, as on
 * a drive that empties its cache only when it is full, they run free again for a while.
 */
#pragma once

#include "lib/base.h"

/* Zeroed, it does not pace. */
struct bioq_throttle {
	unsigned harm;
	double slowdown;
	uint64_t began_ns;
	unsigned paced_left, paused_left, pause_length; /* in light requests */
};

/* `delayed_ns` is the request's latency if it met a stall, and otherwise 0.  Pacing starts only
 * once the writes have been `measured`. */
void bioq_throttle_saw_light(struct bioq_throttle *throttle, uint64_t delayed_ns, bool measured,
			     uint64_t latency_target_ns, uint64_t now_ns);

/* At least 1 while writes are paced, and otherwise 0. */
double bioq_throttle_slowdown(const struct bioq_throttle *throttle, uint64_t now_ns);
