/* device.c - opens and closes a drive's backend, and keeps count of what its absences may have
 * lost.
 *
 *   CLOSED -> OPENING -> OPEN -> DRAINING -> CLOSING -> CLOSED
 *
 * A device leaves OPEN when it vanishes, or with a last flush when the drive ends.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "daemon/drive/engine.h"
#include "daemon/log.h"

/* One drive_open(): from the main thread to the drive's, the worker, and back the same way. */
struct opening {
	struct message message;
	struct worker_job job;
	struct engine *engine;
	struct outcome *outcome;
	char path[BIOQ_TEXT_SIZE];
	char identity[BACKEND_IDENTITY_SIZE]; /* empty: any disk */
	bool read_only;
	struct backend *backend;
	struct backend_info info;
};

/* Tells the main thread that the device has gone. */
struct obituary {
	struct message message;
	struct drive *drive;
	struct bioq_error why;
};

static void on_opened_in_main(struct message *message)
{
	struct opening *opening = container_of(message, struct opening, message);
	struct drive *drive = opening->engine->drive;
	struct outcome *outcome = opening->outcome;

	if (outcome->code) {
		drive->problem = outcome->error;
	} else {
		drive->state = DRIVE_ONLINE;
		drive->problem.text[0] = '\0';
		drive->info = opening->info;
	}
	free(opening);
	outcome->message.run(&outcome->message);
}

static void open_on_worker(struct worker_job *job)
{
	struct opening *opening = container_of(job, struct opening, job);
	struct outcome *outcome = opening->outcome;

	outcome->code = backend_open(&opening->backend, opening->path, opening->read_only,
				     &opening->engine->host, &outcome->error);
	if (outcome->code)
		return;
	opening->info = opening->backend->info;
	if (opening->identity[0] && strcmp(opening->identity, opening->info.identity) != 0) {
		opening->backend->ops->close(opening->backend);
		outcome->code = bioq_fail(&outcome->error, -ESTALE,
					  "%s is not the disk that it was before", opening->path);
	}
}

static void on_opened(struct worker_job *job)
{
	struct opening *opening = container_of(job, struct opening, job);
	struct engine *engine = opening->engine;
	struct drive *drive = engine->drive;
	const struct bioq_device_limits limits = {
		.sector_bytes = opening->info.sector_bytes,
		.depth = opening->info.depth,
		.command_bytes = MIN(opening->info.max_request_bytes, IO_BYTES_MAX),
	};

	engine->opening = nullptr;
	engine->state = opening->outcome->code ? DEVICE_CLOSED : DEVICE_OPEN;
	opening->message.run = on_opened_in_main;
	if (engine->state == DEVICE_OPEN) {
		engine->backend = opening->backend;
		drive->flush_failed = false;
		bioq_sched_set_limits(drive->sched, &limits);
	}
	mailbox_post(drive->main_mailbox, &opening->message);
	if (engine->state == DEVICE_OPEN && engine->backend->ops->start)
		engine->backend->ops->start(engine->backend);
}

static void on_open_wanted(struct message *message)
{
	struct opening *opening = container_of(message, struct opening, message);

	opening->engine->opening = opening;
	device_advance(opening->engine);
}

void drive_open(struct drive *drive, bool read_only, const char *identity, struct outcome *outcome)
{
	struct opening *opening = calloc(1, sizeof(*opening));

	if (!opening) {
		outcome->code = bioq_fail(&outcome->error, -ENOMEM, "out of memory");
		mailbox_post(drive->main_mailbox, &outcome->message);
		return;
	}
	opening->message.run = on_open_wanted;
	opening->job = (struct worker_job){ .work = open_on_worker, .done = on_opened };
	opening->engine = drive->engine;
	opening->outcome = outcome;
	opening->read_only = read_only;
	memcpy(opening->path, drive->settings.path, sizeof(opening->path));
	snprintf(opening->identity, sizeof(opening->identity), "%s", identity ? identity : "");
	mailbox_post(&drive->loop.mailbox, &opening->message);
}

static void on_cache_lost(struct backend_host *host)
{
	struct engine *engine = container_of(host, struct engine, host);

	if (engine->writes_flushed == engine->writes_answered)
		return;
	engine->writes_flushed = engine->writes_answered;
	engine->losses++;
	log_line(
		LOG_WARNING,
		"drive \"%s\": writes since the last flush may be lost; each client's next flush fails",
		host->name);
}

static void on_flush_failed(struct backend_host *host, int error)
{
	struct drive *drive = container_of(host, struct engine, host)->drive;

	if (!drive->flush_failed)
		log_line(
			LOG_ERR,
			"drive \"%s\": a flush failed (%s), so writes may be lost; every flush fails until the drive is opened again",
			drive->name, strerror(-error));
	drive->flush_failed = true;
}

static void on_gone_in_main(struct message *message)
{
	struct obituary *obituary = container_of(message, struct obituary, message);

	obituary->drive->state = DRIVE_GONE;
	obituary->drive->problem = obituary->why;
	free(obituary);
}

static void on_vanished(struct backend_host *host, const char *why)
{
	struct engine *engine = container_of(host, struct engine, host);
	struct drive *drive = engine->drive;
	struct obituary *obituary;
	struct export *export;
	struct client *client;

	if (engine->state != DEVICE_OPEN)
		return;
	engine->state = DEVICE_DRAINING;
	log_line(LOG_ERR,
		 "drive \"%s\" has gone: %s; its requests fail until a reload finds it again",
		 drive->name, why);
	if ((obituary = malloc(sizeof(*obituary)))) {
		*obituary = (struct obituary){ .message.run = on_gone_in_main, .drive = drive };
		bioq_fail(&obituary->why, -ENODEV, "%s", why);
		mailbox_post(drive->main_mailbox, &obituary->message);
	}
	TAILQ_FOREACH(export, &drive->exports, drive_link) {
		export->suspended = true;
		TAILQ_FOREACH(client, &export->clients, link)
			engine_cancel(client, -EIO);
	}
	engine_kick(engine);
}

static void close_on_worker(struct worker_job *job)
{
	struct backend *backend = container_of(job, struct engine, close_job)->backend;

	backend->ops->close(backend);
}

static void on_closed(struct worker_job *job)
{
	struct engine *engine = container_of(job, struct engine, close_job);

	engine->backend = nullptr;
	engine->state = DEVICE_CLOSED;
	on_cache_lost(&engine->host);
	device_advance(engine);
}

static void on_backend_stopped(struct message *message)
{
	struct engine *engine = container_of(message, struct engine, transition);

	worker_run(&engine->drive->worker, &engine->close_job, &engine->drive->loop.mailbox);
}

static void stop_backend(struct engine *engine)
{
	if (engine->backend->ops->stop)
		engine->backend->ops->stop(engine->backend, &engine->transition);
	else
		on_backend_stopped(&engine->transition);
}

static void on_last_flush(struct backend_io *io, int error)
{
	struct engine *engine = container_of(io, struct slot, io)->engine;

	if (error)
		on_flush_failed(&engine->host, error);
	engine->writes_flushed = engine->writes_answered; /* made safe, or reported */
	engine->outstanding--;
	engine_kick(engine);
}

static void send_last_flush(struct engine *engine)
{
	struct slot *slot = &engine->slots[0];

	slot->engine = engine;
	slot->io = (struct backend_io){ .op = BIOQ_OP_FLUSH, .done = on_last_flush };
	engine->owes_last_flush = false;
	engine->outstanding++;
	engine->backend->ops->submit(engine->backend, &slot->io);
}

void device_advance(struct engine *engine)
{
	struct drive *drive = engine->drive;

	if (engine->state == DEVICE_DRAINING && !engine->outstanding) {
		if (engine->owes_last_flush) {
			send_last_flush(engine);
		} else {
			engine->state = DEVICE_CLOSING;
			stop_backend(engine);
		}
	} else if (engine->state == DEVICE_CLOSED && engine->opening) {
		engine->state = DEVICE_OPENING;
		worker_run(&drive->worker, &engine->opening->job, &drive->loop.mailbox);
	} else if (engine->state == DEVICE_CLOSED && engine->retiring) {
		if (drive->flush_failed || engine->losses != engine->losses_reported)
			engine->destroyed->code =
				bioq_fail(&engine->destroyed->error, -EIO,
					  "the last flush failed, so writes may be lost");
		drive->loop.stopping = true;
	}
}

void device_retire(struct engine *engine)
{
	engine->retiring = true;
	if (engine->state == DEVICE_OPEN) {
		engine->state = DEVICE_DRAINING;
		engine->owes_last_flush = !engine->backend->info.read_only;
	}
	device_advance(engine);
}

void device_init(struct engine *engine)
{
	struct drive *drive = engine->drive;

	engine->host = (struct backend_host){ .name = drive->name,
					      .loop = &drive->loop,
					      .worker = &drive->worker,
					      .vanished = on_vanished,
					      .flush_failed = on_flush_failed,
					      .cache_lost = on_cache_lost };
	engine->transition.run = on_backend_stopped;
	engine->close_job = (struct worker_job){ .work = close_on_worker, .done = on_closed };
}
