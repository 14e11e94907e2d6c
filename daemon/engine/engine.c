/* engine.c - starts and ends a drive's threads, and answers the main thread's calls. */
#include <bsd/string.h>
#include <stdlib.h>

#include "daemon/engine/internal.h"

static void free_engine(struct engine *engine)
{
	if (engine->loop.mailbox.fd >= 0)
		mailbox_destroy(&engine->loop.mailbox);
	bioq_sched_free(engine->sched);
	free(engine->edges);
	pool_free(engine->pool);
	free(engine);
}

static void on_thread_ended(struct message *message)
{
	struct engine *engine = container_of(message, struct engine, destroy_message);
	struct completion *completion = engine->destroyed;

	pthread_join(engine->thread, nullptr);
	worker_stop(&engine->worker);
	free_engine(engine);
	completion->message.run(&completion->message);
}

static void *run_thread(void *argument)
{
	struct engine *engine = argument;

	loop_run(&engine->loop);
	loop_destroy(&engine->loop);
	engine->destroy_message.run = on_thread_ended;
	mailbox_post(engine->owner.mailbox, &engine->destroy_message);
	return nullptr;
}

static int explain_start_failure(int code, struct bioq_error *error)
{
	return bioq_fail(
		error, code,
		"cannot start the drive's threads: %s; raise the limits on tasks, open files "
		"and locked memory",
		strerror(-code));
}

static int start_threads(struct engine *engine, struct bioq_error *error)
{
	int code = loop_init(&engine->loop, error);

	if (code)
		return code;
	code = worker_start(&engine->worker, "bioqd-worker");
	if (!code) {
		code = thread_start(&engine->thread, engine->name, run_thread, engine);
		if (!code)
			return 0;
		worker_stop(&engine->worker);
	}
	loop_destroy(&engine->loop);
	return explain_start_failure(code, error);
}

static int set_up(struct engine *engine, const struct bioq_drive_settings *settings,
		  struct bioq_error *error)
{
	int code = mailbox_init(&engine->loop.mailbox);

	if (code)
		return explain_start_failure(code, error);
	TAILQ_INIT(&engine->exports);
	TAILQ_INIT(&engine->fencing);
	buffers_init(engine, settings->buffer_limit_bytes);
	device_init(engine);
	engine->pool = pool_new(settings->buffer_limit_bytes);
	engine->edges =
		aligned_alloc(SECTOR_BYTES_MAX, BIOQ_DRIVE_DEPTH_MAX * sizeof(*engine->edges));
	if (!engine->pool || !engine->edges || dispatch_init(engine, settings))
		return bioq_fail(error, -ENOMEM,
				 "no memory for the drive's buffers; lower buffer_limit");
	engine->stats = (struct drive_stats){ .name = engine->name,
					      .loop = &engine->loop,
					      .sched = engine->sched,
					      .health = engine->owner.health,
					      .latency_target_ns = settings->latency_target_ns };
	return start_threads(engine, error);
}

int engine_create(struct engine **created, const char *name,
		  const struct bioq_drive_settings *settings, const struct engine_owner *owner,
		  struct bioq_error *error)
{
	/* Large enough for calloc() to map it, so only the slots that get used take memory. */
	struct engine *engine = calloc(1, sizeof(*engine));

	if (!engine)
		return bioq_fail(error, -ENOMEM, "out of memory");
	strlcpy(engine->name, name, sizeof(engine->name));
	engine->owner = *owner;

	int code = set_up(engine, settings, error);

	if (code)
		free_engine(engine);
	else
		*created = engine;
	return code;
}

static void on_destroy(struct message *message)
{
	device_shut_down(container_of(message, struct engine, destroy_message));
}

void engine_destroy(struct engine *engine, struct completion *completion)
{
	completion->code = 0;
	engine->destroyed = completion;
	engine->destroy_message.run = on_destroy;
	mailbox_post(&engine->loop.mailbox, &engine->destroy_message);
}

static void configure(void *target, void *argument)
{
	struct engine *engine = target;
	const struct bioq_drive_settings *settings = argument;

	engine->stats.latency_target_ns = settings->latency_target_ns;
	bioq_sched_configure(engine->sched, settings, engine->loop.now_ns);
	engine_kick(engine);
}

void engine_configure(struct engine *engine, const struct bioq_drive_settings *settings)
{
	mailbox_call(&engine->loop.mailbox, configure, engine, settings, sizeof(*settings));
}

struct mailbox *engine_worker(struct engine *engine)
{
	return &engine->worker.mailbox;
}

static void fill_sample(struct job *job)
{
	struct drive_sample *sample = container_of(job, struct drive_sample, job);
	struct engine *engine = sample->engine;

	if (sample->check_device)
		device_check_present(engine);
	sample->now_ns = loop_clock(&engine->loop);
	sample->flush_failed = engine->lost_writes.flush_failed;
	bioq_sched_report(engine->sched, &sample->report, sample->now_ns);
	buffers_report(engine, nullptr, &sample->report.load);
	for (size_t i = 0; i < sample->export_count; i++)
		export_fill_sample(&sample->exports[i], sample->parts, sample->now_ns);
}

void engine_sample(struct engine *engine, struct drive_sample *sample)
{
	sample->engine = engine;
	sample->job.work = fill_sample;
	job_post(&engine->loop.mailbox, &sample->job, engine->owner.mailbox);
}
