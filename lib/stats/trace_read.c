#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "lib/stats/trace.h"

/* Room for a century of time_us, small enough that no sum of times overflows in nanoseconds. */
#define TIME_US_MAX (UINT64_C(1) << 52)

struct cursor {
	const char *at;
	const char *end;
};

/* In the order written.  A request needs those from DRIVE to DRIVE_US. */
enum member {
	VERSION_NUMBER,
	DRIVE,
	EXPORT,
	OP,
	OFFSET,
	BYTES,
	TIME_US,
	QUEUE_US,
	DRIVE_US,
	TOTAL_US,
	ERROR,
	OVERTAKEN,
	STREAM,
	WAIT_US,
	BEHIND,
	BEHIND_STREAM,
	FUA,
	DROPPED,
	MEMBER_COUNT,
};

static const struct {
	const char *name;
	const char *expected;
	uint64_t max; /* of a number */
} members[MEMBER_COUNT] = {
	[VERSION_NUMBER] = { "v", "1; a later version needs a later bioqctl", BIOQ_TRACE_VERSION },
	[DRIVE] = { "drive", "a name of up to 63 bytes", 0 },
	[EXPORT] = { "export", "a name of up to 63 bytes", 0 },
	[OP] = { "op", "read, write, flush, trim, zero or extents", 0 },
	[OFFSET] = { "offset", "a whole number of bytes", INT64_MAX },
	[BYTES] = { "bytes", "a whole number of bytes", INT64_MAX },
	[TIME_US] = { "time_us", "a whole number of microseconds", TIME_US_MAX },
	[QUEUE_US] = { "queue_us", "a whole number of microseconds", TIME_US_MAX },
	[DRIVE_US] = { "drive_us", "a whole number of microseconds", TIME_US_MAX },
	[TOTAL_US] = { "total_us", "a whole number of microseconds", 2 * TIME_US_MAX },
	[ERROR] = { "error", "0 or an errno", 4095 },
	[OVERTAKEN] = { "overtaken", "a count", UINT32_MAX },
	[STREAM] = { "stream", "true or false", 0 },
	[WAIT_US] = { "wait_us", "an object of causes and their microseconds", 0 },
	[BEHIND] = { "behind", "a name of up to 63 bytes", 0 },
	[BEHIND_STREAM] = { "behind_stream", "true or false", 0 },
	[FUA] = { "fua", "true or false", 0 },
	[DROPPED] = { "dropped", "a count", INT64_MAX },
};

static void skip_space(struct cursor *cursor)
{
	while (cursor->at < cursor->end && *cursor->at <= ' ' &&
	       isspace((unsigned char)*cursor->at))
		cursor->at++;
}

static inline bool take(struct cursor *cursor, const char *token)
{
	size_t length = strlen(token);

	skip_space(cursor);
	if ((size_t)(cursor->end - cursor->at) < length || memcmp(cursor->at, token, length) != 0)
		return false;
	cursor->at += length;
	return true;
}

static bool take_number(struct cursor *cursor, uint64_t max, uint64_t *number)
{
	const char *first;

	skip_space(cursor);
	first = cursor->at;
	for (*number = 0; cursor->at < cursor->end && isdigit((unsigned char)*cursor->at);)
		*number = *number * 10 + (*cursor->at++ - '0');
	if (cursor->at < cursor->end && (*cursor->at == '.' || tolower(*cursor->at & 0x7f) == 'e'))
		return false;
	return cursor->at > first && cursor->at - first < 20 && *number <= max;
}

/* The four digits after \u, or 0. */
static uint32_t take_code_unit(struct cursor *cursor)
{
	char digits[5] = {};

	for (int i = 0; i < 4; i++) {
		if (cursor->at == cursor->end || !isxdigit((unsigned char)*cursor->at))
			return 0;
		digits[i] = *cursor->at++;
	}
	return strtoul(digits, nullptr, 16);
}

/* The character that follows a backslash, or 0. */
static uint32_t take_escape(struct cursor *cursor)
{
	static const char letters[] = "\"\\/bfnrt", meanings[] = "\"\\/\b\f\n\r\t";
	const char *letter;
	uint32_t code;

	if (cursor->at == cursor->end)
		return 0;
	letter = strchr(letters, *cursor->at);
	if (*cursor->at++ != 'u')
		return letter ? meanings[letter - letters] : 0;
	code = take_code_unit(cursor);
	if (code >= 0xd800 && code < 0xdc00 && take(cursor, "\\u"))
		return 0x10000 + ((code & 0x3ff) << 10 | (take_code_unit(cursor) & 0x3ff));
	return code;
}

static size_t encode_utf8(char out[4], uint32_t code)
{
	size_t length = 1 + (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);

	for (size_t i = length - 1; i > 0; i--, code >>= 6)
		out[i] = (char)(0x80 | (code & 0x3f));
	out[0] = (char)(length == 1 ? code : 0xf00 >> length | code);
	return length;
}

static bool take_string(struct cursor *cursor, char text[BIOQ_NAME_SIZE])
{
	char decoded[BIOQ_NAME_SIZE + 4];
	size_t length = 0;

	if (!take(cursor, "\""))
		return false;
	while (cursor->at < cursor->end && length < BIOQ_NAME_SIZE) {
		char byte = *cursor->at++;

		if (byte == '"') {
			decoded[length] = '\0';
			memcpy(text, decoded, BIOQ_NAME_SIZE);
			return true;
		}
		if (byte == '\\')
			length += encode_utf8(decoded + length, take_escape(cursor));
		else
			decoded[length++] = byte;
		if (!decoded[length - 1])
			return false;
	}
	return false;
}

/* Goes on to the comma or brace that ends a value of any kind. */
static bool skip_value(struct cursor *cursor)
{
	size_t depth = 0;
	bool quoted = false;

	for (; cursor->at < cursor->end; cursor->at++) {
		char byte = *cursor->at;

		if (byte == '"')
			quoted = !quoted;
		else if (quoted)
			cursor->at += byte == '\\' && cursor->at + 1 < cursor->end;
		else if (!depth && (byte == ',' || byte == '}'))
			return true;
		else
			depth += (byte == '{' || byte == '[') - (byte == '}' || byte == ']');
	}
	return false;
}

static bool take_op(struct cursor *cursor, enum bioq_op *op)
{
	char name[BIOQ_NAME_SIZE];

	return take_string(cursor, name) && bioq_op_from_name(name, op);
}

static bool take_causes(struct cursor *cursor, struct bioq_timing *timing)
{
	if (!take(cursor, "{"))
		return false;
	if (take(cursor, "}"))
		return true;
	do {
		char name[BIOQ_NAME_SIZE];
		uint64_t us;

		if (!take_string(cursor, name) || !take(cursor, ":") ||
		    !take_number(cursor, TIME_US_MAX, &us))
			return false;
		for (enum bioq_cause cause = 0; cause < BIOQ_CAUSE_COUNT; cause++)
			if (strcmp(name, bioq_cause_name(cause)) == 0)
				timing->wait_ns[cause] = us * NS_PER_US;
	} while (take(cursor, ","));
	return take(cursor, "}");
}

static bool take_value(struct cursor *cursor, enum member member, struct bioq_trace_line *line,
		       uint64_t *number)
{
	switch (member) {
	case DRIVE:
		return take_string(cursor, line->drive);
	case EXPORT:
		return take_string(cursor, line->export);
	case BEHIND:
		return take_string(cursor, line->behind);
	case OP:
		return take_op(cursor, &line->record.op);
	case WAIT_US:
		return take_causes(cursor, &line->record.timing);
	case STREAM:
	case BEHIND_STREAM:
	case FUA:
		*number = take(cursor, "true");
		return *number || take(cursor, "false");
	default:
		return take_number(cursor, members[member].max, number);
	}
}

/* MEMBER_COUNT if there is none of that name. */
static enum member find_member(const char *name, enum member likeliest)
{
	for (unsigned i = 0; i < MEMBER_COUNT; i++) {
		enum member member = (likeliest + i) % MEMBER_COUNT;

		if (strcmp(name, members[member].name) == 0)
			return member;
	}
	return MEMBER_COUNT;
}

static void fill_record(struct bioq_record *record, const uint64_t numbers[MEMBER_COUNT])
{
	struct bioq_timing *timing = &record->timing;
	uint64_t unexplained_ns = numbers[QUEUE_US] * NS_PER_US;

	record->offset = numbers[OFFSET];
	record->bytes = numbers[BYTES];
	record->error = -(int)numbers[ERROR];
	record->flags = numbers[FUA] ? BIOQ_REQ_FUA : 0;
	timing->arrived_ns = numbers[TIME_US] * NS_PER_US;
	timing->dispatched_ns = timing->arrived_ns + unexplained_ns;
	timing->completed_ns = timing->dispatched_ns + numbers[DRIVE_US] * NS_PER_US;
	timing->overtaken = numbers[OVERTAKEN];
	timing->in_stream = numbers[STREAM];
	timing->behind_stream = numbers[BEHIND_STREAM];

	for (enum bioq_cause cause = 0; cause < BIOQ_CAUSE_COUNT; cause++) {
		timing->wait_ns[cause] = MIN(timing->wait_ns[cause], unexplained_ns);
		unexplained_ns -= timing->wait_ns[cause];
	}
	timing->wait_ns[BIOQ_CAUSE_BACKLOG] += unexplained_ns;
}

static int fail_syntax(const struct cursor *cursor, const char *text, struct bioq_error *error)
{
	if (cursor->at == cursor->end)
		return bioq_fail(error, -EINVAL, "the line ends before its JSON object does");
	return bioq_fail(error, -EINVAL, "not one JSON object: see column %td",
			 cursor->at - text + 1);
}

int bioq_trace_read(struct bioq_trace_line *line, const char *text, size_t length,
		    struct bioq_error *error)
{
	struct cursor cursor = { text, text + length };
	uint64_t numbers[MEMBER_COUNT] = {};
	enum member member = MEMBER_COUNT - 1;
	unsigned seen = 0;

	memset(line, 0, sizeof(*line));
	if (!take(&cursor, "{"))
		return fail_syntax(&cursor, text, error);
	do {
		char name[BIOQ_NAME_SIZE];

		if (!take_string(&cursor, name) || !take(&cursor, ":"))
			return fail_syntax(&cursor, text, error);
		member = find_member(name, member + 1);
		seen |= 1U << member;
		if (member == MEMBER_COUNT ? skip_value(&cursor)
					   : take_value(&cursor, member, line, &numbers[member]))
			continue;
		if (member == MEMBER_COUNT || cursor.at == cursor.end)
			return fail_syntax(&cursor, text, error);
		return bioq_fail(error, -EINVAL, "\"%s\" should be %s", name,
				 members[member].expected);
	} while (take(&cursor, ","));
	if (!take(&cursor, "}"))
		return fail_syntax(&cursor, text, error);
	skip_space(&cursor);
	if (cursor.at != cursor.end)
		return fail_syntax(&cursor, text, error);

	line->dropped = numbers[DROPPED];
	for (member = DRIVE; member <= DRIVE_US && !line->dropped; member++)
		if (!(seen & 1U << member))
			return bioq_fail(error, -EINVAL, "\"%s\" is missing", members[member].name);
	fill_record(&line->record, numbers);
	return 0;
}
