/* drive.c - starts and ends a drive's threads, and carries the main thread's calls to them. */
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "daemon/control/observer.h"
#include "daemon/drive/engine.h"
#include "daemon/log.h"

/* A drive's thread never waits for its device, so this is only ever reached by a fault. */
#define CALL_PATIENCE_S 3

struct launch {
	struct drive *drive;
	sem_t settled;
	int code;
	struct bioq_error *error;
};

static int set_up_thread(struct drive *drive, struct bioq_error *error)
{
	int code = loop_init(&drive->loop, error);

	if (code || !observer_add_drive(drive))
		return code;
	loop_destroy(&drive->loop);
	return bioq_fail(error, -ENOMEM, "out of memory");
}

static void *drive_main(void *argument)
{
	struct launch *launch = argument;
	struct drive *drive = launch->drive;
	int code = launch->code = set_up_thread(drive, launch->error);

	sem_post(&launch->settled);
	if (code)
		return nullptr;
	loop_run(&drive->loop);
	observer_remove_drive(drive);
	loop_destroy(&drive->loop);
	mailbox_post(drive->main_mailbox, &drive->engine->farewell);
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

static int start_threads(struct drive *drive, struct bioq_error *error)
{
	struct launch launch = { .drive = drive, .error = error };
	int code = worker_start(&drive->worker, "bioqd-worker");

	if (code)
		return explain_start_failure(code, error);
	sem_init(&launch.settled, 0, 0);
	code = thread_start(&drive->engine->thread, drive->name, drive_main, &launch);
	if (code) {
		explain_start_failure(code, error);
	} else {
		while (sem_wait(&launch.settled))
			;
		if ((code = launch.code))
			pthread_join(drive->engine->thread, nullptr);
	}
	sem_destroy(&launch.settled);
	if (code)
		worker_stop(&drive->worker);
	return code;
}

static void free_drive(struct drive *drive)
{
	if (drive->loop.mailbox.fd >= 0)
		mailbox_destroy(&drive->loop.mailbox);
	engine_free(drive);
	free(drive);
}

int drive_create(struct drive **created, const char *name,
		 const struct bioq_drive_settings *settings, struct mailbox *main_mailbox,
		 struct bioq_error *error)
{
	struct drive *drive = calloc(1, sizeof(*drive));

	if (!drive)
		return bioq_fail(error, -ENOMEM, "out of memory");
	snprintf(drive->name, sizeof(drive->name), "%s", name);
	drive->main_mailbox = main_mailbox;
	drive->settings = *settings;
	drive->latency_target_ns = settings->latency_target_ns;
	TAILQ_INIT(&drive->exports);

	int code = mailbox_init(&drive->loop.mailbox);

	if (code)
		explain_start_failure(code, error);
	else if ((code = engine_init(drive)))
		bioq_fail(error, code, "no memory for the drive's buffers; lower buffer_limit");
	else
		code = start_threads(drive, error);
	if (code)
		free_drive(drive);
	else
		*created = drive;
	return code;
}

static void on_thread_ended(struct message *message)
{
	struct engine *engine = container_of(message, struct engine, farewell);
	struct outcome *outcome = engine->destroyed;

	pthread_join(engine->thread, nullptr);
	worker_stop(&engine->drive->worker);
	free_drive(engine->drive);
	outcome->message.run(&outcome->message);
}

static void on_destroy(struct message *message)
{
	message->run = on_thread_ended;
	device_retire(container_of(message, struct engine, farewell));
}

void drive_destroy(struct drive *drive, struct outcome *outcome)
{
	outcome->code = 0;
	drive->engine->destroyed = outcome;
	drive->engine->farewell.run = on_destroy;
	mailbox_post(&drive->loop.mailbox, &drive->engine->farewell);
}

struct new_drive_settings {
	struct message message;
	struct drive *drive;
	struct bioq_drive_settings settings;
};

static void on_new_settings(struct message *message)
{
	struct new_drive_settings *news = container_of(message, struct new_drive_settings, message);
	struct drive *drive = news->drive;

	drive->latency_target_ns = news->settings.latency_target_ns;
	bioq_sched_configure(drive->sched, &news->settings, drive->loop.now_ns);
	engine_kick(drive->engine);
	free(news);
}

void drive_reconfigure(struct drive *drive)
{
	struct new_drive_settings *news = malloc(sizeof(*news));

	if (!news) {
		log_line(LOG_ERR, "drive \"%s\": out of memory; it keeps its settings",
			 drive->name);
		return;
	}
	*news = (struct new_drive_settings){ { .run = on_new_settings }, drive, drive->settings };
	mailbox_post(&drive->loop.mailbox, &news->message);
}

/* Whichever thread sets `claimed` first decides whether the function runs.  The other frees it. */
struct call {
	struct message message;
	struct drive *drive;
	void (*function)(struct drive *drive, void *argument);
	void *argument;
	atomic_bool claimed;
	sem_t finished;
};

static void free_call(struct call *call)
{
	sem_destroy(&call->finished);
	free(call);
}

static void on_call(struct message *message)
{
	struct call *call = container_of(message, struct call, message);

	if (atomic_exchange(&call->claimed, true)) {
		atomic_fetch_sub(&call->drive->engine->abandoned_calls, 1);
		free_call(call);
		return;
	}
	call->function(call->drive, call->argument);
	sem_post(&call->finished);
}

bool drive_call(struct drive *drive, void (*function)(struct drive *drive, void *argument),
		void *argument)
{
	struct call *call;
	struct timespec deadline;

	if (atomic_load(&drive->engine->abandoned_calls) || !(call = malloc(sizeof(*call))))
		return false;
	*call = (struct call){
		.message.run = on_call, .drive = drive, .function = function, .argument = argument
	};
	sem_init(&call->finished, 0, 0);
	clock_gettime(CLOCK_REALTIME, &deadline);
	deadline.tv_sec += CALL_PATIENCE_S;
	mailbox_post(&drive->loop.mailbox, &call->message);

	bool claimed_by_drive = false;

	while (claimed_by_drive ? sem_wait(&call->finished)
				: sem_timedwait(&call->finished, &deadline)) {
		if (errno != ETIMEDOUT)
			continue;
		if (!(claimed_by_drive = atomic_exchange(&call->claimed, true))) {
			atomic_fetch_add(&drive->engine->abandoned_calls, 1);
			return false;
		}
	}
	free_call(call);
	return true;
}
