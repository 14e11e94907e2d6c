/* The simulated loads and hosts do what their descriptions say. */
#include "tests/sim/bounds.h"
#include "tests/sim/regret.h"

static struct scenario scenario;

static const struct figures *run_load(const char *name, const char *drive, const char *host)
{
	scenario_init(&scenario, drive);
	scenario.settings.policy = BIOQ_POLICY_FIFO;
	scenario.warm_up_ns = 4 * NS_PER_S;
	scenario.measured_ns = 20 * NS_PER_S;
	assert_true(scenario_set_host(&scenario, host));
	assert_true(scenario_add_loads(&scenario, name));
	scenario_run(&scenario);
	return scenario.of_job;
}

/* The offsets of a load's first requests, from its start. */
static const uint64_t *offsets_of(const char *name)
{
	static uint64_t offsets[128];
	struct cursor cursor;
	struct bioq_req req;

	scenario_init(&scenario, "sata");
	assert_true(scenario_add_loads(&scenario, name));
	cursor_init(&cursor, scenario.jobs, 0, scenario.spec.size_bytes, 1);
	for (size_t i = 0; i < ARRAY_SIZE(offsets); i++) {
		cursor_next(&cursor, scenario.jobs, &req);
		offsets[i] = req.offset - cursor.first_offset;
	}
	return offsets;
}

static void patterns_follow_fio(void **state)
{
	const uint64_t *offsets = offsets_of("objects");

	for (unsigned i = 1; i < 128; i++)
		assert_true((offsets[i] == offsets[i - 1] + 512 * KIB) == (i % 8 != 0));
	offsets = offsets_of("walk");
	for (unsigned i = 0; i < 128; i++)
		assert_int_equal(offsets[i] / (64 * MIB), i / 64);
	assert_int_equal(offsets_of("gappy-scrub")[2], 7 * MIB);
	offsets = offsets_of("backward-scan");
	assert_int_equal(offsets[0] - offsets[4], MIB);
}

static void rates_bursts_and_stops_are_kept(void **state)
{
	assert_near(run_load("cameras", "sata", "fast")->per_s, 96, 0.01);
	assert_near(run_load("people", "sata", "fast")->per_s, 10, 0.2);
	assert_int_equal(run_load("launch", "ssd", "fast")->count, 5 * 150);

	assert_near(run_load("upload", "sata", "fast")->per_s, 40, 0.01);
	scenario.jobs[0].on_ns = 15 * NS_PER_S;
	scenario.jobs[0].off_ns = 45 * NS_PER_S;
	scenario.measured_ns = 120 * NS_PER_S;
	scenario_run(&scenario);
	assert_near(scenario.of_job->per_s, 10, 0.01);
	assert_near(scenario.of_job->minute_mb_per_s[1], 10 * 1.048576, 0.01);
}

static void flushes_and_copies_reach_the_drive(void **state)
{
	assert_near(run_load("committer", "ssd,rpm=7200,flush_base=100ms", "fast")->per_s, 9.5,
		    0.05);
	assert_at_least(run_load("zfs-write", "sata,flush_base=3s", "fast")->max_ms, 3000);
	assert_near(run_load("copy", "ssd", "fast")->mb_per_s, 550 / 2.0, 0.05);
}

static void a_slow_or_late_host_delays_answers(void **state)
{
	assert_at_most(run_load("one-scan", "ssd", "fast")->max_ms, 0.4);
	assert_near(run_load("one-scan", "ssd", "slow")->mean_ms, 0.33 + 0.5, 0.05);
	assert_at_least(run_load("one-scan", "ssd", "late")->max_ms, 3.8);
}

static void a_late_timer_delays_a_capped_export(void **state)
{
	double pause_ms[2];

	for (unsigned late = 0; late < 2; late++) {
		scenario_init(&scenario, "ssd");
		scenario.exports[0].max_iops = 100;
		scenario.host.timer_slack_ns = late * NS_PER_S;
		scenario_add(&scenario, random_reader(1));
		scenario_run(&scenario);
		pause_ms[late] = scenario.of_job->longest_pause_ms;
	}
	assert_at_least(pause_ms[1], pause_ms[0] + 300);
}

/* Its figures are the baseline's own, so these rules can be missed only by a fault in them. */
static void fifo_has_no_regret_against_itself(void **state)
{
	static const enum rule relative[] = {
		RULE_WORK,	    RULE_GREEDY_SUM, RULE_NO_WORSE,
		RULE_NEEDLESS_COST, RULE_OWN_FLUSH,  RULE_SOLID_STATE
	};
	static struct drawn drawn;
	static struct baseline baseline;
	struct verdict verdicts[RULE_COUNT];
	unsigned late_count = 0;

	for (uint64_t seed = 1; seed <= 12; seed++) {
		scenario_draw(&drawn, seed, 0);
		drawn.scenario.settings.policy = BIOQ_POLICY_FIFO;
		baseline_measure(&baseline, &drawn.scenario);
		scenario_run(&drawn.scenario);
		regret_judge(verdicts, &drawn.scenario, &baseline);
		for (size_t i = 0; i < ARRAY_SIZE(relative); i++)
			assert_at_most(verdicts[relative[i]].regret, 1);
		late_count += verdicts[RULE_TARGET].regret > 1;
	}
	assert_true(late_count > 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(patterns_follow_fio),
		cmocka_unit_test(rates_bursts_and_stops_are_kept),
		cmocka_unit_test(flushes_and_copies_reach_the_drive),
		cmocka_unit_test(a_slow_or_late_host_delays_answers),
		cmocka_unit_test(a_late_timer_delays_a_capped_export),
		cmocka_unit_test(fifo_has_no_regret_against_itself),
	};

	return cmocka_run_group_tests(tests, nullptr, nullptr);
}
