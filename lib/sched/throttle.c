#include "lib/sched/throttle.h"

#include "lib/sched/constants.h"

/* A stall adds to the harm by whether the request took half the target, all of it, or more.  Any
 * other request takes 1 away. */
static constexpr unsigned HARM_OF_STALL[] = { 3, 8, 16 };
static constexpr unsigned HARM_TO_START = 12;
static constexpr unsigned HARM_TO_PAUSE = 80;
static constexpr unsigned PAUSE_REQUESTS_MIN = 32;

/* These balance when one request in a hundred meets a stall. */
static constexpr double SLOWDOWN_PER_STALL = 0.02;
static constexpr double RELIEF_PER_REQUEST = 0.0002;

double bioq_throttle_slowdown(const struct bioq_throttle *throttle, uint64_t now_ns)
{
	return throttle->paced_left && now_ns - throttle->began_ns < PACED_NS_MAX
		       ? throttle->slowdown
		       : 0;
}

void bioq_throttle_saw_light(struct bioq_throttle *throttle, uint64_t delayed_ns, bool measured,
			     uint64_t latency_target_ns, uint64_t now_ns)
{
	bool paced = bioq_throttle_slowdown(throttle, now_ns) > 0;
	double step = SLOWDOWN_PER_STALL + (double)MIN(delayed_ns, NS_PER_S) / (8 * NS_PER_S);

	if (throttle->paused_left || (paced && now_ns - delayed_ns < throttle->began_ns)) {
		throttle->paused_left -= throttle->paused_left > 0;
		return;
	}
	if (paced && delayed_ns <= latency_target_ns / 2)
		delayed_ns = 0;
	if (delayed_ns)
		throttle->harm =
			MIN(throttle->harm + HARM_OF_STALL[(delayed_ns > latency_target_ns / 2) +
							   (delayed_ns > latency_target_ns)],
			    HARM_TO_PAUSE);
	else
		throttle->harm -= throttle->harm > 0;
	if (paced && throttle->harm < HARM_TO_PAUSE) {
		throttle->slowdown =
			CLAMP(throttle->slowdown + (delayed_ns ? step : -RELIEF_PER_REQUEST), 1.0,
			      SLOWDOWN_MAX);
		if (--throttle->paced_left == 0)
			throttle->pause_length = 0;
	} else if (paced) {
		unsigned length =
			CLAMP(4 * throttle->pause_length, PAUSE_REQUESTS_MIN, PACED_REQUESTS_MAX);

		*throttle = (struct bioq_throttle){ .paused_left = length, .pause_length = length };
	} else if (throttle->harm >= HARM_TO_START && measured) {
		*throttle = (struct bioq_throttle){ .slowdown = 1,
						    .began_ns = now_ns,
						    .paced_left = PACED_REQUESTS_MAX,
						    .pause_length = throttle->pause_length };
	}
}
