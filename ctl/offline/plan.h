/* plan.h - infers what each recorded request was waiting for before it was issued.
 *
 * A scrub is closed-loop: it issues a read when an earlier one completes, so on a slower or faster
 * drive it keeps its queue depth and not its timing.  Interactive load is open-loop and keeps its
 * timing.  So each request joins a sequence, which is issued in order, with up to three conditions:
 *
 *   depth          no more of the sequence is in flight than was in the recording
 *   think_time_ns  then the client pauses for as long as it did in the recording
 *   earliest_ns    the request is not issued earlier than in the recording
 *
 * A stream has the first two.  A client's scattered requests have the last, and those that came
 * right after a completion have all three.  docs/replay.md has the reasons.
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
	uint64_t earliest_ns; /* since the first arrival; 0 in a stream, but for its start */
	uint64_t think_time_ns;
	uint32_t depth; /* PLAN_NONE: any */
	uint32_t next;	/* in its sequence */
	enum plan_kind kind;
};

struct plan_sequence {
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
	uint32_t sequence;
};

struct plan {
	const struct recorded *requests;
	struct plan_step steps[PLAN_STEPS_MAX];		/* one for each request */
	struct plan_sequence sequences[PLAN_STEPS_MAX]; /* in the order of their first requests */
	uint32_t step_count, sequence_count;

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
