/* blkevent.h - a line of blkparse's standard output.
 *
 *     8,0    1        4     0.106674876   178  Q  WS 4000008 + 8 [dd]
 *   device  CPU  sequence       seconds   pid  |   |  sector + count  process, or a C's error
 *                                         action   operation and flags
 */
#pragma once

#include "lib/settings/settings.h"
#include "lib/stats/record.h"

struct blk_event {
	char action; /* Q: queued, D: sent to the drive, C: completed; 0: any other line */
	uint32_t major, minor;
	uint64_t time_ns;
	enum bioq_op op;
	bool preflush;
	bool fua;
	uint64_t offset;
	uint64_t bytes; /* 0 only with preflush */
	int error;	/* 0 or a negative errno */
	char process[BIOQ_NAME_SIZE];
};

/* Returns 0 or -EINVAL.  Messages, the summary and SCSI commands are accepted, with action 0. */
[[nodiscard]] int blk_event_parse(struct blk_event *event, const char *line,
				  struct bioq_error *error);
