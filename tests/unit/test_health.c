#include <setjmp.h>
#include <stdarg.h>

#include "lib/stats/health.h"

#include <cmocka.h>

static constexpr uint64_t HOUR_NS = 3600 * NS_PER_S;

struct disk {
	struct bioq_health health;
	struct bioq_health_sample sample;
	uint64_t neighbours_ns[3];
	size_t neighbour_count;
	uint64_t now_ns;
};

static void work(struct disk *disk, unsigned periods, uint64_t positioning_ms)
{
	for (; periods; periods--) {
		disk->now_ns += BIOQ_HEALTH_PERIOD_NS;
		disk->sample.positioning_ns = positioning_ms * NS_PER_MS;
		disk->sample.positioning_samples += 100;
		bioq_health_update(&disk->health, &disk->sample, disk->neighbours_ns,
				   disk->neighbour_count, disk->now_ns);
	}
}

static bool flagged(const struct disk *disk, enum bioq_health_flag flag)
{
	return bioq_health_flagged(&disk->health, flag, disk->now_ns);
}

static void a_lasting_slowdown_is_flagged_until_it_ends(void **state)
{
	const enum bioq_health_flag flag = BIOQ_HEALTH_SLOWER_THAN_BEFORE;
	struct disk disk = {};

	work(&disk, 100, 12);
	work(&disk, 3, 50);
	assert_true(flagged(&disk, flag));
	work(&disk, 100000, 30);
	assert_true(flagged(&disk, flag));
	assert_string_equal(bioq_health_describe(&disk.health, flag).text,
			    "positioning takes 30ms, against 12ms before");
	work(&disk, 1, 13);
	assert_false(flagged(&disk, flag));
}

static void a_stall_or_another_load_is_not(void **state)
{
	struct disk disk = {};

	work(&disk, 100, 5);
	work(&disk, 2, 4000);
	assert_false(flagged(&disk, BIOQ_HEALTH_SLOWER_THAN_BEFORE));
	work(&disk, 10, 13);
	assert_false(flagged(&disk, BIOQ_HEALTH_SLOWER_THAN_BEFORE));
}

static void a_drive_is_compared_with_the_median_of_two_or_more(void **state)
{
	struct disk disk = { .neighbours_ns = { 11 * NS_PER_MS, 90 * NS_PER_MS, 12 * NS_PER_MS },
			     .neighbour_count = 1 };

	work(&disk, 10, 45);
	assert_false(flagged(&disk, BIOQ_HEALTH_SLOWER_THAN_NEIGHBOURS));
	disk.neighbour_count = 3;
	work(&disk, 3, 45);
	assert_true(flagged(&disk, BIOQ_HEALTH_SLOWER_THAN_NEIGHBOURS));
	assert_false(flagged(&disk, BIOQ_HEALTH_SLOWER_THAN_BEFORE));
}

static void errors_are_flagged_for_a_day(void **state)
{
	struct disk disk = { .sample.errors = 2 };

	work(&disk, 1, 12);
	disk.now_ns += 23 * HOUR_NS;
	assert_true(flagged(&disk, BIOQ_HEALTH_ERRORS));
	disk.now_ns += HOUR_NS;
	assert_false(flagged(&disk, BIOQ_HEALTH_ERRORS));
	disk.sample.errors++;
	work(&disk, 1, 12);
	assert_string_equal(bioq_health_describe(&disk.health, BIOQ_HEALTH_ERRORS).text,
			    "1 request failed recently");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_lasting_slowdown_is_flagged_until_it_ends),
		cmocka_unit_test(a_stall_or_another_load_is_not),
		cmocka_unit_test(a_drive_is_compared_with_the_median_of_two_or_more),
		cmocka_unit_test(errors_are_flagged_for_a_day),
	};

	return cmocka_run_group_tests(tests, nullptr, nullptr);
}
