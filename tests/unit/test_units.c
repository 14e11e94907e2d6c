#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include "lib/random.h"
#include "lib/settings/units.h"

#include <cmocka.h>

typedef int parser(const char *text, uint64_t *value, struct bioq_error *error);

static void reads_what_people_type(void **state)
{
	static const struct {
		parser *parse;
		const char *text;
		uint64_t value;
	} cases[] = {
		{ bioq_parse_bytes, "4096", 4096 },
		{ bioq_parse_bytes, "4k", 4 * KIB },
		{ bioq_parse_bytes, "500 GiB", 500 * GIB },
		{ bioq_parse_bytes, " 1.5T ", 1536 * GIB },
		{ bioq_parse_bytes, "010M", 10 * MIB },
		{ bioq_parse_bytes, "512 bytes", 512 },
		{ bioq_parse_bytes, "18446744073709551615", UINT64_MAX },
		{ bioq_parse_rate, "50M", 50 * MIB },
		{ bioq_parse_rate, "50 MiB/s", 50 * MIB },
		{ bioq_parse_rate, "50 MB/s", 50000000 },
		{ bioq_parse_duration, "0.1s", 100 * NS_PER_MS },
		{ bioq_parse_duration, ".5 s", 500 * NS_PER_MS },
		{ bioq_parse_duration, "80MS", 80 * NS_PER_MS },
		{ bioq_parse_duration, "250 \u00b5s", 250 * NS_PER_US },
		{ bioq_parse_duration, "2 minutes", 120 * NS_PER_S },
		{ bioq_parse_duration, "0", 0 },
		{ bioq_parse_duration, "0.0000000001s", 1 },
		{ bioq_parse_count, "+200", 200 },
		{ bioq_parse_percent, "40 %", 40 },
		{ bioq_parse_percent, "40", 40 },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct bioq_error error;
		uint64_t value;

		if (cases[i].parse(cases[i].text, &value, &error))
			fail_msg("%s", error.text);
		assert_int_equal(value, cases[i].value);
	}
}

static void refuses_what_is_wrong_or_ambiguous(void **state)
{
	static const struct {
		parser *parse;
		const char *text, *hint;
	} cases[] = {
		{ bioq_parse_bytes, "500 GB", "write 500G" },
		{ bioq_parse_bytes, "", "32M" },
		{ bioq_parse_bytes, "-1", "32M" },
		{ bioq_parse_bytes, "1,5G", "32M" },
		{ bioq_parse_bytes, "1.2.3G", "32M" },
		{ bioq_parse_bytes, "0x1000", "32M" },
		{ bioq_parse_bytes, "4K4", "32M" },
		{ bioq_parse_bytes, "4.096", "32M" },
		{ bioq_parse_bytes, "16384P", "too many digits" },
		{ bioq_parse_bytes, "18446744073709551616", "too many digits" },
		{ bioq_parse_bytes, "340282366920938463463374607431768211457", "too many digits" },
		{ bioq_parse_rate, "100 Mbps", "MB/s" },
		{ bioq_parse_rate, "100 Mb/s", "MB/s" },
		{ bioq_parse_duration, "100", "80ms" },
		{ bioq_parse_duration, "5m", "80ms" },
		{ bioq_parse_duration, "ms", "80ms" },
		{ bioq_parse_count, "1.000", "whole number" },
		{ bioq_parse_count, "1,000", "whole number" },
		{ bioq_parse_count, "1e3", "whole number" },
		{ bioq_parse_percent, "0.4", "40%" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct bioq_error error;
		uint64_t value = 7;

		if (cases[i].parse(cases[i].text, &value, &error) >= 0)
			fail_msg("accepted \"%s\"", cases[i].text);
		assert_int_equal(value, 7);
		assert_non_null(strstr(error.text, cases[i].text));
		assert_non_null(strstr(error.text, cases[i].hint));
	}
}

static void expect_round_trip(parser *parse, struct bioq_quantity written, uint64_t value)
{
	struct bioq_error error;
	uint64_t read;

	assert_int_equal(parse(written.text, &read, &error), 0);
	assert_int_equal(read, value);
}

static void writes_exactly_and_briefly(void **state)
{
	uint64_t seed = 1;

	assert_string_equal(bioq_exact_bytes(32 * MIB).text, "32M");
	assert_string_equal(bioq_exact_bytes(MIB + 512).text, "1049088");
	assert_string_equal(bioq_exact_rate(50000000).text, "50MB/s");
	assert_string_equal(bioq_exact_duration(1500 * NS_PER_MS).text, "1500ms");
	for (int i = 0; i < 10000; i++) {
		uint64_t round = bioq_random_below(&seed, 100) * (i % 2 ? 1000000 : MIB);
		uint64_t value = i % 3 ? round : bioq_random(&seed) >> i % 64;

		expect_round_trip(bioq_parse_bytes, bioq_exact_bytes(value), value);
		expect_round_trip(bioq_parse_rate, bioq_exact_rate(value), value);
		expect_round_trip(bioq_parse_duration, bioq_exact_duration(value), value);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(reads_what_people_type),
		cmocka_unit_test(refuses_what_is_wrong_or_ambiguous),
		cmocka_unit_test(writes_exactly_and_briefly),
	};

	return cmocka_run_group_tests(tests, nullptr, nullptr);
}
