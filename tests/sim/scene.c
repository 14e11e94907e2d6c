#include "tests/sim/scene.h"

#include <assert.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "lib/random.h"

#define MB UINT64_C(1000000)

/* One of a job's places for a request. */
struct seat {
	struct bioq_req req;
	struct runner *runner;
	uint64_t began_ns, ready_ns;
	bool owes_flush;
	TAILQ_ENTRY(seat) link;
};

struct runner {
	const struct job *job;
	struct figures *figures;
	uint64_t random;
	uint64_t position, postponed;
	uint64_t allowed_ns; /* by its rate */
	uint64_t answered_ns;
	TAILQ_HEAD(, seat) ready;
	struct seat *seats;
	struct bioq_histogram latency;
};

struct stage {
	struct scene *scene;
	struct bioq_sim *sim;
	struct bioq_tenant *tenants[SCENE_EXPORTS_MAX];
	struct runner runners[SCENE_JOBS_MAX];
};

uint64_t scene_seed(void)
{
	static bool printed;
	const char *text = getenv("BIOQ_SEED");
	uint64_t seed = text ? strtoull(text, nullptr, 0) : 1;

	if (!printed)
		printf("BIOQ_SEED=%" PRIu64 "\n", seed);
	printed = true;
	return seed;
}

void scene_init(struct scene *scene, const char *drive)
{
	struct bioq_error error;

	*scene = (struct scene){ .seed = scene_seed(),
				 .warm_up_ns = 10 * NS_PER_S,
				 .measured_ns = 60 * NS_PER_S,
				 .round_trip_ns = 60 * NS_PER_US };
	if (bioq_model_spec_parse(&scene->spec, drive, &error)) {
		fprintf(stderr, "%s\n", error.text);
		abort();
	}
	bioq_drive_settings_init(&scene->settings);
	for (unsigned i = 0; i < SCENE_EXPORTS_MAX; i++)
		bioq_export_settings_init(&scene->exports[i]);
}

#define PICK(random, ...)                                                                          \
	((const uint64_t[]){ __VA_ARGS__ })[bioq_random_below(                                     \
		random, ARRAY_SIZE(((uint64_t[]){ __VA_ARGS__ })))]

void scene_init_random(struct scene *scene, uint64_t seed)
{
	struct bioq_model_spec *spec = &scene->spec;
	uint64_t random = seed;

	scene_init(scene, "nearline");
	scene->seed = seed;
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

const struct figures *scene_add(struct scene *scene, struct job job)
{
	assert(scene->job_count < SCENE_JOBS_MAX);
	scene->jobs[scene->job_count] = job;
	return &scene->of_job[scene->job_count++];
}

static uint64_t advance(struct runner *runner, uint64_t blocks)
{
	runner->position += blocks * runner->job->bytes;
	return runner->position;
}

static uint64_t next_offset(struct runner *runner, uint64_t size_bytes)
{
	const struct job *job = runner->job;
	uint64_t postponed = runner->postponed;

	if (job->pattern == SCATTERED)
		return bioq_random_below(&runner->random, size_bytes / job->bytes) * job->bytes;
	if (job->pattern == SEQUENTIAL)
		return advance(runner, 1);
	runner->postponed = 0;
	if (postponed)
		return postponed;
	if (bioq_random_below(&runner->random, 4) == 0)
		runner->postponed = advance(runner, 1);
	return advance(runner, bioq_random_below(&runner->random, 8) ? 1 : 3);
}

static void note_pause(const struct stage *stage, struct runner *runner)
{
	uint64_t pause_ns = stage->sim->now_ns - MAX(runner->answered_ns, stage->scene->warm_up_ns);

	runner->figures->longest_pause_ms =
		MAX(runner->figures->longest_pause_ms, (double)pause_ns / NS_PER_MS);
	runner->answered_ns = stage->sim->now_ns;
}

static void measure(const struct stage *stage, const struct seat *seat)
{
	struct runner *runner = seat->runner;
	uint64_t latency_ns = stage->sim->now_ns - seat->began_ns;

	bioq_histogram_add(&runner->latency, latency_ns);
	note_pause(stage, runner);
	runner->figures->late_count += latency_ns > stage->scene->settings.latency_target_ns;
	for (unsigned cause = 0; cause < BIOQ_CAUSE_COUNT; cause++)
		runner->figures->cause_ms[cause] +=
			(double)seat->req.timing.wait_ns[cause] / NS_PER_MS;
}

static void on_done(void *context, struct bioq_req *req)
{
	struct stage *stage = context;
	struct seat *seat = container_of(req, struct seat, req);
	struct runner *runner = seat->runner;
	uint64_t now_ns = stage->sim->now_ns;
	uint64_t trip_ns = stage->scene->round_trip_ns;

	runner->figures->error_count += req->error != 0;
	seat->owes_flush = runner->job->flushes && req->op != BIOQ_OP_FLUSH;
	seat->ready_ns = now_ns + trip_ns / 2 + bioq_random_below(&runner->random, trip_ns + 1) +
			 (seat->owes_flush ? 0 : runner->job->think_ns);
	TAILQ_INSERT_TAIL(&runner->ready, seat, link);
	if (!seat->owes_flush && now_ns > stage->scene->warm_up_ns &&
	    now_ns <= stage->scene->warm_up_ns + stage->scene->measured_ns)
		measure(stage, seat);
}

static uint64_t due_ns(const struct runner *runner)
{
	const struct seat *seat = TAILQ_FIRST(&runner->ready);

	if (!seat)
		return BIOQ_NEVER;
	return seat->owes_flush ? seat->ready_ns : MAX(seat->ready_ns, runner->allowed_ns);
}

static void draw_next_moment(struct runner *runner)
{
	const struct job *job = runner->job;
	double intervals = job->steady ? 1 : -log(1 - bioq_random_fraction(&runner->random));

	if (job->per_s > 0)
		runner->allowed_ns += (uint64_t)(intervals * NS_PER_S / job->per_s);
}

static void submit(struct stage *stage, struct runner *runner)
{
	struct seat *seat = TAILQ_FIRST(&runner->ready);
	const struct job *job = runner->job;

	TAILQ_REMOVE(&runner->ready, seat, link);
	seat->req = (struct bioq_req){ .tenant = stage->tenants[job->export], .op = BIOQ_OP_FLUSH };
	if (!seat->owes_flush) {
		seat->req.op = job->op;
		seat->req.offset = next_offset(runner, stage->scene->spec.size_bytes);
		seat->req.bytes = job->bytes;
		seat->began_ns = stage->sim->now_ns;
		draw_next_moment(runner);
	}
	bioq_sched_submit(stage->sim->sched, &seat->req, stage->sim->now_ns);
}

static void play_until(struct stage *stage, uint64_t end_ns)
{
	while (stage->sim->now_ns < end_ns) {
		uint64_t next_ns = end_ns;

		for (unsigned i = 0; i < stage->scene->job_count; i++) {
			struct runner *runner = &stage->runners[i];

			while (due_ns(runner) <= stage->sim->now_ns)
				submit(stage, runner);
			next_ns = MIN(next_ns, due_ns(runner));
		}
		bioq_sim_step(stage->sim, next_ns);
	}
}

static void start_runner(struct stage *stage, unsigned number)
{
	struct scene *scene = stage->scene;
	struct runner *runner = &stage->runners[number];
	const struct job *job = runner->job = &scene->jobs[number];
	unsigned depth = MAX(job->depth, 1);

	runner->figures = &scene->of_job[number];
	*runner->figures = (struct figures){};
	runner->random = scene->seed * SCENE_JOBS_MAX + number;
	runner->position = round_down((uint64_t)(job->from * (double)scene->spec.size_bytes), MIB);
	runner->seats = calloc(depth, sizeof(*runner->seats));
	assert(runner->seats);
	TAILQ_INIT(&runner->ready);
	for (unsigned i = 0; i < depth; i++) {
		runner->seats[i].runner = runner;
		TAILQ_INSERT_TAIL(&runner->ready, &runner->seats[i], link);
	}
	draw_next_moment(runner);
}

static void sum_up(const struct stage *stage, struct runner *runner)
{
	const struct bioq_histogram *latency = &runner->latency;
	struct figures *figures = runner->figures;

	note_pause(stage, runner);
	figures->per_s = (double)latency->count * NS_PER_S / (double)stage->scene->measured_ns;
	figures->mb_per_s = figures->per_s * (double)runner->job->bytes / MB;
	figures->mean_ms = (double)bioq_histogram_mean(latency) / NS_PER_MS;
	figures->p99_ms = (double)bioq_histogram_percentile(latency, 99) / NS_PER_MS;
	figures->max_ms = (double)latency->max_ns / NS_PER_MS;
	for (unsigned cause = 0; cause < BIOQ_CAUSE_COUNT; cause++)
		figures->cause_ms[cause] /= (double)MAX(latency->count, 1);
}

/* Adds each export's drive time so far to its share, `sign` times. */
static double add_busy_times(const struct stage *stage, double sign)
{
	double sum_ns = 0;
	struct bioq_load load;

	for (unsigned i = 0; i < SCENE_EXPORTS_MAX; i++) {
		bioq_tenant_report(stage->tenants[i], &load, stage->sim->now_ns);
		sum_ns += stage->scene->share[i] += sign * (double)load.busy_ns;
	}
	return sum_ns;
}

static void perform(struct stage *stage)
{
	struct scene *scene = stage->scene;
	struct bioq_stream_report streams[BIOQ_STREAMS_MAX];

	if (scene->frozen_for_ns) {
		assert(scene->frozen_from_ns <= scene->warm_up_ns);
		play_until(stage, scene->frozen_from_ns);
		bioq_model_freeze(stage->sim->model, scene->frozen_from_ns + scene->frozen_for_ns);
	}
	play_until(stage, scene->warm_up_ns);
	add_busy_times(stage, -1);
	play_until(stage, scene->warm_up_ns + scene->measured_ns);

	double busy_ns = add_busy_times(stage, 1);

	scene->stream_count = 0;
	for (unsigned i = 0; i < SCENE_EXPORTS_MAX; i++) {
		scene->share[i] /= busy_ns;
		scene->stream_count +=
			bioq_tenant_streams(stage->tenants[i], streams, stage->sim->now_ns);
	}
	for (unsigned i = 0; i < scene->job_count; i++)
		sum_up(stage, &stage->runners[i]);
	bioq_sched_report(stage->sim->sched, &scene->report, stage->sim->now_ns);
}

void scene_run(struct scene *scene)
{
	struct stage *stage = calloc(1, sizeof(*stage));

	assert(stage);
	stage->scene = scene;
	stage->sim = bioq_sim_new(&scene->spec, &scene->settings,
				  &(struct bioq_sim_hooks){ .done = on_done, .context = stage });
	assert(stage->sim);
	stage->sim->path_ns = scene->path_ns;
	for (unsigned i = 0; i < SCENE_EXPORTS_MAX; i++) {
		stage->tenants[i] = bioq_tenant_new(stage->sim->sched, i + 1, &scene->exports[i]);
		scene->share[i] = 0;
	}
	for (unsigned i = 0; i < scene->job_count; i++)
		start_runner(stage, i);

	perform(stage);
	while (bioq_sim_step(stage->sim, BIOQ_NEVER))
		;

	for (unsigned i = 0; i < scene->job_count; i++)
		free(stage->runners[i].seats);
	for (unsigned i = 0; i < SCENE_EXPORTS_MAX; i++)
		bioq_tenant_free(stage->tenants[i]);
	bioq_sim_free(stage->sim);
	free(stage);
}

struct figures scene_alone(const struct scene *scene, struct job job)
{
	struct scene alone;

	scene_init(&alone, "nearline");
	alone.seed = scene->seed;
	alone.spec = scene->spec;
	alone.path_ns = scene->path_ns;
	alone.settings.policy = BIOQ_POLICY_FIFO;
	alone.measured_ns = job.per_s > 0 ? 300 * NS_PER_S : 10 * NS_PER_S;
	alone.warm_up_ns = 4 * NS_PER_S;
	scene_add(&alone, job);
	scene_run(&alone);
	return alone.of_job[0];
}
