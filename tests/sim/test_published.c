/* The three results that the design comes from. */
#include "tests/sim/bounds.h"

static struct scenario scenario;

static void start(const char *drive, enum bioq_policy_id policy, uint64_t batch_size)
{
	scenario_init(&scenario, drive);
	scenario.settings.policy = policy;
	scenario.settings.batch_size = batch_size;
	scenario.measured_ns = 120 * NS_PER_S;
}

/* The reader's figures are of_job[0], and the scrub's of_job[1]. */
static void run_scrub(const char *drive, uint64_t batch_size)
{
	start(drive, BIOQ_POLICY_BIOQ, batch_size);
	scenario_add(&scenario, browser);
	scenario_add(&scenario, scrub);
	scenario_run(&scenario);
}

static void freebsd_a_plain_elevator_keeps_a_read_waiting_for_seconds(void **state)
{
	run_scrub("nearline-noncq", 0);
	assert_at_least(scenario.of_job[0].longest_pause_ms, 4000);
}

static void freebsd_a_batch_of_128_brings_that_near_70_ms(void **state)
{
	run_scrub("nearline-noncq", 128);
	assert_near(scenario.of_job[0].mean_ms, 70, 0.2);
	assert_at_least(scenario.of_job[1].mb_per_s, 180);
}

static void freebsd_with_ncq_the_limit_changes_little(void **state)
{
	run_scrub("nearline", 0);

	double unlimited_ms = scenario.of_job[0].mean_ms;

	run_scrub("nearline", 128);
	assert_at_least(scenario.of_job[0].mean_ms, 2000);
	assert_near(scenario.of_job[0].mean_ms, unlimited_ms, 0.1);
}

static struct figures run_video_cache(uint64_t batch_size, bool refreshes)
{
	start("nearline", BIOQ_POLICY_BIOQ, batch_size);
	scenario.settings.drive_depth = 1;
	scenario_add(&scenario, (struct job){ BIOQ_OP_READ, SCATTERED, MIB, .depth = 5 });
	if (refreshes)
		scenario_add(&scenario, (struct job){ BIOQ_OP_WRITE, SEQUENTIAL, MIB, .depth = 4,
						      .from = 0.05 });
	scenario_run(&scenario);
	return scenario.of_job[0];
}

static void netflix_the_limit_cuts_the_outliers_of_a_refresh(void **state)
{
	assert_at_least(run_video_cache(0, true).longest_pause_ms, 10000);
	assert_at_most(run_video_cache(128, true).max_ms, 1500);
}

static void netflix_without_a_refresh_it_costs_no_throughput(void **state)
{
	double unlimited_mb_per_s = run_video_cache(0, false).mb_per_s;

	assert_near(run_video_cache(128, false).mb_per_s, unlimited_mb_per_s, 0.02);
}

/* Returns their rate together, over the mean of their rates alone. */
static double run_two_scans(const char *drive, enum bioq_policy_id policy, unsigned second_export)
{
	const struct job second = job_from(scan, 0.35);

	start(drive, policy, 128);
	scenario.measured_ns = 30 * NS_PER_S;
	scenario_add(&scenario, scan);
	scenario_add(&scenario, job_in(second, second_export));
	scenario_run(&scenario);
	return (scenario.of_job[0].mb_per_s + scenario.of_job[1].mb_per_s) /
	       ((scenario_alone(&scenario, scan).mb_per_s +
		 scenario_alone(&scenario, second).mb_per_s) /
		2);
}

static void linux_two_scans_in_one_export_collapse_under_fifo(void **state)
{
	assert_at_most(run_two_scans("nearline-noncq", BIOQ_POLICY_FIFO, 0), 0.35);
}

static void linux_in_two_exports_they_do_not_under_any_policy(void **state)
{
	for (unsigned trial = 0; trial < 2 * BIOQ_POLICY_COUNT; trial++) {
		const char *drive = trial % 2 ? "nearline" : "nearline-noncq";

		assert_at_least(run_two_scans(drive, trial / 2, 1), 0.85);
		assert_near(scenario.share[0], scenario.share[1], 0.03);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(freebsd_a_plain_elevator_keeps_a_read_waiting_for_seconds),
		cmocka_unit_test(freebsd_a_batch_of_128_brings_that_near_70_ms),
		cmocka_unit_test(freebsd_with_ncq_the_limit_changes_little),
		cmocka_unit_test(netflix_the_limit_cuts_the_outliers_of_a_refresh),
		cmocka_unit_test(netflix_without_a_refresh_it_costs_no_throughput),
		cmocka_unit_test(linux_two_scans_in_one_export_collapse_under_fifo),
		cmocka_unit_test(linux_in_two_exports_they_do_not_under_any_policy),
	};

	return cmocka_run_group_tests(tests, nullptr, nullptr);
}
