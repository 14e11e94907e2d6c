#include "ctl/offline/blkevent.h"

#include <fnmatch.h>

#define SECTOR_BYTES 512
#define SECTORS_MAX (INT64_MAX / SECTOR_BYTES)

/* Each take function moves `*at` past spaces and then, if it is there, past what it names. */
static void take_spaces(const char **at)
{
	while (**at == ' ' || **at == '\t')
		++*at;
}

static bool take_sign(const char **at, char sign)
{
	take_spaces(at);
	if (**at != sign)
		return false;
	++*at;
	return true;
}

static bool take_number(const char **at, uint64_t max, uint64_t *number)
{
	take_spaces(at);

	const char *first = *at;

	for (*number = 0; **at >= '0' && **at <= '9' && *at - first < 19; ++*at)
		*number = *number * 10 + (**at - '0');
	return *at > first && *number <= max;
}

static size_t take_word(const char **at, const char **word)
{
	take_spaces(at);
	*word = *at;
	while (**at > ' ')
		++*at;
	return *at - *word;
}

static bool take_time(const char **at, uint64_t *time_ns)
{
	uint64_t seconds, ns;

	if (!take_number(at, UINT32_MAX, &seconds) || **at != '.')
		return false;

	const char *fraction = ++*at;

	if (!take_number(at, NS_PER_S - 1, &ns) || *at - fraction != 9)
		return false;
	*time_ns = seconds * NS_PER_S + ns;
	return true;
}

static bool take_heading(const char **at, struct blk_event *event)
{
	uint64_t major, minor, unused;

	if (!take_number(at, UINT32_MAX, &major) || !take_sign(at, ',') ||
	    !take_number(at, UINT32_MAX, &minor))
		return false;
	event->major = major;
	event->minor = minor;
	if (!take_number(at, UINT32_MAX, &unused))
		return false;
	take_sign(at, '-'); /* the sequence number is printed as signed */
	return take_number(at, UINT32_MAX, &unused) && take_time(at, &event->time_ns) &&
	       take_number(at, UINT32_MAX, &unused);
}

/* An F before the operation asks for a flush first, and one after it for FUA.  N stands for any
 * other operation: with a range, that is writing zeroes. */
static bool take_operation(const char **at, struct blk_event *event)
{
	const char *word;
	size_t length = take_word(at, &word);

	if (!length)
		return false;
	event->flush_first = word[0] == 'F';
	event->fua = memchr(word + 1, 'F', length - 1);
	switch (word[event->flush_first && length > 1]) {
	case 'R':
		event->op = BIOQ_OP_READ;
		return true;
	case 'W':
		event->op = BIOQ_OP_WRITE;
		return true;
	case 'D':
		event->op = BIOQ_OP_TRIM;
		return true;
	default:
		event->op = BIOQ_OP_ZERO;
		return word[0] >= 'A' && word[0] <= 'Z';
	}
}

static bool take_range(const char **at, struct blk_event *event)
{
	uint64_t sector, count;
	bool in_range = take_number(at, SECTORS_MAX, &sector);

	if (!take_sign(at, '+'))
		return true;
	if (!in_range || !take_number(at, UINT32_MAX, &count))
		return false;
	event->offset = sector * SECTOR_BYTES;
	event->bytes = count * SECTOR_BYTES;
	return true;
}

static bool read_brackets(const char *rest, struct blk_event *event)
{
	const char *inside = strchr(rest, '['), *end = strrchr(rest, ']');
	uint64_t error;

	if (!inside || !end || end < inside)
		return false;
	inside++;
	if (event->action != 'C') {
		memcpy(event->process, inside, MIN(end - inside, BIOQ_NAME_SIZE - 1));
		return true;
	}
	/* The kernel records a negative errno in 16 bits without a sign. */
	take_sign(&inside, '-');
	if (!take_number(&inside, UINT32_MAX, &error))
		return false;
	event->error = -(int)MIN(error & 0xffff, -error & 0xffff);
	return true;
}

static bool is_summary(const char *line)
{
	static const char *const patterns[] = {
		"CPU*:*",	"Total*:*",	      "Read*:*",	"PC Read*:*",
		"IO unplugs:*", "* wait:*",	      "Throughput *:*", "Events *:*",
		"Skips:*",	"Input file * added", "=== * ===",	"* ([0-9]*)",
	};

	take_spaces(&line);
	for (size_t i = 0; i < ARRAY_SIZE(patterns); i++)
		if (fnmatch(patterns[i], line, 0) == 0)
			return true;
	return false;
}

int blk_event_read(struct blk_event *event, const char *line, struct bioq_error *error)
{
	const char *at = line, *action;

	memset(event, 0, sizeof(*event));
	if (!take_heading(&at, event))
		return is_summary(line)
			       ? 0
			       : bioq_fail(
					 error, -EINVAL,
					 "not a line of `bioqctl --json trace`, nor of blkparse in its standard format");

	size_t length = take_word(&at, &action);

	if (length == 0 || length > 2)
		return bioq_fail(error, -EINVAL, "blkparse's action should follow the process id");
	if (length == 2 || !strchr("QDC", *action))
		return 0;
	event->action = *action;
	if (!take_operation(&at, event) || !take_range(&at, event) || !read_brackets(at, event))
		return bioq_fail(error, -EINVAL, "the event should end like `%c R 2048 + 8 [%s]`",
				 *action, *action == 'C' ? "0" : "process");
	if (!event->bytes && !event->flush_first)
		event->action = 0;
	return 0;
}
