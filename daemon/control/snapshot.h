/* snapshot.h - a drive and its exports at one instant, copied out for the main thread. */
#pragma once

#include "daemon/daemon.h"
#include "lib/stats/counters.h"
#include "lib/stats/slowest.h"

enum snapshot_part {
	SNAPSHOT_STREAMS = 1 << 0,
	SNAPSHOT_SLOWEST = 1 << 1,
	SNAPSHOT_COUNTERS = 1 << 2,
};

struct export_sample {
	const struct export *export;
	uint64_t since_ns; /* when it was made */
	struct bioq_load load;
	unsigned stream_count;
	unsigned slow_count;
	struct bioq_stream_report streams[BIOQ_STREAMS_MAX];
	struct bioq_record slow[BIOQ_SLOWEST_MAX];
	struct bioq_counters counters;
};

struct snapshot {
	struct drive *drive;
	unsigned parts;

	/* If its thread did not answer, all that follows is zero, but for the list of exports. */
	bool answered;
	uint64_t now_ns;
	bool flush_failed;
	struct bioq_sched_report report;
	size_t export_count;
	struct export_sample exports[];
};

/* nullptr without memory; else free() it within this turn of the loop. */
struct snapshot *snapshot_take(const struct daemon *daemon, struct drive *drive, unsigned parts);

/* "online", "absent", "gone", or "stuck" if its thread did not answer. */
const char *snapshot_state(const struct snapshot *snapshot);

/* How many NBD connections an export has. */
unsigned export_connections(const struct export *export);

/* nullptr once it has been removed. */
struct export *export_by_id(const struct daemon *daemon, uint32_t id);

/* The name of the export that a request waited behind, or "". */
const char *name_of_blocker(const struct daemon *daemon, const struct bioq_record *record);

/* What to add to a time of monotonic_ns() so that it counts from 1970. */
uint64_t wall_clock_offset_ns(void);
