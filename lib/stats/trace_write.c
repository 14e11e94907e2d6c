#include <string.h>

#include "lib/escape.h"
#include "lib/stats/trace.h"

/* Each put function returns the end of what it wrote. */
static inline char *put(char *at, const char *text)
{
	return mempcpy(at, text, strlen(text));
}

static char *put_number(char *at, uint64_t number)
{
	char digits[40] = {};
	char *const end = digits + 20;
	char *first = end;

	do {
		unsigned pair = number % 100;

		*--first = (char)('0' + pair % 10);
		*--first = (char)('0' + pair / 10);
		number /= 100;
	} while (number);
	first += *first == '0';

	/* A copy of fixed length is quicker, and a line has room to spare. */
	memcpy(at, first, 20);
	return at + (end - first);
}

static char *put_string(char *at, const char *text)
{
	*at++ = '"';
	at = bioq_escape(at, BIOQ_NAME_SIZE * BIOQ_ESCAPE_GROWTH, text, BIOQ_SYNTAX_QUOTED);
	*at++ = '"';
	return at;
}

/* Rounds the timestamps and not the durations, so that the durations still add up. */
static uint64_t us_between(uint64_t from_ns, uint64_t to_ns)
{
	return to_ns / NS_PER_US - from_ns / NS_PER_US;
}

static char *put_causes(char *at, const struct bioq_timing *timing)
{
	uint64_t from_ns = timing->arrived_ns;

	at = put(at, ",\"wait_us\":{");
	for (enum bioq_cause cause = 0; cause < BIOQ_CAUSE_COUNT; cause++) {
		if (!timing->wait_ns[cause])
			continue;
		uint64_t us = us_between(from_ns, from_ns + timing->wait_ns[cause]);

		from_ns += timing->wait_ns[cause];
		if (!us)
			continue;
		if (at[-1] != '{')
			*at++ = ',';
		at = put_string(at, bioq_cause_name(cause));
		at = put_number(put(at, ":"), us);
	}
	return put(at, "}");
}

static char *put_request(char *at, const struct bioq_trace_line *line)
{
	const struct bioq_record *record = &line->record;
	const struct bioq_timing *timing = &record->timing;
	uint64_t queue_us = us_between(timing->arrived_ns, timing->dispatched_ns);
	uint64_t drive_us = us_between(timing->dispatched_ns, timing->completed_ns);

	at = put_string(put(at, ",\"op\":"), bioq_op_name(record->op));
	at = put_number(put(at, ",\"offset\":"), record->offset);
	at = put_number(put(at, ",\"bytes\":"), record->bytes);
	at = put_number(put(at, ",\"time_us\":"), timing->arrived_ns / NS_PER_US);
	at = put_number(put(at, ",\"queue_us\":"), queue_us);
	at = put_number(put(at, ",\"drive_us\":"), drive_us);
	at = put_number(put(at, ",\"total_us\":"), queue_us + drive_us);
	at = put_number(put(at, ",\"error\":"), (unsigned)-record->error);
	at = put_number(put(at, ",\"overtaken\":"), timing->overtaken);
	at = timing->in_stream ? put(at, ",\"stream\":true") : put(at, ",\"stream\":false");
	at = put_causes(at, timing);
	if (line->behind[0])
		at = put_string(put(at, ",\"behind\":"), line->behind);
	if (timing->behind_stream)
		at = put(at, ",\"behind_stream\":true");
	if (record->flags & BIOQ_REQ_FUA)
		at = put(at, ",\"fua\":true");
	return at;
}

size_t bioq_trace_write(char text[BIOQ_TRACE_LINE_MAX], const struct bioq_trace_line *line)
{
	char *at = put_number(put(text, "{\"v\":"), BIOQ_TRACE_VERSION);

	at = put_string(put(at, ",\"drive\":"), line->drive);
	at = put_string(put(at, ",\"export\":"), line->export);
	if (line->dropped)
		at = put_number(put(at, ",\"dropped\":"), line->dropped);
	else
		at = put_request(at, line);
	return put(at, "}\n") - text;
}
