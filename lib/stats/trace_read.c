#include "lib/json_helpers.h"
#include "lib/stats/trace.h"

/* Room for a century of time_us, and small enough that no sum of times overflows in nanoseconds. */
static constexpr uint64_t TIME_US_MAX = UINT64_C(1) << 52;

/* Our own lines nest two deep, but other tools may add members. */
static constexpr int NESTING_MAX = 256;

/* Collects the first error, so that the members can be read without a check after each. */
struct parser {
	struct json_object *object;
	bool required; /* a missing member is an error */
	int code;
	struct bioq_error *error;
};

static void reject(struct parser *parser, const char *key, const char *expected)
{
	if (!parser->code)
		parser->code =
			bioq_fail(parser->error, -EINVAL, "\"%s\" should be %s", key, expected);
}

/* nullptr if the member is absent or of another type. */
static struct json_object *read_member(struct parser *parser, const char *key, enum json_type type,
				       const char *expected)
{
	struct json_object *value;

	if (!json_object_object_get_ex(parser->object, key, &value)) {
		if (parser->required && !parser->code)
			parser->code = bioq_fail(parser->error, -EINVAL, "\"%s\" is missing", key);
		return nullptr;
	}
	if (json_object_is_type(value, type))
		return value;
	reject(parser, key, expected);
	return nullptr;
}

static uint64_t read_number(struct parser *parser, const char *key, uint64_t max,
			    const char *expected)
{
	struct json_object *value = read_member(parser, key, json_type_int, expected);

	if (json_object_get_int64(value) >= 0 && json_object_get_uint64(value) <= max)
		return json_object_get_uint64(value);
	reject(parser, key, expected);
	return 0;
}

static uint64_t read_time_ns(struct parser *parser, const char *key)
{
	return read_number(parser, key, TIME_US_MAX, "a whole number of microseconds") * NS_PER_US;
}

static bool read_flag(struct parser *parser, const char *key)
{
	return json_object_get_boolean(
		read_member(parser, key, json_type_boolean, "true or false"));
}

static void read_name(struct parser *parser, const char *key, char name[BIOQ_NAME_SIZE])
{
	static const char expected[] = "a name of up to 63 bytes";
	struct json_object *value = read_member(parser, key, json_type_string, expected);

	/* The lengths differ if the string is too long or contains a NUL. */
	if (value && stpncpy(name, json_object_get_string(value), BIOQ_NAME_SIZE - 1) !=
			     name + json_object_get_string_len(value))
		reject(parser, key, expected);
}

static void read_op(struct parser *parser, enum bioq_op *op)
{
	static const char expected[] = "read, write, flush, trim, zero or extents";
	struct json_object *value = read_member(parser, "op", json_type_string, expected);

	if (value && !bioq_op_from_name(json_object_get_string(value), op))
		reject(parser, "op", expected);
}

/* Queue time without a known cause counts as backlog. */
static void read_causes(struct parser *parser, struct bioq_timing *timing)
{
	uint64_t unexplained_ns = timing->dispatched_ns - timing->arrived_ns;
	struct parser causes = *parser;

	causes.object = read_member(&causes, "wait_us", json_type_object,
				    "an object of causes and their microseconds");
	for (enum bioq_cause cause = 0; cause < BIOQ_CAUSE_COUNT; cause++) {
		timing->wait_ns[cause] =
			MIN(read_time_ns(&causes, bioq_cause_name(cause)), unexplained_ns);
		unexplained_ns -= timing->wait_ns[cause];
	}
	timing->wait_ns[BIOQ_CAUSE_BACKLOG] += unexplained_ns;
	parser->code = causes.code;
}

static void read_members(struct parser *parser, struct bioq_trace_line *line)
{
	struct bioq_record *record = &line->record;
	struct bioq_timing *timing = &record->timing;

	read_number(parser, "v", BIOQ_TRACE_VERSION, "1; a later version needs a later bioqctl");
	line->dropped = read_number(parser, "dropped", INT64_MAX, "a count");

	parser->required = !line->dropped;
	read_name(parser, "drive", line->drive);
	read_name(parser, "export", line->export);
	read_op(parser, &record->op);
	record->offset = read_number(parser, "offset", INT64_MAX, "a whole number of bytes");
	record->bytes = read_number(parser, "bytes", INT64_MAX, "a whole number of bytes");
	timing->arrived_ns = read_time_ns(parser, "time_us");
	timing->dispatched_ns = timing->arrived_ns + read_time_ns(parser, "queue_us");
	timing->completed_ns = timing->dispatched_ns + read_time_ns(parser, "drive_us");

	parser->required = false;
	read_number(parser, "total_us", 2 * TIME_US_MAX, "a whole number of microseconds");
	record->error = -(int)read_number(parser, "error", 4095, "0 or an errno");
	record->flags = read_flag(parser, "fua") ? BIOQ_REQ_FUA : 0;
	timing->overtaken = read_number(parser, "overtaken", UINT32_MAX, "a count");
	timing->in_stream = read_flag(parser, "stream");
	timing->behind_stream = read_flag(parser, "behind_stream");
	read_name(parser, "behind", line->behind);
	read_causes(parser, timing);
}

int bioq_trace_read(struct bioq_trace_line *line, const char *text, size_t length,
		    struct bioq_error *error)
{
	struct json_tokener *tokener = json_tokener_new_ex(NESTING_MAX);

	if (!tokener)
		return bioq_fail(error, -ENOMEM, "out of memory");

	struct parser parser = { json_tokener_parse_ex(tokener, text, (int)length),
				 .error = error };
	size_t parsed = json_tokener_get_parse_end(tokener);

	*line = (struct bioq_trace_line){};
	if (json_tokener_get_error(tokener) == json_tokener_continue)
		parser.code =
			bioq_fail(error, -EINVAL, "the line ends before its JSON object does");
	else if (parsed != length || !json_object_is_type(parser.object, json_type_object))
		parser.code = bioq_fail(error, -EINVAL, "not one JSON object: see column %zu",
					parsed + 1);
	else
		read_members(&parser, line);
	json_object_put(parser.object);
	json_tokener_free(tokener);
	return parser.code;
}
