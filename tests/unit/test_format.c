#include <setjmp.h>
#include <stdarg.h>

#include "lib/stats/format.h"

#include <cmocka.h>

static void figures_are_short_and_never_scientific(void **state)
{
	assert_string_equal(bioq_format_duration(0).text, "0");
	assert_string_equal(bioq_format_duration(850 * NS_PER_US).text, "850us");
	assert_string_equal(bioq_format_duration(999600).text, "1ms");
	assert_string_equal(bioq_format_duration(8214567).text, "8.21ms");
	assert_string_equal(bioq_format_duration(86400 * NS_PER_S).text, "86400s");

	assert_string_equal(bioq_format_bytes(0).text, "0");
	assert_string_equal(bioq_format_bytes(512).text, "512B");
	assert_string_equal(bioq_format_bytes(4 * KIB).text, "4K");
	assert_string_equal(bioq_format_bytes(1010 * KIB).text, "1010K");
	assert_string_equal(bioq_format_bytes(MIB - 1).text, "1M");
	assert_string_equal(bioq_format_bytes(UINT64_MAX).text, "16E");

	assert_string_equal(bioq_format_count(0.00001).text, "0");
	assert_string_equal(bioq_format_count(0.5).text, "0.5");
	assert_string_equal(bioq_format_count(1520.4).text, "1520");
	assert_string_equal(bioq_format_count(41300).text, "41.3k");
}

static void text_cannot_command_a_terminal(void **state)
{
	char out[64];

	assert_string_equal(bioq_printable("/dev/diské 盘 🙂").text, "/dev/diské 盘 🙂");
	assert_string_equal(bioq_printable("a\033[2J\n\x7f").text, "a\\x1b[2J\\x0a\\x7f");
	assert_string_equal(bioq_printable("\xc2\x9b \xc0\xaf \xed\xa0\x80 \xe7").text,
			    "\\xc2\\x9b \\xc0\\xaf \\xed\\xa0\\x80 \\xe7");
	assert_string_equal(bioq_escaped("\"\\\n<", BIOQ_SYNTAX_QUOTED).text, "\\\"\\\\\\\\x0a<");
	assert_string_equal(bioq_escaped("<a b='\"'>&\n", BIOQ_SYNTAX_HTML).text,
			    "&#60;a b=&#39;&#34;&#39;&#62;&#38;\\x0a");
	assert_ptr_equal(bioq_escape(out, 4, "aaé", BIOQ_SYNTAX_PLAIN), out + 2);
	assert_string_equal(out, "aa");
	assert_ptr_equal(bioq_escape(out, 5, "a\n", BIOQ_SYNTAX_PLAIN), out + 1);
	assert_string_equal(out, "a");
}

static struct bioq_record timed(struct bioq_timing timing, uint64_t drive_ns)
{
	for (enum bioq_cause cause = 0; cause < BIOQ_CAUSE_COUNT; cause++)
		timing.dispatched_ns += timing.wait_ns[cause];
	timing.completed_ns = timing.dispatched_ns + drive_ns;
	return (struct bioq_record){ .timing = timing };
}

static void assert_explained(struct bioq_record record, const char *behind, const char *expected)
{
	char sentence[BIOQ_EXPLANATION_SIZE];

	assert_string_equal(bioq_explain(sentence, &record, behind), expected);
}

static void the_sentence_names_the_longest_wait_first(void **state)
{
	struct bioq_timing timing = { .wait_ns[BIOQ_CAUSE_OTHER_EXPORT] = 380 * NS_PER_MS,
				      .behind_stream = true };

	assert_explained(timed(timing, 32 * NS_PER_MS), "backup",
			 "waited 412 ms: 380 behind export backup's stream, 32 in the drive");
	timing.behind_stream = false;
	assert_explained(timed(timing, 15 * NS_PER_S), "",
			 "waited 15.4 s: 15.0 in the drive, 0.4 behind another export");
	assert_explained(timed((struct bioq_timing){}, 0), "", "waited 0 us");
}

static void the_parts_add_up_as_printed(void **state)
{
	const struct bioq_timing timing = { .wait_ns = { [BIOQ_CAUSE_BACKLOG] = 1440 * NS_PER_US,
							 [BIOQ_CAUSE_FLUSH] = 1340 * NS_PER_US,
							 [BIOQ_CAUSE_OVERLAP] = 1 } };

	assert_explained(
		timed(timing, 1240 * NS_PER_US), "",
		"waited 4.0 ms: 1.4 behind its own backlog, 1.4 behind a flush, 1.2 in the drive");
}

static void the_longest_sentence_is_whole(void **state)
{
	struct bioq_timing timing = { .overtaken = UINT32_MAX, .behind_stream = true };
	char name[64] = {}, sentence[BIOQ_EXPLANATION_SIZE];

	memset(name, 'n', sizeof(name) - 1);
	for (enum bioq_cause cause = 0; cause < BIOQ_CAUSE_COUNT; cause++)
		timing.wait_ns[cause] = UINT64_MAX / 16;
	struct bioq_record record = timed(timing, UINT64_MAX / 16);

	record.error = -EIO;
	assert_string_equal(strchr(bioq_explain(sentence, &record, name), ';'),
			    "; overtaken by 4294967295 later requests; failed: Input/output error");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(figures_are_short_and_never_scientific),
		cmocka_unit_test(text_cannot_command_a_terminal),
		cmocka_unit_test(the_sentence_names_the_longest_wait_first),
		cmocka_unit_test(the_parts_add_up_as_printed),
		cmocka_unit_test(the_longest_sentence_is_whole),
	};

	return cmocka_run_group_tests(tests, nullptr, nullptr);
}
