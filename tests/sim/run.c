/* run.c - runs a scenario's jobs against the simulator, and takes their figures. */
#include <assert.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "lib/random.h"
#include "tests/sim/scenario.h"

static constexpr uint64_t MINUTE_NS = 60 * NS_PER_S;
static constexpr uint64_t LOOK_INTERVAL_NS = 100 * NS_PER_MS;

/* One of a worker's places for a request, and for the write or flush that follows it. */
struct io_slot {
	struct bioq_req req;
	struct worker *worker;
	uint64_t began_ns; /* BIOQ_NEVER: it is free */
	uint64_t ready_ns;
	uint64_t bytes;
	uint64_t own_flush_mark_ns; /* own_flush_ns() at began_ns */
	TAILQ_ENTRY(io_slot) link;
};

TAILQ_HEAD(io_slots, io_slot);

/* What a job's workers count together. */
struct group {
	const struct job *job;
	struct figures *figures;
	struct bioq_histogram latency;
	unsigned outstanding;
	uint64_t progress_ns; /* its last answer, or the end of its last rest */
};

struct worker {
	struct group *group;
	struct cursor cursor;
	uint64_t arrival_random;
	uint64_t allowed_ns; /* by its rate, its pauses and its stops */
	uint64_t due_ns;     /* when it next submits */
	unsigned outstanding;
	unsigned burst_sent;
	struct io_slots free, continuing;
	struct io_slot *slots;
};

struct run {
	struct scenario *scenario;
	struct bioq_sim *sim;
	uint64_t random;
	struct bioq_tenant *tenants[SCENARIO_EXPORTS_MAX];
	struct group groups[SCENARIO_JOBS_MAX];
	struct worker *workers;
	unsigned worker_count;
	uint64_t due_ns; /* no worker's is earlier */
	bool measuring;

	unsigned own_flushes; /* in the drive */
	uint64_t own_flush_since_ns, own_flush_sum_ns;
	uint64_t sent_ns[BIOQ_DRIVE_DEPTH_MAX];
};

static double ms(uint64_t ns)
{
	return (double)ns / NS_PER_MS;
}

static bool logs(const struct run *run)
{
	return run->sim->now_ns < run->scenario->log_until_ns &&
	       run->sim->now_ns >= run->scenario->log_from_ns;
}

static void log_event(const struct run *run, const char *event, const struct bioq_req *req,
		      enum bioq_op op, uint64_t offset, uint64_t bytes, uint64_t since_ns)
{
	const char *who =
		req ? container_of(req, const struct io_slot, req)->worker->group->job->name
		    : "bioqd";

	printf("%12.3f ms  %-8s %-14s %-5s %14.3f MiB %6" PRIu64 " KiB  %9.3f ms\n",
	       ms(run->sim->now_ns), event, who ?: "job", bioq_op_name(op), (double)offset / MIB,
	       bytes / KIB, ms(run->sim->now_ns - since_ns));
}

/* For how long so far a flush of the scheduler's own has been in the drive. */
static uint64_t own_flush_ns(const struct run *run)
{
	return run->own_flush_sum_ns +
	       (run->own_flushes ? run->sim->now_ns - run->own_flush_since_ns : 0);
}

static void count_own_flush(struct run *run, int change)
{
	run->own_flush_sum_ns = own_flush_ns(run);
	run->own_flush_since_ns = run->sim->now_ns;
	run->own_flushes += change;
	run->scenario->own_flush_count += run->measuring && change > 0;
}

static void on_issued(void *context, const struct bioq_cmd *cmd, struct bioq_model_cmd *as)
{
	struct run *run = context;
	const struct bioq_req *req = cmd->segment_count ? cmd->segments[0].req : nullptr;

	run->sent_ns[cmd->slot] = run->sim->now_ns;
	if (!req)
		count_own_flush(run, 1);
	if (logs(run))
		log_event(run, "dispatch", req, cmd->op, cmd->offset, cmd->bytes,
			  req ? req->timing.arrived_ns : run->sim->now_ns);
}

static int on_finished(void *context, const struct bioq_cmd *cmd, struct bioq_model_cmd *as)
{
	struct run *run = context;
	const struct bioq_req *req = cmd->segment_count ? cmd->segments[0].req : nullptr;

	if (!req)
		count_own_flush(run, -1);
	if (logs(run))
		log_event(run, "complete", req, cmd->op, cmd->offset, cmd->bytes,
			  run->sent_ns[cmd->slot]);
	return 0;
}

static void note_progress(const struct run *run, struct group *group)
{
	uint64_t since_ns = MAX(group->progress_ns, run->scenario->warm_up_ns);

	if (run->measuring && group->outstanding)
		group->figures->longest_pause_ms =
			MAX(group->figures->longest_pause_ms, ms(run->sim->now_ns - since_ns));
	group->progress_ns = run->sim->now_ns;
}

static void note_latency(const struct run *run, const struct io_slot *slot)
{
	struct group *group = slot->worker->group;
	uint64_t target_ns = run->scenario->settings.latency_target_ns;
	uint64_t latency_ns = run->sim->now_ns - slot->began_ns;
	uint64_t flush_ns = own_flush_ns(run) - slot->own_flush_mark_ns;

	bioq_histogram_add(&group->latency, latency_ns);
	if (latency_ns <= target_ns)
		return;
	group->figures->late_count++;
	group->figures->own_flush_late_count +=
		flush_ns > target_ns || latency_ns - flush_ns <= target_ns;
}

static void measure(const struct run *run, const struct io_slot *slot)
{
	struct figures *figures = slot->worker->group->figures;
	uint64_t minute = (run->sim->now_ns - run->scenario->warm_up_ns) / MINUTE_NS;
	double mb = (double)slot->bytes * 1e-6;

	note_latency(run, slot);
	figures->count++;
	figures->mb_per_s += mb;
	if (minute < SCENARIO_MINUTES_MAX)
		figures->minute_mb_per_s[minute] += mb / 60;
	for (unsigned cause = 0; cause < BIOQ_CAUSE_COUNT; cause++)
		figures->cause_ms[cause] += (double)slot->req.timing.wait_ns[cause];
}

static bool burst_is_sent(const struct worker *worker)
{
	return worker->burst_sent && worker->burst_sent == worker->group->job->burst_count;
}

static void plan(struct run *run, struct worker *worker)
{
	const struct io_slot *free = TAILQ_FIRST(&worker->free);
	const struct io_slot *continuing = TAILQ_FIRST(&worker->continuing);

	worker->due_ns = continuing ? continuing->ready_ns : BIOQ_NEVER;
	if (free && !burst_is_sent(worker)) {
		uint64_t due_ns = MAX(MAX(free->ready_ns, worker->allowed_ns), run->sim->now_ns);
		uint64_t running_ns = job_running_ns(worker->group->job, due_ns);

		if (running_ns > due_ns)
			worker->allowed_ns = running_ns;
		worker->due_ns = MIN(worker->due_ns, running_ns);
	}
	run->due_ns = MIN(run->due_ns, worker->due_ns);
}

/* Turns an answered request into the write or flush that follows it, if one does. */
static bool follow_up(const struct run *run, struct io_slot *slot)
{
	const struct worker *worker = slot->worker;
	const struct job *job = worker->group->job;
	struct bioq_req *req = &slot->req;
	bool ends_burst = burst_is_sent(worker) && worker->outstanding == 1;

	if (req->op == BIOQ_OP_READ && job->copy_by > 0) {
		req->op = BIOQ_OP_WRITE;
		req->offset += round_down(
			(uint64_t)(job->copy_by * (double)run->scenario->spec.size_bytes), MIB);
		return true;
	}
	if (req->op == BIOQ_OP_FLUSH || !(job->flushes || (ends_burst && job->burst_flushes)))
		return false;
	*req = (struct bioq_req){ .tenant = req->tenant, .op = BIOQ_OP_FLUSH };
	return true;
}

static void release(struct run *run, struct io_slot *slot)
{
	struct worker *worker = slot->worker;
	const struct job *job = worker->group->job;

	if (run->measuring)
		measure(run, slot);
	note_progress(run, worker->group);
	worker->group->outstanding--;
	if (--worker->outstanding == 0 && burst_is_sent(worker)) {
		worker->burst_sent = 0;
		worker->allowed_ns = MAX(worker->allowed_ns, slot->ready_ns + job->burst_pause_ns);
	}
	slot->began_ns = BIOQ_NEVER;
	slot->ready_ns += job->think_ns;
	TAILQ_INSERT_TAIL(&worker->free, slot, link);
}

static void on_done(void *context, struct bioq_req *req)
{
	struct run *run = context;
	struct io_slot *slot = container_of(req, struct io_slot, req);
	uint64_t trip_ns = run->scenario->round_trip_ns;

	if (logs(run))
		log_event(run, "answer", req, req->op, req->offset, req->bytes, slot->began_ns);
	slot->worker->group->figures->error_count += req->error != 0;
	slot->ready_ns =
		run->sim->now_ns + trip_ns / 2 + bioq_random_below(&run->random, trip_ns + 1);
	if (follow_up(run, slot))
		TAILQ_INSERT_TAIL(&slot->worker->continuing, slot, link);
	else
		release(run, slot);
	plan(run, slot->worker);
}

/* To a steady worker's first request, it is a random part of its interval. */
static void draw_next_arrival(struct worker *worker)
{
	const struct job *job = worker->group->job;

	if (job->per_s <= 0)
		return;

	double fraction = bioq_random_fraction(&worker->arrival_random);
	double intervals = !job->steady ? -log(1 - fraction) : worker->cursor.count ? 1 : fraction;

	worker->allowed_ns += (uint64_t)(intervals * NS_PER_S / job->per_s);
}

static struct io_slot *begin_request(struct run *run, struct worker *worker)
{
	struct io_slot *slot = TAILQ_FIRST(&worker->free);
	const struct job *job = worker->group->job;

	TAILQ_REMOVE(&worker->free, slot, link);
	slot->req.tenant = run->tenants[job->export];
	slot->req.op = job->op;
	slot->req.flags = job->fua ? BIOQ_REQ_FUA : 0;
	cursor_next(&worker->cursor, job, &slot->req);
	slot->bytes = slot->req.bytes;
	slot->began_ns = run->sim->now_ns;
	slot->own_flush_mark_ns = own_flush_ns(run);
	if (worker->group->outstanding++ == 0)
		worker->group->progress_ns = run->sim->now_ns;
	worker->outstanding++;
	worker->burst_sent += job->burst_count > 0;
	draw_next_arrival(worker);
	return slot;
}

static void submit(struct run *run, struct worker *worker)
{
	uint64_t now_ns = run->sim->now_ns;
	struct io_slot *slot = TAILQ_FIRST(&worker->continuing);

	if (slot && slot->ready_ns <= now_ns)
		TAILQ_REMOVE(&worker->continuing, slot, link);
	else
		slot = begin_request(run, worker);
	if (logs(run))
		log_event(run, "submit", &slot->req, slot->req.op, slot->req.offset,
			  slot->req.bytes, slot->began_ns);
	bioq_sched_submit(run->sim->sched, &slot->req, now_ns);
	plan(run, worker);
}

static void submit_due(struct run *run)
{
	uint64_t due_ns = BIOQ_NEVER;

	for (struct worker *worker = run->workers; worker < run->workers + run->worker_count;
	     worker++) {
		while (worker->due_ns <= run->sim->now_ns)
			submit(run, worker);
		due_ns = MIN(due_ns, worker->due_ns);
	}
	run->due_ns = due_ns;
}

static void run_until(struct run *run, uint64_t end_ns)
{
	struct scenario *scenario = run->scenario;
	uint64_t look_ns = 0;

	/* Looking adds no event, which would hide a wake-up that the scheduler failed to ask for.
	 */
	while (run->sim->now_ns < end_ns) {
		if (run->due_ns <= run->sim->now_ns)
			submit_due(run);
		bioq_sim_step(run->sim, MIN(run->due_ns, end_ns));
		if (run->sim->now_ns >= MIN(look_ns, end_ns)) {
			look_ns = run->sim->now_ns + LOOK_INTERVAL_NS;
			bioq_sched_report(run->sim->sched, &scenario->report, run->sim->now_ns);
			scenario->seemed_nonrot |= scenario->report.seekless;
		}
	}
}

static void start_worker(struct run *run, struct group *group, unsigned number)
{
	struct worker *worker = &run->workers[run->worker_count++];
	const struct job *job = group->job;
	unsigned depth = MAX(job->depth, 1U);
	uint64_t random =
		(run->scenario->seed * SCENARIO_JOBS_MAX + (uint64_t)(group - run->groups)) * 1000 +
		number;

	worker->group = group;
	cursor_init(&worker->cursor, job, number, run->scenario->spec.size_bytes,
		    bioq_random(&random));
	worker->arrival_random = bioq_random(&random);
	worker->slots = calloc(depth, sizeof(*worker->slots));
	assert(worker->slots);
	TAILQ_INIT(&worker->free);
	TAILQ_INIT(&worker->continuing);
	for (struct io_slot *slot = worker->slots; slot < worker->slots + depth; slot++) {
		slot->worker = worker;
		slot->began_ns = BIOQ_NEVER;
		TAILQ_INSERT_TAIL(&worker->free, slot, link);
	}
	draw_next_arrival(worker);
	plan(run, worker);
}

static void start_jobs(struct run *run)
{
	struct scenario *scenario = run->scenario;
	unsigned count = 1;

	for (unsigned i = 0; i < scenario->job_count; i++)
		count += MAX(scenario->jobs[i].workers, 1U);
	run->workers = calloc(count, sizeof(*run->workers));
	assert(run->workers);
	for (unsigned i = 0; i < scenario->job_count; i++) {
		run->groups[i].job = &scenario->jobs[i];
		run->groups[i].figures = &scenario->of_job[i];
		scenario->of_job[i] = (struct figures){};
		for (unsigned number = 0; number < MAX(scenario->jobs[i].workers, 1U); number++)
			start_worker(run, &run->groups[i], number);
	}
}

/* Without this, a job that is never answered would show no latency at all. */
static void note_unanswered(const struct run *run, const struct worker *worker)
{
	uint64_t late_ns =
		saturating_sub(run->sim->now_ns, run->scenario->settings.latency_target_ns);

	for (unsigned i = 0; i < MAX(worker->group->job->depth, 1U); i++)
		if (worker->slots[i].began_ns < late_ns)
			note_latency(run, &worker->slots[i]);
}

static void sum_up(const struct run *run, struct group *group)
{
	const struct bioq_histogram *latency = &group->latency;
	struct figures *figures = group->figures;
	double seconds = (double)run->scenario->measured_ns / NS_PER_S;
	double error_percent = 2.5 * sqrt(99 / (double)MAX(latency->count, UINT64_C(1)));

	note_progress(run, group);
	figures->per_s = (double)figures->count / seconds;
	figures->mb_per_s /= seconds;
	figures->mean_ms = ms(bioq_histogram_mean(latency));
	figures->p99_ms = ms(bioq_histogram_percentile(latency, 99));
	figures->p99_low_ms = ms(bioq_histogram_percentile(latency, 99 - error_percent));
	figures->p99_high_ms =
		ms(bioq_histogram_percentile(latency, MIN(99 + error_percent, 100.0)));
	figures->max_ms = ms(latency->max_ns);
	for (unsigned cause = 0; cause < BIOQ_CAUSE_COUNT; cause++)
		figures->cause_ms[cause] /= (double)(MAX(figures->count, UINT64_C(1)) * NS_PER_MS);
}

/* Adds the drive time so far to the scenario's figures, `sign` times.  Returns the exports' sum. */
static double add_busy_times(const struct run *run, double sign)
{
	struct scenario *scenario = run->scenario;
	double sum_ns = 0;
	struct bioq_load load;

	scenario->drive_busy +=
		sign * (double)bioq_model_busy_ns(run->sim->model) / (double)scenario->measured_ns;
	for (unsigned i = 0; i < SCENARIO_EXPORTS_MAX; i++) {
		bioq_tenant_report(run->tenants[i], &load, run->sim->now_ns);
		sum_ns += scenario->share[i] += sign * (double)load.busy_ns;
	}
	return sum_ns;
}

static void warm_up_and_measure(struct run *run)
{
	struct scenario *scenario = run->scenario;
	struct bioq_stream_report streams[BIOQ_STREAMS_MAX];

	if (scenario->frozen_for_ns) {
		assert(scenario->frozen_from_ns <= scenario->warm_up_ns);
		run_until(run, scenario->frozen_from_ns);
		bioq_model_freeze(run->sim->model,
				  scenario->frozen_from_ns + scenario->frozen_for_ns);
	}
	run_until(run, scenario->warm_up_ns);
	add_busy_times(run, -1);
	run->measuring = true;
	run_until(run, scenario->warm_up_ns + scenario->measured_ns);

	double busy_ns = add_busy_times(run, 1);

	for (unsigned i = 0; i < SCENARIO_EXPORTS_MAX; i++) {
		scenario->share[i] /= busy_ns;
		scenario->stream_count +=
			bioq_tenant_streams(run->tenants[i], streams, run->sim->now_ns);
	}
	for (unsigned i = 0; i < run->worker_count; i++)
		note_unanswered(run, &run->workers[i]);
	for (unsigned i = 0; i < scenario->job_count; i++)
		sum_up(run, &run->groups[i]);
	run->measuring = false;
}

void scenario_run(struct scenario *scenario)
{
	struct run *run = calloc(1, sizeof(*run));
	const struct bioq_sim_hooks hooks = {
		.done = on_done, .issued = on_issued, .finished = on_finished, .context = run
	};

	assert(run);
	run->scenario = scenario;
	run->random = scenario->seed;
	run->sim = bioq_sim_new(&scenario->spec, &scenario->settings, &hooks);
	assert(run->sim);
	run->sim->host = scenario->host;
	scenario->drive_busy = 0;
	scenario->own_flush_count = scenario->stream_count = 0;
	scenario->seemed_nonrot = false;
	for (unsigned i = 0; i < SCENARIO_EXPORTS_MAX; i++) {
		run->tenants[i] = bioq_tenant_new(run->sim->sched, i + 1, &scenario->exports[i]);
		scenario->share[i] = 0;
	}
	start_jobs(run);

	warm_up_and_measure(run);
	while (bioq_sim_step(run->sim, BIOQ_NEVER))
		;

	for (unsigned i = 0; i < run->worker_count; i++)
		free(run->workers[i].slots);
	for (unsigned i = 0; i < SCENARIO_EXPORTS_MAX; i++)
		bioq_tenant_free(run->tenants[i]);
	bioq_sim_free(run->sim);
	free(run->workers);
	free(run);
}
