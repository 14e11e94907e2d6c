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

static void zeroes_go_in_pieces(void **state)
{
	static struct scenario scenario;

	scenario_init(&scenario, "sata");
	scenario_add(&scenario, browser);
	scenario_add(&scenario, (struct job){ BIOQ_OP_ZERO, SCATTERED, GIB, .depth = 1 });
	scenario_run(&scenario);
	assert_at_most(scenario.of_job[0].mean_ms, 50);
}

static void count_done(void *context, struct bioq_req *req)
{
	--*(unsigned *)context;
}

static void submit_and_wait(struct bioq_sim *sim, struct bioq_req *requests, unsigned count,
			    unsigned *outstanding)
{
	*outstanding = count;
	for (unsigned i = 0; i < count; i++)
		bioq_sched_submit(sim->sched, &requests[i], sim->now_ns);
	while (*outstanding)
		bioq_sim_step(sim, BIOQ_NEVER);
}

/* As a file system commits: it writes, thinks for a while, and flushes. */
static uint64_t time_of_commits_ns(enum bioq_policy_id policy)
{
	static struct scenario scenario;
	static struct bioq_req requests[200];
	unsigned outstanding;

	scenario_init(&scenario, "sata");
	scenario.settings.policy = policy;

	struct bioq_sim *sim = bioq_sim_new(
		&scenario.spec, &scenario.settings,
		&(struct bioq_sim_hooks){ .done = count_done, .context = &outstanding });
	struct bioq_tenant *tenant = bioq_tenant_new(sim->sched, 1, &scenario.exports[0]);

	for (uint64_t offset = 0; offset < 8 * GIB;) {
		for (unsigned i = 0; i < ARRAY_SIZE(requests); i++, offset += MIB)
			requests[i] = (struct bioq_req){ .tenant = tenant,
							 .op = BIOQ_OP_WRITE,
							 .offset = offset,
							 .bytes = MIB };
		submit_and_wait(sim, requests, ARRAY_SIZE(requests), &outstanding);
		for (uint64_t until_ns = sim->now_ns + 10 * NS_PER_MS; sim->now_ns < until_ns;)
			bioq_sim_step(sim, until_ns);
		requests[0] = (struct bioq_req){ .tenant = tenant, .op = BIOQ_OP_FLUSH };
		submit_and_wait(sim, requests, 1, &outstanding);
	}

	uint64_t end_ns = sim->now_ns;

	bioq_tenant_free(tenant);
	bioq_sim_free(sim);
	return end_ns;
}

static void a_writer_is_not_paced_for_its_own_flush(void **state)
{
	assert_at_most((double)time_of_commits_ns(BIOQ_POLICY_ADAPTIVE),
		       1.01 * (double)time_of_commits_ns(BIOQ_POLICY_FIFO));
}

int main(void)
{
	struct CMUnitTest tests[ARRAY_SIZE(cases) + 2] = {
		[ARRAY_SIZE(cases)] = cmocka_unit_test(zeroes_go_in_pieces),
		cmocka_unit_test(a_writer_is_not_paced_for_its_own_flush)
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
		tests[i] = (struct CMUnitTest){ .name = cases[i].rule,
						.test_func = holds,
						.initial_state = &cases[i] };
	return cmocka_run_group_tests(tests, nullptr, nullptr);
}
