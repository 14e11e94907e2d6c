/* A quick slice of the regret search.  `bench/regret --seed N --long 0 --verbose` shows a miss. */
#include "tests/sim/bounds.h"
#include "tests/sim/regret.h"

static constexpr uint64_t SEED_COUNT = 60;

static void adaptive_keeps_every_rule(void **state)
{
	static struct drawn drawn;
	static struct baseline baseline;
	uint64_t first_seed = scenario_seed();
	unsigned missed_count = 0;

	for (uint64_t seed = first_seed; seed < first_seed + SEED_COUNT; seed++) {
		struct verdict verdicts[RULE_COUNT];

		scenario_draw(&drawn, seed, 0);
		baseline_measure(&baseline, &drawn.scenario);
		scenario_run(&drawn.scenario);
		regret_judge(verdicts, &drawn.scenario, &baseline);
		for (enum rule rule = 0; rule < RULE_COUNT; rule++) {
			if (verdicts[rule].regret > 1) {
				regret_print(&drawn, rule, &verdicts[rule]);
				missed_count++;
			}
		}
	}
	assert_int_equal(missed_count, 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = { cmocka_unit_test(adaptive_keeps_every_rule) };

	return cmocka_run_group_tests(tests, nullptr, nullptr);
}
