/* scenario.c - setting scenarios up.  run.c runs them. */
#include "tests/sim/scenario.h"

#include <assert.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "lib/random.h"

static constexpr uint64_t MB = 1000000;

static uint64_t chosen_seed(void)
{
	const char *text = getenv("BIOQ_SEED");

	return text ? strtoull(text, nullptr, 0) : 1;
}

uint64_t scenario_seed(void)
{
	static bool printed;
	uint64_t seed = chosen_seed();

	if (!printed)
		printf("BIOQ_SEED=%" PRIu64 "\n", seed);
	printed = true;
	return seed;
}

void scenario_init(struct scenario *scenario, const char *drive)
{
	struct bioq_error error;

	*scenario = (struct scenario){ .seed = chosen_seed(),
				       .warm_up_ns = 10 * NS_PER_S,
				       .measured_ns = 60 * NS_PER_S,
				       .round_trip_ns = 60 * NS_PER_US };
	if (bioq_model_spec_parse(&scenario->spec, drive, &error)) {
		fprintf(stderr, "%s\n", error.text);
		abort();
	}
	bioq_drive_settings_init(&scenario->settings);
	for (unsigned i = 0; i < SCENARIO_EXPORTS_MAX; i++)
		bioq_export_settings_init(&scenario->exports[i]);
}

#define PICK(random, ...)                                                                          \
	((const uint64_t[]){ __VA_ARGS__ })[bioq_random_below(                                     \
		random, ARRAY_SIZE(((uint64_t[]){ __VA_ARGS__ })))]

void scenario_init_random(struct scenario *scenario, uint64_t seed)
{
	struct bioq_model_spec *spec = &scenario->spec;
	uint64_t random = seed;

	scenario_init(scenario, "nearline");
	scenario->seed = seed;
	spec->rpm = PICK(&random, 5400, 5900, 7200, 7200, 10000, 15000);
	spec->seek_max_ns = (12 + bioq_random_below(&random, 8)) * NS_PER_MS * 7200 / spec->rpm;
	spec->seek_min_ns = spec->seek_max_ns / (8 + bioq_random_below(&random, 16));
	spec->outer_bytes_per_s = (80 + bioq_random_below(&random, 221)) * MB;
	spec->inner_bytes_per_s = spec->outer_bytes_per_s / 2;
	spec->depth = PICK(&random, 1, 1, 4, 16, 32, 32, 64);
	spec->age_limit_ns = PICK(&random, 100 * NS_PER_MS, NS_PER_S, 4 * NS_PER_S, BIOQ_NEVER);
	spec->linger_ns = PICK(&random, 0, NS_PER_MS, 2 * NS_PER_MS);
	spec->read_ahead_bytes = PICK(&random, 512 * KIB, MIB, 2 * MIB, 4 * MIB);
	spec->prefetch_bytes = PICK(&random, 0, 0, MIB, 2 * MIB);
	spec->write_cache_bytes = PICK(&random, 0, 8 * MIB, 32 * MIB, 64 * MIB, 256 * MIB);
	spec->flush_ns = PICK(&random, 0, 10 * NS_PER_MS, 19 * NS_PER_MS);
	spec->sorts_by_seek = bioq_random_below(&random, 4) == 0;
	if (getenv("BIOQ_VERBOSE"))
		printf("drive %" PRIu64 ": %" PRIu64 " rpm, %" PRIu64 " MB/s, depth %" PRIu64
		       ", prefetch %" PRIu64 " MiB, write cache %" PRIu64 " MiB\n",
		       seed, spec->rpm, spec->outer_bytes_per_s / MB, spec->depth,
		       spec->prefetch_bytes / MIB, spec->write_cache_bytes / MIB);
}

const struct figures *scenario_add(struct scenario *scenario, struct job job)
{
	assert(scenario->job_count < SCENARIO_JOBS_MAX);
	scenario->jobs[scenario->job_count] = job;
	return &scenario->of_job[scenario->job_count++];
}

struct figures scenario_alone(const struct scenario *scenario, struct job job)
{
	struct scenario alone;

	scenario_init(&alone, "nearline");
	alone.seed = scenario->seed;
	alone.spec = scenario->spec;
	alone.host = scenario->host;
	alone.settings.policy = BIOQ_POLICY_FIFO;
	alone.measured_ns = job.per_s > 0 ? 300 * NS_PER_S : 10 * NS_PER_S;
	alone.warm_up_ns = 4 * NS_PER_S;
	scenario_add(&alone, job);
	scenario_run(&alone);
	return alone.of_job[0];
}
