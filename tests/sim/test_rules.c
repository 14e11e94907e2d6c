/* For each rule of the adaptive policy, a case that goes wrong without it. */
#include "tests/sim/bounds.h"
#include "tests/sim/loads.h"

enum figure {
	PER_S_AT_LEAST,
	MEAN_MS_AT_MOST,
	P99_MS_AT_MOST,
};

struct rule_case {
	const char *rule, *drive, *loads;
	unsigned job;
	enum figure figure;
	double bound;
};

#define SLOW_DRIVE "sata,outer_rate=90MB/s,inner_rate=45MB/s"

static struct rule_case cases[] = {
	{ "a job that is held up still has neighbours", "sata", "backward-scan,cdn", 1,
	  P99_MS_AT_MOST, 100 },
	{ "a slow reader is a stream", "sata", "big-random,viewer", 1, P99_MS_AT_MOST, 100 },
	{ "a chain of reads stays together", "sata", "walk,launch", 1, P99_MS_AT_MOST, 25 },
	{ "sizes tell flows apart", "sata", "hot-region,launch", 1, MEAN_MS_AT_MOST, 5 },
	{ "the parts of a job join up", "sata", "small-writes,people", 0, PER_S_AT_LEAST, 430 },
	{ "a job's first requests are no light user", "sata", "hot-region", 0, PER_S_AT_LEAST,
	  705 },
	{ "nor are its requests to the other actuator", "dual-actuator", "random-16", 0,
	  PER_S_AT_LEAST, 255 },
	{ "a copy is one flow", "sata", "copy,one-scan", 0, PER_S_AT_LEAST, 35 },
	{ "writers share their flushes", "sata", "fsync-writers", 0, PER_S_AT_LEAST, 120 },
	{ "a log is no stream", "sata", "backup,committer", 1, PER_S_AT_LEAST, 63 },
	{ "bulk flows keep their floor beside a log", "sata", "backup,committer", 0, PER_S_AT_LEAST,
	  95 },
	{ "dense flows keep a queue", "sata", "gappy-scrub,people", 0, PER_S_AT_LEAST, 210 },
	{ "a read under the head goes next", "nearline-noncq", "readers", 0, PER_S_AT_LEAST, 1000 },
	{ "chained reads go one at a time", "sata", "readers", 0, PER_S_AT_LEAST, 1000 },
	{ "large requests are not merged", "sata", "backward-scan,cdn", 0, PER_S_AT_LEAST, 300 },
	{ "a reader waits for the cache to empty", "nearline-noncq", "backup,scrub", 1,
	  PER_S_AT_LEAST, 740 },
	{ "a write pays for time beyond its estimate", "sata,write_cache=0", "random-16,committer",
	  0, PER_S_AT_LEAST, 45 },
	{ "writes are paced", "sata", "zfs-write,people", 1, P99_MS_AT_MOST, 50 },
	{ "but not before they are measured", "sata", "backup,people", 0, PER_S_AT_LEAST, 185 },
	{ "each stall slows them more", SLOW_DRIVE, "backup,commits", 1, P99_MS_AT_MOST, 68 },
	{ "until that proves useless", "sata,writeback_delay=100ms,flush_log=70us", "backup,people",
	  0, PER_S_AT_LEAST, 155 },
	{ "zeroes go in pieces", "sata", "zeroes,people", 1, P99_MS_AT_MOST, 50 },
	{ "a deep queue is sorted in long sweeps", "sata", "random-128", 0, PER_S_AT_LEAST, 240 },
	{ "a run may go on before another starts", "sata", "objects,people", 0, PER_S_AT_LEAST,
	  175 },
	{ "two large reads fit any budget", "sata", "big-random,people", 0, PER_S_AT_LEAST, 66 },
};

static void holds(void **state)
{
	const struct rule_case *rule = *state;
	static struct scenario scenario;
	const struct figures *figures = &scenario.of_job[rule->job];

	scenario_init(&scenario, rule->drive);
	scenario.seed = 1;
	scenario.warm_up_ns = 5 * NS_PER_S;
	scenario.measured_ns = 20 * NS_PER_S;
	assert_true(scenario_add_loads(&scenario, rule->loads) &&
		    scenario_set_host(&scenario, "fast"));
	scenario_run(&scenario);
	if (rule->figure == PER_S_AT_LEAST)
		assert_at_least(figures->per_s, rule->bound);
	else
		assert_at_most(rule->figure == MEAN_MS_AT_MOST ? figures->mean_ms : figures->p99_ms,
			       rule->bound);
}

int main(void)
{
	struct CMUnitTest tests[ARRAY_SIZE(cases)];

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
		tests[i] = (struct CMUnitTest){ .name = cases[i].rule,
						.test_func = holds,
						.initial_state = &cases[i] };
	return cmocka_run_group_tests(tests, nullptr, nullptr);
}
