#include "ctl/offline/blkevent.h"

#include <fnmatch.h>
#include <inttypes.h>
#include <stdckdint.h>
#include <stdio.h>
#include <stdlib.h>

static constexpr uint64_t SECTOR_BYTES = 512;

/* NOLINTBEGIN(bugprone-unchecked-string-to-number-conversion): the field widths prevent overflow */

/* Reads the columns up to the process id.  Returns their length, or 0. */
static int parse_header(const char *line, struct blk_event *event)
{
	uint64_t seconds;
	char fraction[11];
	int length = 0;

	sscanf(line, "%9" SCNu32 " ,%9" SCNu32 " %*u %*d %10" SCNu64 ".%10[0-9] %*u%n",
	       &event->major, &event->minor, &seconds, fraction, &length);
	if (!length || seconds > UINT32_MAX || strlen(fraction) != 9)
		return 0;
	event->time_ns = seconds * NS_PER_S + strtoull(fraction, nullptr, 10);
	return length;
}

/* "SECTOR + COUNT", which flushes and SCSI commands lack. */
static bool parse_range(const char *text, struct blk_event *event)
{
	uint64_t sector, count;
	int64_t offset;
	char plus;
	int fields = sscanf(text, "%19" SCNu64 " %c %11" SCNu64, &sector, &plus, &count);

	if (fields < 2 || plus != '+')
		return true;
	if (fields < 3 || count > UINT32_MAX || ckd_mul(&offset, sector, SECTOR_BYTES))
		return false;
	event->offset = offset;
	event->bytes = count * SECTOR_BYTES;
	return true;
}

/* NOLINTEND(bugprone-unchecked-string-to-number-conversion) */

/* In the RWBS field, an F before the operation is a preflush, and one after it is FUA.  N stands
 * for any other operation: with a range, that is writing zeroes. */
static bool parse_rwbs(const char *rwbs, struct blk_event *event)
{
	if (rwbs[0] < 'A' || rwbs[0] > 'Z')
		return false;
	event->preflush = rwbs[0] == 'F';
	event->fua = strchr(rwbs + 1, 'F');

	char op = rwbs[event->preflush];

	event->op = op == 'R'	? BIOQ_OP_READ
		    : op == 'W' ? BIOQ_OP_WRITE
		    : op == 'D' ? BIOQ_OP_TRIM
				: BIOQ_OP_ZERO;
	return true;
}

/* The brackets hold the error of a C event, and the process of any other. */
static bool parse_brackets(const char *text, struct blk_event *event)
{
	const char *inside = strchr(text, '['), *end = strrchr(text, ']');
	char *number_end;

	if (!inside || !end || end < inside)
		return false;
	inside++;
	if (event->action != 'C') {
		memcpy(event->process, inside, MIN(end - inside, BIOQ_NAME_SIZE - 1));
		return true;
	}
	/* The kernel records a negative errno in 16 bits without a sign. */
	event->error = -abs((int16_t)strtol(inside, &number_end, 10));
	return number_end > inside;
}

/* What blkparse and blktrace print before and after the events. */
static bool is_summary(const char *line)
{
	static const char *const patterns[] = {
		"CPU*:*",
		"Total*:*",
		"Read*:*",
		"PC Read*:*",
		"IO unplugs:*",
		"* wait:*",
		"Throughput *:*",
		"Events *:*",
		"Skips:*",
		"Input file * added",
		"=== * ===",
		"* ([0-9]*)",
		"Trace started at *",
	};

	for (size_t i = 0; i < ARRAY_SIZE(patterns); i++)
		if (fnmatch(patterns[i], line + strspn(line, " \t"), 0) == 0)
			return true;
	return false;
}

int blk_event_parse(struct blk_event *event, const char *line, struct bioq_error *error)
{
	char action[4] = "", rwbs[16] = "";
	int length = 0;

	*event = (struct blk_event){};

	const char *rest = line + parse_header(line, event);

	if (rest == line && is_summary(line))
		return 0;
	if (rest == line)
		return bioq_fail(
			error, -EINVAL,
			"not a line of `bioqctl --json trace`, nor of blkparse in its standard format");
	if (sscanf(rest, "%3s %15s%n", action, rwbs, &length) < 1 || strlen(action) > 2)
		return bioq_fail(error, -EINVAL, "blkparse's action should follow the process id");
	if (action[1] || !strchr("QDC", *action))
		return 0;
	event->action = *action;
	rest += length;
	if (!parse_rwbs(rwbs, event) || !parse_range(rest, event) || !parse_brackets(rest, event))
		return bioq_fail(error, -EINVAL, "the event should end like `%c R 2048 + 8 [%s]`",
				 *action, *action == 'C' ? "0" : "process");
	if (!event->bytes && !event->preflush)
		event->action = 0;
	return 0;
}
