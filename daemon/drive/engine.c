/* engine.c - carries requests from clients to the scheduler, commands from there to the backend,
 * and the answers back. */
#include "daemon/drive/engine.h"

#include <stdlib.h>

/* A backend that answers at once, as a file in memory does, gets this much before the replies are
 * sent: the client then works while we do, and the buffers are still in the processor's cache. */
#define BURST_BYTES (256 * KIB)

/* A flush that the drive has done still fails if it would vouch for writes that were lost. */
static int flush_verdict(struct engine *engine, struct io *io)
{
	struct client *client = io->client;

	if (io->losses_seen == engine->losses)
		return engine->drive->flush_failed ? -EIO : 0;
	client->losses_seen = client->export->losses_reported = engine->losses;
	engine->losses_reported = engine->losses;
	return -EIO;
}

static void on_request_done(void *context, struct bioq_req *req)
{
	struct engine *engine = context;
	struct io *io = io_of(req);

	if (req->op == BIOQ_OP_FLUSH && !req->error)
		req->error = flush_verdict(engine, io);
	if (io->losses_at_first_part < engine->losses && !req->error)
		req->error = -EIO;
	if (io->parked)
		buffers_unpark(io);
	TAILQ_REMOVE(&io->client->submitted, io, link);
	io->client->ops->done(io);
}

static int on_request_due(void *context, struct bioq_req *req)
{
	return buffers_prepare(io_of(req));
}

void engine_note_written(struct slot *slot)
{
	const struct bioq_cmd *cmd = slot->cmd;

	if (cmd->flags & BIOQ_REQ_FUA)
		return;
	slot->engine->writes_answered++;
	for (unsigned i = 0; i < cmd->segment_count; i++) {
		struct io *io = io_of(cmd->segments[i].req);

		io->losses_at_first_part = MIN(io->losses_at_first_part, slot->engine->losses);
	}
}

void engine_finish(struct slot *slot, int error)
{
	struct engine *engine = slot->engine;
	struct drive *drive = engine->drive;
	struct bioq_cmd *cmd = slot->cmd;

	if (cmd->op == BIOQ_OP_FLUSH && error)
		engine->host.flush_failed(&engine->host, error);
	else if (cmd->op == BIOQ_OP_FLUSH)
		engine->writes_flushed = MAX(engine->writes_flushed, slot->writes_begun);
	else if (bioq_op_modifies(cmd->op) && !error)
		engine_note_written(slot);
	if (bioq_op_moves_data(cmd->op))
		engine->moved_bytes += cmd->bytes;
	engine->outstanding--;
	bioq_sched_complete(drive->sched, cmd, error, loop_clock(&drive->loop));
	engine_kick(engine);
}

static void on_command_done(struct backend_io *io, int error)
{
	engine_finish(container_of(io, struct slot, io), error);
}

static unsigned gather(struct slot *slot)
{
	const struct bioq_cmd *cmd = slot->cmd;

	if (cmd->op == BIOQ_OP_EXTENTS) {
		slot->iov[0] = (struct iovec){ io_of(cmd->segments[0].req)->data,
					       sizeof(struct backend_extents) };
		return 1;
	}
	if (!bioq_op_moves_data(cmd->op))
		return 0;
	for (unsigned i = 0; i < cmd->segment_count; i++) {
		const struct bioq_segment *segment = &cmd->segments[i];

		slot->iov[i] =
			(struct iovec){ (char *)io_of(segment->req)->data + segment->skip_bytes,
					segment->bytes };
	}
	return cmd->segment_count;
}

static void issue(struct engine *engine, struct bioq_cmd *cmd)
{
	struct slot *slot = &engine->slots[cmd->slot];
	struct backend *backend = engine->backend;

	slot->engine = engine;
	slot->cmd = cmd;
	slot->writes_begun = engine->writes_answered;
	slot->io = (struct backend_io){
		.op = cmd->op,
		.flags = cmd->flags,
		.offset = cmd->offset,
		.bytes = cmd->bytes,
		.iov = slot->iov,
		.iov_count = gather(slot),
		.slot = cmd->slot,
		.done = on_command_done,
	};
	engine->outstanding++;
	if (engine->state != DEVICE_OPEN)
		engine_finish(slot, -EIO);
	else if ((cmd->offset | cmd->bytes) & (backend->info.sector_bytes - 1))
		unaligned_start(slot);
	else
		backend->ops->submit(backend, &slot->io);
}

static void fail_refused(struct engine *engine)
{
	struct io *io;

	while ((io = TAILQ_FIRST(&engine->refused))) {
		TAILQ_REMOVE(&engine->refused, io, link);
		io->client->ops->done(io);
	}
}

static void pump(struct loop_task *task)
{
	struct engine *engine = container_of(task, struct engine, pump_task);
	struct drive *drive = engine->drive;
	struct loop *loop = &drive->loop;
	uint64_t burst_end_bytes = engine->moved_bytes + BURST_BYTES;
	struct bioq_cmd *cmd;

	do {
		fail_refused(engine);
		if ((cmd = bioq_sched_next(drive->sched, loop->now_ns)))
			issue(engine, cmd);
	} while ((cmd || !TAILQ_EMPTY(&engine->refused)) && engine->moved_bytes < burst_end_bytes);

	loop_undefer(loop, task);
	loop_timer_set(loop, &engine->pump_timer,
		       cmd ? loop->now_ns : bioq_sched_wake_ns(drive->sched));
	if (engine->state == DEVICE_DRAINING && !engine->outstanding)
		device_advance(engine);
}

void engine_kick(struct engine *engine)
{
	/* A timer that is due runs the pump in the next turn, after the replies have gone. */
	if (!engine->pump_timer.armed || engine->pump_timer.due_ns > engine->drive->loop.now_ns)
		loop_defer(&engine->drive->loop, &engine->pump_task);
}

static void on_pump_timer(struct loop_timer *timer)
{
	engine_kick(container_of(timer, struct engine, pump_timer));
}

void io_submit(struct client *client, struct io *io)
{
	struct engine *engine = engine_of(client);
	struct drive *drive = engine->drive;
	uint64_t now_ns = drive->loop.now_ns;

	io->client = client;
	io->parked = false;
	io->losses_seen = client->losses_seen;
	io->req.tenant = client->export->tenant;
	io->losses_at_first_part = NO_PART_YET;
	if (engine->state == DEVICE_OPEN && !client->export->suspended) {
		TAILQ_INSERT_TAIL(&client->submitted, io, link);
		bioq_sched_submit(drive->sched, &io->req, now_ns);
	} else {
		io->req.error = -EIO;
		io->req.timing = (struct bioq_timing){ .arrived_ns = now_ns,
						       .dispatched_ns = now_ns,
						       .completed_ns = now_ns };
		TAILQ_INSERT_TAIL(&engine->refused, io, link);
	}
	engine_kick(engine);
}

void engine_cancel(struct client *client, int error)
{
	struct drive *drive = client->export->drive;
	struct io *io;

	TAILQ_FOREACH(io, &client->submitted, link)
		bioq_sched_cancel(drive->sched, &io->req, error, drive->loop.now_ns);
	engine_kick(drive->engine);
}

void client_cancel(struct client *client)
{
	engine_cancel(client, -ECANCELED);
}

int engine_init(struct drive *drive)
{
	/* Too large for the heap, so only the slots that get used take memory. */
	struct engine *engine = drive->engine = calloc(1, sizeof(*engine));
	const struct bioq_device_limits unknown = { 512, 1, IO_BYTES_MAX };
	const struct bioq_sched_hooks hooks = { on_request_done, on_request_due, engine };

	if (!engine)
		return -ENOMEM;
	engine->drive = drive;
	engine->pump_task.run = pump;
	engine->pump_timer.run = on_pump_timer;
	TAILQ_INIT(&engine->refused);
	buffers_init(engine);
	device_init(engine);
	engine->pool = pool_new(drive->settings.buffer_limit_bytes);
	engine->edges =
		aligned_alloc(SECTOR_BYTES_MAX, BIOQ_DRIVE_DEPTH_MAX * sizeof(*engine->edges));
	drive->sched = bioq_sched_new(&drive->settings, &unknown, &hooks);
	return engine->pool && engine->edges && drive->sched ? 0 : -ENOMEM;
}

void engine_free(struct drive *drive)
{
	if (!drive->engine)
		return;
	bioq_sched_free(drive->sched);
	free(drive->engine->edges);
	pool_free(drive->engine->pool);
	free(drive->engine);
}
