/* trace.h - a line of a trace, written and read.  docs/control-protocol.md lists its members.
 *
 * People keep traces, so a later version may add members but must read every earlier line.
 * json-c reads the lines.  The daemon writes one for every request, so writing allocates nothing.
 */
#pragma once

#include "lib/settings/settings.h"
#include "lib/stats/record.h"

constexpr int BIOQ_TRACE_VERSION = 1;
constexpr int BIOQ_TRACE_LINE_MAX = 2048; /* as written, with every name as long as can be */

struct bioq_trace_line {
	char drive[BIOQ_NAME_SIZE];
	char export[BIOQ_NAME_SIZE];
	char behind[BIOQ_NAME_SIZE]; /* the export of timing.behind_id, or empty */

	/* Unless 0, the line is not a request but the number of requests dropped from the trace. */
	uint64_t dropped;

	/* Times count from 1970, to the microsecond.  FUA is the only flag that is kept. */
	struct bioq_record record;
};

/* Writes the line and its newline, without a NUL, and returns the length.  The parts of the time
 * still add up exactly after rounding. */
size_t bioq_trace_write(char text[BIOQ_TRACE_LINE_MAX], const struct bioq_trace_line *line);

/* Reads one JSON object, in any order and spacing, ignoring members that it does not know.
 * In the result the causes add up to the queue time.  Returns 0, -EINVAL or -ENOMEM. */
[[nodiscard]] int bioq_trace_read(struct bioq_trace_line *line, const char *text, size_t length,
				  struct bioq_error *error);
