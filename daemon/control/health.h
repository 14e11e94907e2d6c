/* health.h - a drive's health flags.  Its thread takes readings, and the main thread judges them.
 */
#pragma once

#include "daemon/drive/mailbox.h"
#include "lib/stats/health.h"

struct daemon;
struct drive;

/* All zero to begin with. */
struct drive_health {
	/* The drive thread's latest reading, and the message that says there is one. */
	_Atomic uint64_t errors;
	_Atomic uint64_t positioning_ns;
	_Atomic uint64_t positioning_samples;
	atomic_bool posted;
	struct message message;

	/* The main thread's. */
	struct daemon *daemon;
	uint64_t disk; /* a hash of the identity of the disk that was judged */
	struct bioq_health verdict;
};

/* On the drive's thread.  A reading without samples says nothing about positioning. */
void health_post(struct drive *drive, const struct bioq_health_sample *reading);

/* On the main thread. */
const struct bioq_health *health_of(struct drive *drive);
