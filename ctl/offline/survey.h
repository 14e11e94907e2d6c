/* survey.h - all that a report needs of a trace, in memory that does not grow with it. */
#pragma once

#include "ctl/offline/grid.h"
#include "ctl/offline/input.h"
#include "lib/stats/histogram.h"

constexpr int SURVEY_SLOWEST = 20;
constexpr int SURVEY_ROWS_PER_DECADE = 12; /* of latency, in the heat map */
constexpr int SURVEY_SMALL_KIB = 64;

enum survey_class {
	SURVEY_SMALL_READ,
	SURVEY_LARGE_READ,
	SURVEY_SMALL_WRITE,
	SURVEY_LARGE_WRITE,
	SURVEY_FLUSH,
	SURVEY_OTHER,
	SURVEY_CLASS_COUNT,
};

struct tally {
	uint64_t bytes; /* read and written */
	uint64_t failures;
	uint64_t queue_ns;
	struct bioq_histogram latency;
};

struct slow_request {
	struct bioq_record record;
	unsigned source;
	char behind[BIOQ_NAME_SIZE];
};

struct drive_survey {
	const struct trace_drive *drive;
	struct tally all;
	struct tally classes[SURVEY_CLASS_COUNT];
	struct tally sources[TRACE_SOURCES_MAX];

	/* Along x both have the time of completion, since the trace's origin. */
	struct grid heat;    /* how many, by the logarithm of their latency */
	struct grid offsets; /* the greatest latency in microseconds, by offset */

	unsigned slow_count;
	struct slow_request slowest[SURVEY_SLOWEST]; /* slowest first */
};

struct survey {
	struct trace trace;
	struct drive_survey *drives[TRACE_DRIVES_MAX]; /* with the most requests first */
};

/* `survey` is all zero but for trace.options. */
[[nodiscard]] int survey_run(struct survey *survey, struct bioq_error *error);
void survey_release(struct survey *survey);
