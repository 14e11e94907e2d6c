/* Histograms, counters and the slowest requests, each against a plain list. */
#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>

#include "lib/random.h"
#include "lib/stats/counters.h"
#include "lib/stats/slowest.h"

#include <cmocka.h>

static constexpr uint64_t MINUTE_NS = 60 * NS_PER_S;

static int ascending(const void *left, const void *right)
{
	const uint64_t *a = left, *b = right;

	return (*a > *b) - (*a < *b);
}

/* Spread evenly over the powers of ten from 1 ns to 1000 s. */
static uint64_t random_time(uint64_t *seed)
{
	return (uint64_t)pow(10, 12 * bioq_random_fraction(seed));
}

static void assert_within_2_percent(uint64_t value, uint64_t exact)
{
	assert_in_range(value, exact - exact / 50, exact + exact / 50);
}

static struct bioq_record request(uint64_t completed_ns, uint64_t queue_ns, uint64_t drive_ns)
{
	return (struct bioq_record){
		.bytes = 4096,
		.timing = { .arrived_ns = completed_ns - drive_ns - queue_ns,
			    .dispatched_ns = completed_ns - drive_ns,
			    .completed_ns = completed_ns,
			    .wait_ns[BIOQ_CAUSE_FLUSH] = queue_ns },
	};
}

static void every_time_is_within_2_percent_of_its_bucket(void **state)
{
	for (uint64_t ns = 0; ns < 3600 * NS_PER_S; ns += ns / 5000 + 1)
		assert_within_2_percent(bioq_histogram_bucket_ns(bioq_histogram_bucket(ns)), ns);
	assert_int_equal(bioq_histogram_bucket(UINT64_MAX), BIOQ_HISTOGRAM_BUCKETS - 1);
}

static void percentiles_agree_with_a_sorted_list(void **state)
{
	static uint64_t times[10000];
	struct bioq_histogram histogram = {};
	uint64_t seed = 1, sum = 0;

	assert_int_equal(bioq_histogram_percentile(&histogram, 99), 0);
	assert_int_equal(bioq_histogram_mean(&histogram), 0);
	for (size_t i = 0; i < ARRAY_SIZE(times); i++) {
		sum += times[i] = random_time(&seed);
		bioq_histogram_add(&histogram, times[i]);
	}
	qsort(times, ARRAY_SIZE(times), sizeof(times[0]), ascending);
	for (unsigned percent = 1; percent < 100; percent++)
		assert_within_2_percent(bioq_histogram_percentile(&histogram, percent),
					times[percent * 100 - 1]);
	assert_int_equal(bioq_histogram_percentile(&histogram, 100), times[9999]);
	assert_int_equal(bioq_histogram_mean(&histogram), sum / ARRAY_SIZE(times));
}

static void bands_hold_every_time_once(void **state)
{
	static const uint64_t times_us[] = { 0, 9, 11, 7000, 8000, 49000000, 900000000 };
	const uint64_t expected[BIOQ_BANDS] = { [0] = 2, [1] = 1, [9] = 2, [20] = 1, [21] = 1 };
	struct bioq_histogram histogram = {};
	uint64_t counts[BIOQ_BANDS];

	for (size_t i = 0; i < ARRAY_SIZE(times_us); i++)
		bioq_histogram_add(&histogram, times_us[i] * NS_PER_US);
	bioq_histogram_bands(&histogram, counts);
	assert_memory_equal(counts, expected, sizeof(counts));
	assert_int_equal(bioq_band_end_ns(9), 10 * NS_PER_MS);
}

static void add_random_requests(struct bioq_counters *counters, uint64_t seed, uint64_t shrink)
{
	for (int i = 0; i < 3000; i++) {
		uint64_t queue_ns = random_time(&seed) / shrink;
		struct bioq_record record = request(TIB * 8, queue_ns, random_time(&seed) / shrink);

		record.op = bioq_random_below(&seed, BIOQ_OP_TRIM);
		record.error = i % 7 ? 0 : -EIO;
		bioq_counters_add(counters, &record, NS_PER_MS);
	}
}

static void an_interval_holds_just_what_came_in_it(void **state)
{
	static struct bioq_counters ever, copy, interval;

	add_random_requests(&ever, 1, 1);
	struct bioq_packed_counters *before = bioq_counters_pack(&ever);

	add_random_requests(&ever, 2, 1000);
	add_random_requests(&interval, 2, 1000);
	bioq_counters_merge(&copy, &ever);
	bioq_counters_subtract(&copy, before);
	free(before);

	for (enum bioq_op op = 0; op < BIOQ_OP_COUNT; op++) {
		for (enum bioq_stage stage = 0; stage < BIOQ_STAGE_COUNT; stage++) {
			uint64_t exact_ns = interval.ops[op].stages[stage].max_ns;

			assert_within_2_percent(copy.ops[op].stages[stage].max_ns, exact_ns);
			copy.ops[op].stages[stage].max_ns = exact_ns;
		}
	}
	assert_memory_equal(&copy, &interval, sizeof(copy));
}

static void only_real_failures_and_scattered_misses_count(void **state)
{
	static struct bioq_counters counters;
	static const int errors[] = { 0, -EIO, -ENOTSUP, -ECANCELED };
	struct bioq_record record = request(NS_PER_S, 60, 50);

	for (size_t i = 0; i < ARRAY_SIZE(errors); i++) {
		record.error = errors[i];
		record.timing.in_stream = i > 0;
		bioq_counters_add(&counters, &record, 100);
	}
	assert_int_equal(bioq_counters_requests(&counters.ops[BIOQ_OP_READ]), 4);
	assert_int_equal(counters.ops[BIOQ_OP_READ].bytes, 4096);
	assert_int_equal(counters.ops[BIOQ_OP_READ].errors, 1);
	assert_int_equal(counters.ops[BIOQ_OP_READ].target_misses, 1);
	assert_int_equal(counters.ops[BIOQ_OP_READ].wait_ns[BIOQ_CAUSE_FLUSH], 240);
}

static void the_slowest_are_kept_even_beside_a_slower_stream(void **state)
{
	static struct bioq_slowest slowest;
	static struct bioq_record kept[BIOQ_SLOWEST_MAX];
	uint64_t times[1000], kept_times[BIOQ_SLOWEST_MAX], seed = 3, now_ns = 100 * MINUTE_NS;
	unsigned scattered = 0;

	for (size_t i = 0; i < ARRAY_SIZE(times); i++) {
		times[i] = bioq_random_below(&seed, NS_PER_S);
		struct bioq_record small = request(now_ns + i, times[i], 0);
		struct bioq_record bulk = request(now_ns + i, 2 * NS_PER_S + i, 0);

		bulk.timing.in_stream = true;
		bioq_slowest_add(&slowest, &small);
		bioq_slowest_add(&slowest, &bulk);
	}
	assert_int_equal(bioq_slowest_list(&slowest, kept, now_ns + NS_PER_S), 40);
	for (unsigned i = 0; i < 40; i++)
		if (!kept[i].timing.in_stream)
			kept_times[scattered++] = bioq_total_ns(&kept[i]);
	assert_int_equal(scattered, 20);
	qsort(times, ARRAY_SIZE(times), sizeof(times[0]), ascending);
	qsort(kept_times, scattered, sizeof(kept_times[0]), ascending);
	assert_memory_equal(kept_times, times + 980, 20 * sizeof(times[0]));
}

static void the_slowest_are_forgotten_after_five_minutes(void **state)
{
	static struct bioq_slowest slowest;
	static struct bioq_record kept[BIOQ_SLOWEST_MAX];

	/* Each minute is quicker than the last, so none would qualify against it. */
	for (uint64_t minute = 1; minute <= 10; minute++) {
		struct bioq_record record = request(minute * MINUTE_NS, 100 - minute, 0);

		for (int i = 0; i < 30; i++)
			bioq_slowest_add(&slowest, &record);
	}
	assert_int_equal(bioq_slowest_list(&slowest, kept, 10 * MINUTE_NS), 120);
	assert_int_equal(bioq_slowest_list(&slowest, kept, 16 * MINUTE_NS - 1), 20);
	assert_int_equal(bioq_total_ns(&kept[0]), 90);
	assert_int_equal(bioq_slowest_list(&slowest, kept, 16 * MINUTE_NS), 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(every_time_is_within_2_percent_of_its_bucket),
		cmocka_unit_test(percentiles_agree_with_a_sorted_list),
		cmocka_unit_test(bands_hold_every_time_once),
		cmocka_unit_test(an_interval_holds_just_what_came_in_it),
		cmocka_unit_test(only_real_failures_and_scattered_misses_count),
		cmocka_unit_test(the_slowest_are_kept_even_beside_a_slower_stream),
		cmocka_unit_test(the_slowest_are_forgotten_after_five_minutes),
	};

	return cmocka_run_group_tests(tests, nullptr, nullptr);
}
