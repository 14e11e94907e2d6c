/* plan.h - works out from recorded requests what made their senders send them.
 *
 * A scrub sends its next read when an earlier one is answered, so on a slower or faster drive it
 * keeps its depth and not its timetable.  People keep their timetable.  The plan therefore puts
 * each request in a lane, where requests go in order, and gives it up to three conditions:
 *
 *   depth      no more of the lane is outstanding than was in the recording
 *   pause_ns   then its sender thinks for as long as it did in the recording
 *   clock_ns   it is not earlier than in the recording
 *
 * A stream is a lane with the first two.  A sender's scattered requests are a lane with the last,
 * and those that came right after an answer have all three.  docs/replay.md has the reasons.
 */
#pragma once

#include "ctl/offline/input.h"
#include "ctl/offline/timers.h"

/* Requests planned and played at once: at most a minute or so of a busy disk. */
constexpr int PLAN_STEPS_MAX = 3 << 15;
constexpr int PLAN_RUN_SLOT_BITS = 16;

constexpr uint32_t PLAN_NONE = UINT32_MAX;

enum plan_kind {
	PLAN_SCATTERED_READ,
	PLAN_SCATTERED_WRITE,
	PLAN_FLUSH,
	PLAN_OTHER,
	PLAN_STREAM_READ,
	PLAN_STREAM_WRITE,
	PLAN_KIND_COUNT,
};

struct recorded {
	uint64_t arrived_ns;
	uint64_t completed_ns;
	uint64_t offset;
	uint64_t bytes;
	uint8_t op;
	uint8_t flags;
	uint8_t source;
	uint8_t tenant;
};

struct plan_step {
	uint64_t clock_ns; /* since the first arrival; 0 in a stream, but for its start */
	uint64_t pause_ns;
	uint32_t depth; /* PLAN_NONE: any */
	uint32_t next;	/* in its lane */
	enum plan_kind kind;
};

struct plan_lane {
	uint32_t first, last;
	uint64_t began_ns, ended_ns; /* in the recording */
};

/* Requests at nearby offsets, which may turn out to be a stream. */
struct plan_run {
	uint64_t start, end; /* offsets */
	uint64_t bytes;
	uint64_t ended_ns;
	uint32_t count;
	uint32_t forward_count; /* of requests that lay beyond all the earlier ones */
	uint32_t last;
	uint32_t lane;
};

struct plan {
	const struct recorded *requests;
	struct plan_step steps[PLAN_STEPS_MAX]; /* one for each request */
	struct plan_lane lanes[PLAN_STEPS_MAX]; /* in the order of their first requests */
	uint32_t step_count, lane_count;

	/* Working space. */
	struct plan_run runs[PLAN_STEPS_MAX];
	uint32_t run_of[PLAN_STEPS_MAX];
	uint32_t run_slots[1 << PLAN_RUN_SLOT_BITS];
	struct timer heap[PLAN_STEPS_MAX];
};

/* `requests` are in the order of their arrival, and stay in use with the plan. */
void plan_make(struct plan *plan, const struct recorded *requests, uint32_t count);

static inline bool plan_is_stream(enum plan_kind kind)
{
	return kind >= PLAN_STREAM_READ;
}
