/* stats.h - what a drive's thread records about finished requests. */
#pragma once

#include "daemon/event/loop.h"
#include "daemon/stats/trace_ring.h"
#include "lib/sched/sched.h"
#include "lib/stats/counters.h"
#include "lib/stats/health.h"
#include "lib/stats/slowest.h"

/* Carries a drive's latest health sample to the main thread, without allocating. */
struct health_channel {
	_Atomic uint64_t errors;
	_Atomic uint64_t positioning_ns;
	_Atomic uint64_t positioning_samples;
	atomic_bool posted;

	/* Set by the main thread: posted to `mailbox` when there is a new sample. */
	struct message message;
	struct mailbox *mailbox;
};

/* On the main thread, when the message has arrived. */
struct bioq_health_sample health_channel_read(struct health_channel *channel);

struct drive_stats {
	const char *name;
	const struct loop *loop;
	const struct bioq_sched *sched;
	struct health_channel *health;
	uint64_t latency_target_ns;
	uint64_t errors;
	uint64_t next_health_sample_ns;
	uint64_t next_full_warning_ns;
};

/* All zero is empty. */
struct export_stats {
	LIST_HEAD(, trace_ring) rings; /* each holds a reference */
	struct bioq_slowest slowest;
	struct bioq_counters counters;
};

/* Once for each request of a client, however many pieces it was split into. */
void stats_record(struct drive_stats *drive, struct export_stats *export,
		  const struct bioq_record *record);
