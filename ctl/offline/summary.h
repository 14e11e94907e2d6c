/* summary.h - the statistics of a trace that a report shows, gathered in fixed memory. */
#pragma once

#include "ctl/offline/grid.h"
#include "ctl/offline/input.h"
#include "lib/stats/histogram.h"

constexpr int SUMMARY_SLOWEST = 20;
constexpr int SUMMARY_ROWS_PER_DECADE = 12; /* of latency, in the heat map */
constexpr int SUMMARY_SMALL_KIB = 64;

enum summary_class {
	SUMMARY_SMALL_READ,
	SUMMARY_LARGE_READ,
	SUMMARY_SMALL_WRITE,
	SUMMARY_LARGE_WRITE,
	SUMMARY_FLUSH,
	SUMMARY_OTHER,
	SUMMARY_CLASS_COUNT,
};

struct counters {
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

struct drive_summary {
	const struct trace_drive *drive;
	struct counters all;
	struct counters classes[SUMMARY_CLASS_COUNT];
	struct counters sources[TRACE_SOURCES_MAX];

	/* In both, x is the time of completion, since the trace's origin. */
	struct grid heat;    /* requests, by the logarithm of their latency */
	struct grid offsets; /* the greatest latency in microseconds, by offset */

	unsigned slow_count;
	struct slow_request slowest[SUMMARY_SLOWEST]; /* slowest first */
};

struct summary {
	struct trace trace;
	struct drive_summary *drives[TRACE_DRIVES_MAX]; /* with the most requests first */
};

/* `summary` is all zero but for trace.options. */
[[nodiscard]] int summary_run(struct summary *summary, struct bioq_error *error);
void summary_release(struct summary *summary);
