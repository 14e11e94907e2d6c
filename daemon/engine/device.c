/* device.c - opens and closes a drive's backend.
 *
 *   CLOSED -> OPENING -> OPEN -> DRAINING -> CLOSING -> CLOSED
 *
 * A device leaves OPEN when it is removed or, with a final flush, when the engine is destroyed.
 */
#include <string.h>

#include "daemon/engine/internal.h"
#include "daemon/event/log.h"

static void open_on_worker(struct job *job)
{
	struct engine *engine = container_of(job, struct engine, open_job);
	struct open_request *request = engine->open_request;
	struct completion *result = &request->completion;

	result->code = backend_open(&request->backend, request->path, request->read_only,
				    &engine->host, &result->error);
	if (result->code)
		return;
	request->info = request->backend->info;
	if (request->identity[0] && strcmp(request->identity, request->info.identity) != 0) {
		request->backend->ops->close(request->backend);
		result->code = bioq_fail(&result->error, -ESTALE,
					 "%s is not the disk that it was before", request->path);
	}
}

void device_check_present(struct engine *engine)
{
	if (engine->state == DEVICE_OPEN && engine->backend->ops->check_present)
		engine->backend->ops->check_present(engine->backend);
}

static void on_opened(struct job *job)
{
	struct engine *engine = container_of(job, struct engine, open_job);
	struct open_request *request = engine->open_request;
	const struct bioq_device_limits limits = {
		.sector_bytes = request->info.sector_bytes,
		.depth = request->info.depth,
		.command_bytes = MIN(request->info.max_request_bytes, IO_BYTES_MAX),
		.fast_zero = request->info.can_fast_zero,
		.second_actuator_offset = request->info.second_actuator_offset,
	};

	engine->open_request = nullptr;
	engine->state = request->completion.code ? DEVICE_CLOSED : DEVICE_OPEN;
	if (engine->state == DEVICE_OPEN) {
		engine->backend = request->backend;
		lost_writes_note_open(&engine->lost_writes);
		bioq_sched_set_limits(engine->sched, &limits);
		if (engine->backend->ops->start)
			engine->backend->ops->start(engine->backend);
	}
	mailbox_post(engine->owner.mailbox, &request->completion.message);
	device_check_present(engine); /* its uevent may have come during the open */
}

static void on_open_request(struct message *message)
{
	struct open_request *request = container_of(message, struct open_request, message);

	request->engine->open_request = request;
	device_advance(request->engine);
}

void engine_open(struct engine *engine, struct open_request *request)
{
	request->engine = engine;
	request->message.run = on_open_request;
	mailbox_post(&engine->loop.mailbox, &request->message);
}

static void on_removed(struct backend_host *host, const char *why)
{
	struct engine *engine = container_of(host, struct engine, host);
	const struct engine_owner *owner = &engine->owner;
	struct engine_export *export;
	struct client *client;

	if (engine->state != DEVICE_OPEN)
		return;
	engine->state = DEVICE_DRAINING;
	log_line(LOG_ERR,
		 "drive \"%s\" has gone: %s; its requests fail until a reload finds it again",
		 engine->name, why);
	mailbox_call(owner->mailbox, owner->device_removed, owner->context, why, strlen(why) + 1);
	TAILQ_FOREACH(export, &engine->exports, link) {
		export->suspended = true;
		TAILQ_FOREACH(client, &export->clients, link)
			engine_cancel(client, -EIO);
	}
	engine_kick(engine);
}

static void close_on_worker(struct job *job)
{
	struct backend *backend = container_of(job, struct engine, close_job)->backend;

	backend->ops->close(backend);
}

static void on_closed(struct job *job)
{
	struct engine *engine = container_of(job, struct engine, close_job);

	engine->backend = nullptr;
	engine->state = DEVICE_CLOSED;
	lost_writes_note_cache_loss(&engine->lost_writes);
	device_advance(engine);
}

static void on_backend_stopped(struct message *message)
{
	struct engine *engine = container_of(message, struct engine, stopped_message);

	job_post(&engine->worker.mailbox, &engine->close_job, &engine->loop.mailbox);
}

static void stop_backend(struct engine *engine)
{
	if (engine->backend->ops->stop)
		engine->backend->ops->stop(engine->backend, &engine->stopped_message);
	else
		job_post(&engine->worker.mailbox, &engine->close_job, &engine->loop.mailbox);
}

static void on_final_flush(struct backend_io *io, int error)
{
	struct engine *engine = container_of(io, struct slot, io)->engine;

	/* A server without flush has been seen alive with all the writes; no stop can do better. */
	engine->lost_writes.cannot_flush = false;
	lost_writes_end_flush(&engine->lost_writes, lost_writes_begin_flush(&engine->lost_writes),
			      error);
	engine->inflight--;
	engine_kick(engine);
}

static void send_final_flush(struct engine *engine)
{
	struct slot *slot = &engine->slots[0];

	slot->engine = engine;
	slot->io = (struct backend_io){ .op = BIOQ_OP_FLUSH, .done = on_final_flush };
	engine->needs_final_flush = false;
	engine->inflight++;
	engine->backend->ops->submit(engine->backend, &slot->io);
}

void device_advance(struct engine *engine)
{
	if (engine->state == DEVICE_DRAINING && !engine->inflight) {
		/* A needless flush could wake the disk. */
		if (engine->needs_final_flush && lost_writes_needs_flush(&engine->lost_writes)) {
			send_final_flush(engine);
		} else {
			engine->state = DEVICE_CLOSING;
			stop_backend(engine);
		}
	} else if (engine->state == DEVICE_CLOSED && engine->open_request) {
		engine->state = DEVICE_OPENING;
		job_post(&engine->worker.mailbox, &engine->open_job, &engine->loop.mailbox);
	} else if (engine->state == DEVICE_CLOSED && engine->shutting_down) {
		if (lost_writes_unresolved(&engine->lost_writes))
			engine->destroyed->code =
				bioq_fail(&engine->destroyed->error, -EIO,
					  "the last flush failed, so writes may be lost");
		engine->loop.stopping = true;
	}
}

void device_shut_down(struct engine *engine)
{
	engine->shutting_down = true;
	if (engine->state == DEVICE_OPEN) {
		engine->state = DEVICE_DRAINING;
		engine->needs_final_flush = !engine->backend->info.read_only;
	}
	device_advance(engine);
}

void device_init(struct engine *engine)
{
	engine->host = (struct backend_host){ .name = engine->name,
					      .loop = &engine->loop,
					      .worker = &engine->worker,
					      .lost_writes = &engine->lost_writes,
					      .removed = on_removed };
	engine->lost_writes.drive_name = engine->name;
	engine->open_job = (struct job){ .work = open_on_worker, .done = on_opened };
	engine->stopped_message.run = on_backend_stopped;
	engine->close_job = (struct job){ .work = close_on_worker, .done = on_closed };
}
