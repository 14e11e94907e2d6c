/* Exports share a drive's time by weight and class, within their caps. */
#include "tests/sim/bounds.h"

static const char *const drives[] = { "nearline", "nearline-noncq" };
static struct scenario scenario;

/* A stream's rate, against its rate alone, is a measure of its share that the scheduler's own
 * accounts have no part in. */
static void check_weights(struct job heavy, struct job light, unsigned reading_stream)
{
	static const double ratios[] = { 2, 4, 10 };

	for (unsigned trial = 0; trial < 6 * BIOQ_POLICY_COUNT; trial++) {
		double ratio = ratios[trial / 2 % 3];

		scenario_init(&scenario, drives[trial % 2]);
		scenario.settings.policy = trial / 6;
		scenario.exports[0].weight = (uint64_t)(100 * ratio);
		scenario.measured_ns = 120 * NS_PER_S;
		scenario_add(&scenario, heavy);
		scenario_add(&scenario, job_in(light, 1));
		scenario_run(&scenario);
		assert_near(scenario.share[0], ratio / (ratio + 1), 0.05);
		assert_near(scenario.share[1], 1 / (ratio + 1), 0.05);
		/* Without a queue, the drive goes back between two reads to what is left in its
		 * cache. */
		bool alternates = trial % 2 && heavy.op == BIOQ_OP_WRITE;
		double tolerance = !alternates			       ? 0.15
				   : trial / 6 == BIOQ_POLICY_ADAPTIVE ? 0.25
								       : 0.5;

		if (reading_stream < 2)
			assert_near(scenario.of_job[reading_stream].mb_per_s /
					    scenario_alone(&scenario, scrub).mb_per_s,
				    scenario.share[reading_stream], tolerance);
	}
}

static void weights_hold_between_streams(void **state)
{
	check_weights(scrub, job_from(scrub, 0.3), 0);
}

static void weights_hold_between_a_stream_and_a_random_reader(void **state)
{
	check_weights(scrub, random_reader(8), 0);
	check_weights(random_reader(8), scrub, 1);
}

static void weights_hold_between_a_reader_and_a_cached_writer(void **state)
{
	check_weights(scrub, job_from(backup, 0.3), 0);
	check_weights(job_from(backup, 0.3), scrub, 1);
	check_weights(random_reader(1), backup, 2);
}

static void a_light_user_is_served_at_once_and_leaves_the_rest(void **state)
{
	for (unsigned trial = 0; trial < 2 * BIOQ_POLICY_COUNT; trial++) {
		scenario_init(&scenario, drives[trial % 2]);
		scenario.settings.policy = trial / 2;
		scenario_add(&scenario, browser);
		scenario_add(&scenario, job_in(scrub, 1));
		scenario_run(&scenario);
		assert_at_most(scenario.of_job[0].p99_ms, 45);
		assert_at_least(scenario.of_job[1].mb_per_s, 195);
	}
}

static void a_light_export_that_wakes_does_not_keep_out_a_heavy_one(void **state)
{
	scenario_init(&scenario, "nearline");
	scenario.exports[1].weight = 1;
	scenario_add(&scenario, random_reader(1));
	scenario_add(&scenario, (struct job){ BIOQ_OP_READ, SEQUENTIAL, 32 * MIB, .depth = 8,
					      .export = 1, .per_s = 0.05, .steady = true });
	scenario_run(&scenario);
	assert_at_most(scenario.of_job[0].max_ms, 200);
}

static void a_light_user_is_served_at_once_from_the_first_request_on(void **state)
{
	static const uint64_t weights[] = { 20, 100, 200, 1000 };

	for (unsigned trial = 0; trial < 2 * ARRAY_SIZE(weights); trial++) {
		scenario_init(&scenario, "nearline");
		scenario.exports[0].weight = weights[trial / 2];
		scenario.warm_up_ns = 0;
		scenario.measured_ns = 3 * NS_PER_S;
		scenario_add(&scenario, (struct job){ BIOQ_OP_READ, SCATTERED, 4 * KIB, .per_s = 4,
						      .steady = true });
		scenario_add(&scenario, job_in(scrub, trial % 2));
		scenario_run(&scenario);
		assert_at_most(scenario.of_job[0].max_ms, 40);
	}
}

static void a_stream_that_has_rested_does_not_spend_its_credit_in_one_turn(void **state)
{
	for (unsigned trial = 0; trial < 4; trial++) {
		const struct job bursts = { trial % 2 ? BIOQ_OP_READ : BIOQ_OP_WRITE,
					    SEQUENTIAL,
					    MIB,
					    .depth = 200,
					    .export = trial / 2,
					    .from = 0.1,
					    .think_ns = 4 * NS_PER_S };

		scenario_init(&scenario, "nearline");
		scenario_add(&scenario, random_reader(1));
		scenario_add(&scenario, bursts);
		scenario_run(&scenario);
		assert_at_most(scenario.of_job[0].max_ms, 150);
	}
}

static void a_probe_keeps_its_rate_beside_the_idle_class(void **state)
{
	const struct job probe = { BIOQ_OP_READ, SCATTERED, 4 * KIB, .depth = 4, .per_s = 30 };

	for (unsigned trial = 0; trial < 2 * BIOQ_POLICY_COUNT; trial++) {
		scenario_init(&scenario, drives[trial % 2]);
		scenario.settings.policy = trial / 2;
		scenario.exports[1].io_class = BIOQ_CLASS_IDLE;
		scenario_add(&scenario, probe);
		scenario_add(&scenario, job_in(random_reader(64), 1));
		scenario_run(&scenario);
		assert_near(scenario.of_job[0].per_s, 30, 0.08);
		assert_at_most(scenario.of_job[0].p99_ms, 60);
		assert_at_least(scenario.of_job[1].per_s, 30);
	}
}

static void alone_the_idle_class_gets_the_drive(void **state)
{
	const struct job jobs[] = { random_reader(64), scrub, backup };

	for (unsigned trial = 0; trial < 2 * ARRAY_SIZE(jobs); trial++) {
		scenario_init(&scenario, drives[trial % 2]);
		scenario.exports[0].io_class = BIOQ_CLASS_IDLE;
		scenario_add(&scenario, jobs[trial / 2]);
		scenario_run(&scenario);
		assert_at_least(scenario.of_job[0].per_s,
				0.97 * scenario_alone(&scenario, jobs[trial / 2]).per_s);
	}
}

static void a_higher_class_goes_first_yet_all_get_a_turn_within_max_wait(void **state)
{
	for (unsigned trial = 0; trial < 2 * BIOQ_POLICY_COUNT; trial++) {
		scenario_init(&scenario, drives[trial % 2]);
		scenario.settings.policy = trial / 2;
		scenario.settings.max_wait_ns = 2 * NS_PER_S;
		scenario.exports[0].io_class = BIOQ_CLASS_REALTIME;
		scenario.exports[1].weight = 10000;
		scenario.exports[2].io_class = BIOQ_CLASS_IDLE;
		scenario_add(&scenario, scrub);
		scenario_add(&scenario, job_in(random_reader(8), 1));
		scenario_add(&scenario, job_in(job_from(scan, 0.5), 2));
		scenario_run(&scenario);
		assert_at_least(scenario.share[0], 0.95);
		assert_at_most(scenario.of_job[1].longest_pause_ms, 2000);
		assert_at_most(scenario.of_job[2].longest_pause_ms, 2000);
	}
}

static void caps_hold_over_ten_seconds(void **state)
{
	static const char *const capped_drives[] = { "nearline", "nearline-noncq", "ssd" };

	for (unsigned trial = 0; trial < 3 * BIOQ_POLICY_COUNT; trial++) {
		scenario_init(&scenario, capped_drives[trial % 3]);
		scenario.settings.policy = trial / 3;
		scenario.measured_ns = 10 * NS_PER_S;
		scenario.exports[0].max_iops = 20;
		scenario.exports[1].max_bytes_per_s = 50000000;
		scenario_add(&scenario, random_reader(8));
		scenario_add(&scenario, job_in(scrub, 1));
		scenario_run(&scenario);
		assert_near(scenario.of_job[0].per_s, 20, 0.03);
		assert_near(scenario.of_job[1].mb_per_s, 50, 0.03);
		assert_at_least(scenario.of_job[1].cause_ms[BIOQ_CAUSE_RATE_LIMIT],
				scenario.of_job[1].mean_ms / 3);
	}
}

static void no_request_of_a_starved_export_waits_20_s(void **state)
{
	const struct job heavy_jobs[] = { random_reader(32), scrub };

	for (unsigned trial = 0; trial < 8 * BIOQ_POLICY_COUNT; trial++) {
		scenario_init(&scenario, drives[trial % 2]);
		scenario.settings.policy = trial / 8;
		scenario.exports[0].weight = 10000;
		scenario.exports[1].weight = 1;
		scenario.exports[1].io_class = trial / 2 % 2 ? BIOQ_CLASS_IDLE : BIOQ_CLASS_NORMAL;
		scenario_add(&scenario, heavy_jobs[trial / 4 % 2]);
		scenario_add(&scenario, job_in(random_reader(128), 1));
		scenario_run(&scenario);
		assert_at_most(scenario.of_job[1].max_ms, 20000);
		assert_at_least(scenario.share[0], 0.85);
	}
}

static void a_cap_slows_no_other_export_that_it_overlaps(void **state)
{
	for (unsigned writer = 0; writer < 2; writer++) {
		scenario_init(&scenario, "nearline");
		scenario.exports[1].max_bytes_per_s = 2 * MIB;
		scenario_add(&scenario,
			     (struct job){ writer ? BIOQ_OP_READ : BIOQ_OP_WRITE, SCATTERED,
					   8 * KIB, .span_bytes = 64 * MIB, .per_s = 20 });
		scenario_add(&scenario,
			     (struct job){ writer ? BIOQ_OP_WRITE : BIOQ_OP_READ, SEQUENTIAL, MIB,
					   .depth = 16, .export = 1, .span_bytes = 64 * MIB });
		scenario_run(&scenario);
		assert_at_most(scenario.of_job[0].max_ms, 100);
		assert_near(scenario.of_job[1].per_s, 2, 0.03);
	}
}

static void within_a_cap_light_requests_go_first(void **state)
{
	scenario_init(&scenario, "nearline");
	scenario.exports[0].max_iops = 20;
	scenario_add(&scenario,
		     (struct job){ BIOQ_OP_READ, SCATTERED, 4 * KIB, .per_s = 2, .steady = true });
	scenario_add(&scenario, (struct job){ BIOQ_OP_READ, SEQUENTIAL, 64 * KIB, .depth = 32 });
	scenario_run(&scenario);
	assert_at_most(scenario.of_job[0].max_ms, 250);
	assert_near(scenario.of_job[0].per_s + scenario.of_job[1].per_s, 20, 0.03);
}

static void zeroes_that_are_written_count_against_a_cap(void **state)
{
	scenario_init(&scenario, "nearline");
	scenario.exports[0].max_bytes_per_s = 10000000;
	scenario_add(&scenario, (struct job){ BIOQ_OP_ZERO, SEQUENTIAL, 4 * MIB, .depth = 4 });
	scenario_run(&scenario);
	assert_near(scenario.of_job[0].mb_per_s, 10, 0.03);
}

static void time_under_a_cap_is_not_taken_for_the_drives(void **state)
{
	scenario_init(&scenario, "nearline");
	scenario.exports[0].max_bytes_per_s = 2 * MIB;
	scenario_add(&scenario, (struct job){ BIOQ_OP_READ, SEQUENTIAL, MIB, .depth = 2 });
	scenario_add(&scenario, (struct job){ BIOQ_OP_READ, SCATTERED, 4 * KIB, .per_s = 1 });
	scenario_run(&scenario);
	assert_near(scenario.of_job[0].cause_ms[BIOQ_CAUSE_RATE_LIMIT], scenario.of_job[0].mean_ms,
		    0.05);
}

static void both_actuators_are_kept_busy(void **state)
{
	const struct job pairs[][2] = { { scrub, job_from(scrub, 0.55) },
					{ scan, job_from(scan, 0.55) } };

	for (unsigned trial = 0; trial < 2 * ARRAY_SIZE(pairs); trial++) {
		scenario_init(&scenario, "dual-actuator");
		scenario.measured_ns = 10 * NS_PER_S;
		scenario_add(&scenario, pairs[trial / 2][0]);
		scenario_add(&scenario, job_in(pairs[trial / 2][1], trial % 2));
		scenario_run(&scenario);
		for (unsigned i = 0; i < 2; i++)
			assert_at_least(
				scenario.of_job[i].mb_per_s,
				0.9 * scenario_alone(&scenario, pairs[trial / 2][i]).mb_per_s);
	}
}

/* The part of the first job's queue time that is put down to `cause`. */
static double part_blamed_on(enum bioq_cause cause, struct job waiter, struct job other)
{
	double sum_ms = 0;

	scenario_init(&scenario, "nearline-noncq");
	scenario_add(&scenario, waiter);
	scenario_add(&scenario, other);
	scenario_run(&scenario);
	for (unsigned i = 0; i < BIOQ_CAUSE_COUNT; i++)
		sum_ms += scenario.of_job[0].cause_ms[i];
	return scenario.of_job[0].cause_ms[cause] / sum_ms;
}

static void a_wait_is_put_down_to_its_cause(void **state)
{
	const struct job greedy = random_reader(1);
	const struct job scribbler = { BIOQ_OP_WRITE, SCATTERED, 4 * KIB, .depth = 8 };
	const struct job ponderer = { BIOQ_OP_READ, SEQUENTIAL,	 4 * KIB,
				      .from = 0.5,  .export = 1, .think_ns = 3 * NS_PER_MS };
	const struct job committer = { BIOQ_OP_WRITE, SCATTERED, 4 * KIB, .per_s = 5,
				       .flushes = true };

	assert_at_least(part_blamed_on(BIOQ_CAUSE_OTHER_EXPORT, greedy, job_in(scrub, 1)), 0.95);
	assert_at_least(part_blamed_on(BIOQ_CAUSE_STREAM, greedy, scrub), 0.95);
	assert_at_least(part_blamed_on(BIOQ_CAUSE_BACKLOG, random_reader(32), browser), 0.95);
	assert_at_most(part_blamed_on(BIOQ_CAUSE_STREAM, scribbler, random_reader(8)), 0);
	assert_at_least(part_blamed_on(BIOQ_CAUSE_ANTICIPATION, greedy, ponderer), 0.6);
	assert_at_least(part_blamed_on(BIOQ_CAUSE_FLUSH, browser, committer), 0.6);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(weights_hold_between_streams),
		cmocka_unit_test(weights_hold_between_a_stream_and_a_random_reader),
		cmocka_unit_test(weights_hold_between_a_reader_and_a_cached_writer),
		cmocka_unit_test(a_light_user_is_served_at_once_and_leaves_the_rest),
		cmocka_unit_test(a_light_export_that_wakes_does_not_keep_out_a_heavy_one),
		cmocka_unit_test(a_light_user_is_served_at_once_from_the_first_request_on),
		cmocka_unit_test(a_stream_that_has_rested_does_not_spend_its_credit_in_one_turn),
		cmocka_unit_test(a_probe_keeps_its_rate_beside_the_idle_class),
		cmocka_unit_test(alone_the_idle_class_gets_the_drive),
		cmocka_unit_test(a_higher_class_goes_first_yet_all_get_a_turn_within_max_wait),
		cmocka_unit_test(caps_hold_over_ten_seconds),
		cmocka_unit_test(no_request_of_a_starved_export_waits_20_s),
		cmocka_unit_test(a_cap_slows_no_other_export_that_it_overlaps),
		cmocka_unit_test(within_a_cap_light_requests_go_first),
		cmocka_unit_test(zeroes_that_are_written_count_against_a_cap),
		cmocka_unit_test(time_under_a_cap_is_not_taken_for_the_drives),
		cmocka_unit_test(both_actuators_are_kept_busy),
		cmocka_unit_test(a_wait_is_put_down_to_its_cause),

	};

	return cmocka_run_group_tests(tests, nullptr, nullptr);
}
