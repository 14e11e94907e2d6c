/* dispatch.h - decides which request goes next to one set of heads.
 *
 * A light flow's requests go first, through the express queue, and nothing else is sent until they
 * are answered.  The other flows divide the drive's time by their shares.  A sequential flow takes
 * a slice of it alone; the rest share the drive's queue, since slices would waste its sorting.
 *
 * A synchronous reader has nothing queued between one answer and its next request.  Leaving in
 * that gap costs two seeks, some 24 ms, against a pause of perhaps 0.2 ms.  So a flow that tends
 * to come back promptly is anticipated: the drive waits for it, for half a seek at most.
 */
#pragma once

#include "lib/sched/budget.h"
#include "lib/sched/group.h"

struct bioq_dispatcher {
	const struct bioq_drive_settings *settings;
	unsigned depth; /* the most commands in flight */
	bool steering;	/* false: it only fills the drive's queue */
	uint64_t now_ns, wake_ns;
	uint64_t busy_ns;

	struct bioq_req_list express;
	uint64_t protected_until_ns[BIOQ_CLASS_COUNT]; /* each class has had a light user */
	uint64_t outranked_until_ns[BIOQ_CLASS_COUNT]; /* ... or a higher class above it */
	uint64_t stalled_ns; /* when other flows' writes last stalled the drive */

	struct bioq_share classes[BIOQ_CLASS_COUNT];
	TAILQ_HEAD(, bioq_flow) waiting_flows; /* longest wait first */
	unsigned waiting_count;

	struct bioq_flow *active; /* whose slice it is */
	uint64_t slice_used_ns;
	bool head_at_active, active_writes;

	struct bioq_flow *anticipated;
	uint64_t anticipated_until_ns;
	bool anticipating_light;

	struct bioq_meter meter;
	struct bioq_drive_clocks clocks;
};

/* For a zeroed dispatcher, whose meter the caller initializes. */
void bioq_dispatcher_init(struct bioq_dispatcher *dispatcher,
			  const struct bioq_drive_settings *settings);
void bioq_dispatcher_forget(struct bioq_group *group);

/* Time passes.  All other calls happen at the time last given. */
void bioq_dispatcher_advance(struct bioq_dispatcher *dispatcher, uint64_t now_ns);

static inline struct bioq_moment bioq_dispatcher_moment(const struct bioq_dispatcher *dispatcher)
{
	return (struct bioq_moment){ dispatcher->now_ns, dispatcher->meter.params.positioning_ns };
}

/* Queues a request that has a flow; or, for one that was taken before, puts it back in front. */
void bioq_dispatcher_enqueue(struct bioq_req *req);
void bioq_dispatcher_put_back(struct bioq_req *req);

/* Takes a request off its list, to be served or not.  Refresh its flow afterwards. */
void bioq_dispatcher_take(struct bioq_req *req, bool serving);
void bioq_dispatcher_refresh(struct bioq_flow *flow);

/* The request to send now, or nullptr until something happens or wake_ns comes. */
struct bioq_req *bioq_dispatcher_select(struct bioq_dispatcher *dispatcher);

/* The most that a command which starts with the rest of `req` may carry. */
uint64_t bioq_dispatcher_piece_bytes(const struct bioq_req *req);

void bioq_dispatcher_sent(struct bioq_command *command);
void bioq_dispatcher_completed(struct bioq_command *command, bool failed);

/* After the request has left its flow. */
void bioq_dispatcher_answered(const struct bioq_req *req);
