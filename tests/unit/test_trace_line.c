#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>

#include "lib/random.h"
#include "lib/stats/trace.h"

#include <cmocka.h>

/* People keep traces: this line must always be read. */
static const char version_1[] =
	"{\"v\":1,\"drive\":\"bay1\",\"export\":\"db\",\"op\":\"write\",\"offset\":4096,"
	"\"bytes\":512,\"time_us\":1798934400000000,\"queue_us\":380,\"drive_us\":32,"
	"\"total_us\":412,\"error\":5,\"overtaken\":3,\"stream\":false,"
	"\"wait_us\":{\"other_export\":300,\"flush\":80},\"behind\":\"backup\","
	"\"behind_stream\":true,\"fua\":true}\n";

static struct bioq_trace_line read_well(const char *text, size_t length)
{
	struct bioq_trace_line line;
	struct bioq_error error;

	if (bioq_trace_read(&line, text, length, &error))
		fail_msg("%.*s: %s", (int)length, text, error.text);
	return line;
}

static void a_line_of_version_1_is_read_and_written_alike(void **state)
{
	struct bioq_trace_line line = read_well(version_1, strlen(version_1));
	char text[BIOQ_TRACE_LINE_MAX];

	assert_int_equal(line.record.op, BIOQ_OP_WRITE);
	assert_int_equal(line.record.error, -EIO);
	assert_int_equal(line.record.timing.wait_ns[BIOQ_CAUSE_FLUSH], 80 * NS_PER_US);
	assert_int_equal(bioq_total_ns(&line.record), 412 * NS_PER_US);
	text[bioq_trace_write(text, &line)] = '\0';
	assert_string_equal(text, version_1);
}

static uint64_t sum_of_numbers(const char *from, char until)
{
	uint64_t sum = 0;

	for (; *from != until; from++)
		if (*from == ':')
			sum += strtoull(from + 1, nullptr, 10);
	return sum;
}

static void the_parts_add_up_after_rounding(void **state)
{
	uint64_t seed = 1;

	for (int i = 0; i < 10000; i++) {
		struct bioq_trace_line line = { .record.offset =
							bioq_random(&seed) >> (1 + i % 63) };
		struct bioq_timing *timing = &line.record.timing;
		char text[BIOQ_TRACE_LINE_MAX];

		timing->dispatched_ns = timing->arrived_ns = bioq_random(&seed) >> 4;
		for (enum bioq_cause cause = 0; cause < BIOQ_CAUSE_COUNT; cause++)
			timing->dispatched_ns += timing->wait_ns[cause] =
				bioq_random_below(&seed, 3000);
		timing->completed_ns = timing->dispatched_ns + bioq_random_below(&seed, 3000);
		text[bioq_trace_write(text, &line)] = '\0';

		uint64_t queue_us = sum_of_numbers(strstr(text, "queue_us"), ',');

		assert_int_equal(sum_of_numbers(strstr(text, "wait_us"), '}'), queue_us);
		assert_int_equal(sum_of_numbers(strstr(text, "total_us"), ','),
				 queue_us + sum_of_numbers(strstr(text, "drive_us"), ','));
		assert_int_equal(read_well(text, strlen(text)).record.offset, line.record.offset);
	}
}

static void the_longest_line_fits(void **state)
{
	struct bioq_trace_line line;
	char text[2 * BIOQ_TRACE_LINE_MAX];

	memset(&line, 1, sizeof(line));
	line.drive[63] = line.export[63] = line.behind[63] = '\0';
	line.dropped = 0;
	line.record.op = BIOQ_OP_EXTENTS;
	line.record.offset = line.record.bytes = line.record.timing.completed_ns = UINT64_MAX;
	assert_in_range(bioq_trace_write(text, &line), 1200, BIOQ_TRACE_LINE_MAX - 64);
}

static void a_line_that_another_tool_rewrote_is_read(void **state)
{
	static const char text[] =
		" { \"note\": {\"a\": [1, \"},\\\"\"]}, \"op\": \"flush\", \"bytes\": 0, \"offset\": 0,"
		" \"export\": \"\\u00e9\\ud83d\\ude42\\\"\", \"drive\": \"d\", \"time_us\": 7,"
		" \"drive_us\": 1, \"queue_us\": 9, \"wait_us\": {\"flush\": 2, \"new\": 7} }\r\n";
	struct bioq_trace_line line = read_well(text, strlen(text));

	assert_string_equal(line.export, "é🙂\"");
	assert_int_equal(line.record.timing.wait_ns[BIOQ_CAUSE_BACKLOG], 7 * NS_PER_US);
}

static void a_loss_is_a_line_of_its_own(void **state)
{
	const struct bioq_trace_line loss = { .drive = "d", .export = "e", .dropped = 12 };
	char text[BIOQ_TRACE_LINE_MAX];

	text[bioq_trace_write(text, &loss)] = '\0';
	assert_string_equal(text, "{\"v\":1,\"drive\":\"d\",\"export\":\"e\",\"dropped\":12}\n");
	assert_int_equal(read_well(text, strlen(text)).dropped, 12);
}

#define NAMES "{\"drive\":\"d\",\"export\":\"e\","
#define REQUEST                                                                                    \
	NAMES "\"op\":\"read\",\"offset\":0,\"bytes\":1,\"time_us\":1,\"queue_us\":1,\"drive_us\":1,"
#define BYTES_16 "0123456789abcdef"

/* Version 1 accepted these, although they are not strict JSON. */
static void loose_json_is_still_read(void **state)
{
	static const char text[] =
		REQUEST "\"offset\":0010,\"behind\":\"\xff\t\\u0001\",\"x\":NaN}";
	struct bioq_trace_line line = read_well(text, strlen(text));

	assert_int_equal(line.record.offset, 10);
	assert_string_equal(line.behind, "\xff\t\001");
}

static void a_bad_line_is_refused_with_its_cause(void **state)
{
	static const char *const cases[][2] = {
		{ "{\"drive\":[],\"v\":2}", "later bioqctl" },
		{ "{\"drive\":\"d\"}", "\"export\" is missing" },
		{ NAMES "\"op\":\"seek\"}", "\"op\" should be read" },
		{ REQUEST "\"offset\":-1}", "\"offset\" should be" },
		{ REQUEST "\"offset\":99999999999999999999}", "\"offset\" should be" },
		{ REQUEST "\"offset\":\"1\"}", "\"offset\" should be" },
		{ REQUEST "\"bytes\":null}", "\"bytes\" should be" },
		{ REQUEST "\"time_us\":1.5}", "whole number" },
		{ REQUEST "\"wait_us\":{\"flush\":-1}}", "\"flush\" should be" },
		{ REQUEST "\"wait_us\":1}", "\"wait_us\" should be" },
		{ REQUEST "\"fua\":1}", "true or false" },
		{ "{\"drive\":\"\\u0000\"}", "\"drive\" should be" },
		{ "{\"drive\":\"" BYTES_16 BYTES_16 BYTES_16 BYTES_16 "\"}", "up to 63 bytes" },
		{ "{\"dropped\":1} {}", "column 15" },
		{ "[]", "not one JSON object" },
	};
	struct bioq_trace_line line;
	struct bioq_error error;

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		assert_int_equal(bioq_trace_read(&line, cases[i][0], strlen(cases[i][0]), &error),
				 -EINVAL);
		if (!strstr(error.text, cases[i][1]))
			fail_msg("%s: %s", cases[i][0], error.text);
	}
	for (size_t length = 0; length < strlen(version_1) - 1; length++)
		assert_int_equal(bioq_trace_read(&line, version_1, length, &error), -EINVAL);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_line_of_version_1_is_read_and_written_alike),
		cmocka_unit_test(the_parts_add_up_after_rounding),
		cmocka_unit_test(the_longest_line_fits),
		cmocka_unit_test(a_line_that_another_tool_rewrote_is_read),
		cmocka_unit_test(a_loss_is_a_line_of_its_own),
		cmocka_unit_test(loose_json_is_still_read),
		cmocka_unit_test(a_bad_line_is_refused_with_its_cause),
	};

	return cmocka_run_group_tests(tests, nullptr, nullptr);
}
