/* meter.h - works out what each command cost in drive time, and learns from it.
 *
 * A read costs the time that the drive was busy since the one before completed.  A write costs an
 * estimate (see writeback.h), and whatever it takes beyond the estimates.  When a read or a flush
 * takes far longer than it should after cached writes, that is a stall: the time is the cache's,
 * and the writers have paid for it.
 */
#pragma once

#include "lib/sched/command.h"
#include "lib/sched/params.h"
#include "lib/sched/throttle.h"
#include "lib/sched/window.h"
#include "lib/sched/writeback.h"

struct bioq_meter {
	struct bioq_inflight inflight;
	struct bioq_params params;
	struct bioq_writeback writeback;
	struct bioq_throttle throttle;
	struct bioq_window window;

	uint64_t busy_ns[BIOQ_COMMAND_KIND_COUNT]; /* since such a command last completed */
	uint64_t completed_ns;
	uint64_t cache_empty_ns;	     /* by then it is, for all we know */
	const struct bioq_flow *last_writer; /* unless a read has gone since; only compared */
	uint64_t streak_end, streak_bytes;   /* of the stream that has been read undisturbed */
	bool seek_unseen; /* though the head had to come there from another stream */
};

struct bioq_cost {
	uint64_t own_ns, stalled_ns;
};

void bioq_meter_init(struct bioq_meter *meter);
void bioq_meter_advance(struct bioq_meter *meter, uint64_t ns);

/* How long the drive will take over so much of a request. */
uint64_t bioq_meter_estimate_ns(const struct bioq_meter *meter, const struct bioq_req *req,
				uint64_t bytes);

/* Returns what is charged in advance. */
uint64_t bioq_meter_sent(struct bioq_meter *meter, struct bioq_command *command, uint64_t now_ns);

/* `depth` is the most commands that the drive is given. */
struct bioq_cost bioq_meter_completed(struct bioq_meter *meter, struct bioq_command *command,
				      bool failed, unsigned depth, uint64_t now_ns);
