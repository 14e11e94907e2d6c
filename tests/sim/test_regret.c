/* A quick slice of the regret search.  `bench/regret --seed N --long 0 --verbose` shows a miss. */
#include "tests/sim/bounds.h"
#include "tests/sim/regret.h"

static constexpr uint64_t SEED_COUNT = 60;

/* Misses whose causes are among the limits in docs/scheduling.md.  None may get worse. */
static const struct {
	uint64_t seed;
	enum rule rule;
	double regret;
} known_misses[] = {
	{ 7, RULE_TARGET, 3.3 },      /* same size and place as a greedy job */
	{ 7, RULE_NO_WORSE, 1.2 },    /* same size and place as a greedy job */
	{ 9, RULE_TARGET, 1.4 },      /* users that need half of a slow drive */
	{ 2, RULE_TARGET, 1.3 },      /* a few reads of a walk overtake the user in the drive */
	{ 10, RULE_TARGET, 2.1 },     /* same size and place as a greedy job */
	{ 15, RULE_TARGET, 2.6 },     /* a flush waits for the cache */
	{ 43, RULE_FLOOR, 1.4 },      /* flushes leave the cache little to sort */
	{ 60, RULE_GREEDY_SUM, 1.1 }, /* three greedy jobs behind a slow bridge */
	{ 60, RULE_FLOOR, 1.1 },      /* three greedy jobs behind a slow bridge */
};

static double regret_allowed(uint64_t seed, enum rule rule)
{
	for (size_t i = 0; i < ARRAY_SIZE(known_misses); i++)
		if (known_misses[i].seed == seed && known_misses[i].rule == rule)
			return known_misses[i].regret;
	return 1;
}

static void adaptive_keeps_every_rule(void **state)
{
	static struct drawn drawn;
	static struct baseline baseline;

	unsigned missed_count = 0;

	for (uint64_t seed = 1; seed <= SEED_COUNT; seed++) {
		struct verdict verdicts[RULE_COUNT];

		scenario_draw(&drawn, seed, 0);
		baseline_measure(&baseline, &drawn.scenario);
		scenario_run(&drawn.scenario);
		regret_judge(verdicts, &drawn.scenario, &baseline);
		for (enum rule rule = 0; rule < RULE_COUNT; rule++) {
			if (verdicts[rule].regret > regret_allowed(seed, rule)) {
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
