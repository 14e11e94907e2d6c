/* dispatch.c - carries requests from clients to the scheduler, commands from there to the backend,
 * and the answers back. */
#include "daemon/engine/internal.h"

/* A backend that answers at once, as a file in memory does, gets this much before the replies are
 * sent: the client then works while we do, and the buffers are still in the processor's cache. */
static constexpr uint64_t BURST_BYTES = 256 * KIB;

static struct write_mark *write_mark_of(struct io *io)
{
	return io->group ? &io->group->write_mark : &io->write_mark;
}

/* A request waits until any of it goes to the drive, and is in the drive until all is back. */
static void merge_into_group(struct io_group *group, const struct bioq_req *piece)
{
	struct bioq_timing *timing = &group->record.timing;
	uint64_t arrived_ns = piece->timing.arrived_ns;
	uint64_t completed_ns = piece->timing.completed_ns;

	if (!group->record.error)
		group->record.error = piece->error;
	if (group->has_timing) {
		arrived_ns = MIN(arrived_ns, timing->arrived_ns);
		completed_ns = MAX(completed_ns, timing->completed_ns);
	}
	if (!group->has_timing || piece->timing.dispatched_ns < timing->dispatched_ns)
		*timing = piece->timing;
	timing->wait_ns[BIOQ_CAUSE_BACKLOG] += timing->arrived_ns - arrived_ns;
	timing->arrived_ns = arrived_ns;
	timing->completed_ns = completed_ns;
	group->has_timing = true;
	group->inflight--;
}

/* Adds what the request waited before its first io was submitted, and between its ios. */
static void add_unsubmitted_waits(struct io_group *group)
{
	struct bioq_timing *timing = &group->record.timing;
	uint64_t before_ns = saturating_sub(timing->arrived_ns, group->waiting_since_ns);
	uint64_t reserve_before_ns = MIN(group->reserve_wait_ns, before_ns);
	uint64_t between_ns =
		MIN(group->reserve_wait_ns - reserve_before_ns, bioq_drive_ns(&group->record));

	timing->arrived_ns -= before_ns;
	timing->dispatched_ns += between_ns;
	timing->wait_ns[BIOQ_CAUSE_BACKLOG] += before_ns - reserve_before_ns;
	timing->wait_ns[group->reserve_wait_cause] += reserve_before_ns + between_ns;
}

static void record_if_finished(struct engine_export *export, struct io_group *group)
{
	if (!group->closed || group->inflight || !group->has_timing)
		return;
	if (group->waiting_since_ns)
		add_unsubmitted_waits(group);
	stats_record(&export->engine->stats, &export->stats, &group->record);
}

void io_group_close(struct client *client, struct io_group *group)
{
	group->closed = true;
	client->refused_ns = 0;
	record_if_finished(client->export, group);
}

/* Every io ends here, so that no request can miss the statistics. */
static void complete_io(struct engine *engine, struct io *io)
{
	struct client *client = io->client;

	if (io->fenced_ns) {
		io->req.timing.wait_ns[BIOQ_CAUSE_OVERLAP] +=
			io->req.timing.arrived_ns - io->fenced_ns;
		io->req.timing.arrived_ns = io->fenced_ns;
	}
	if (io->group) {
		merge_into_group(io->group, &io->req);
		record_if_finished(client->export, io->group);
	} else {
		const struct bioq_record record = bioq_record_of(&io->req);

		stats_record(&engine->stats, &client->export->stats, &record);
	}
	client->ops->done(io);
}

/* The result of an io that the device has done without an error. */
static int finish_successful(struct engine *engine, struct io *io)
{
	struct client *client = io->client;

	if (io->req.op == BIOQ_OP_READ)
		return client->ops->copy_out ? client->ops->copy_out(io) : 0;
	if (io->req.op == BIOQ_OP_FLUSH)
		return lost_writes_check_flush(&engine->lost_writes, io->loss_cursor,
					       &client->loss_cursor, &client->export->loss_cursor);
	return lost_writes_is_torn(&engine->lost_writes, write_mark_of(io)) ? -EIO : 0;
}

static void on_request_done(void *context, struct bioq_req *req)
{
	struct io *io = io_of(req);

	if (!req->error)
		req->error = finish_successful(context, io);
	if (io->parked)
		buffers_unpark(io);
	TAILQ_REMOVE(&io->client->submitted, io, link);
	complete_io(context, io);
}

static int on_request_due(void *context, struct bioq_req *req)
{
	return buffers_prepare(io_of(req));
}

void engine_note_written(struct slot *slot)
{
	const struct bioq_cmd *cmd = slot->cmd;

	for (unsigned i = 0; i < cmd->segment_count; i++)
		lost_writes_note_write(&slot->engine->lost_writes,
				       write_mark_of(io_of(cmd->segments[i].req)),
				       cmd->flags & BIOQ_REQ_FUA);
}

void engine_finish(struct slot *slot, int error)
{
	struct engine *engine = slot->engine;
	struct bioq_cmd *cmd = slot->cmd;

	if (cmd->op == BIOQ_OP_FLUSH)
		lost_writes_end_flush(&engine->lost_writes, slot->covered_writes, error);
	else if (bioq_op_modifies(cmd->op) && !error)
		engine_note_written(slot);
	if (bioq_op_moves_data(cmd->op))
		engine->moved_bytes += cmd->bytes;
	engine->inflight--;
	bioq_sched_complete(engine->sched, cmd, error, loop_clock(&engine->loop));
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
	slot->covered_writes = lost_writes_begin_flush(&engine->lost_writes);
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
	engine->inflight++;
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
		complete_io(engine, io);
	}
}

static void pump(struct loop_task *task)
{
	struct engine *engine = container_of(task, struct engine, pump_task);
	struct loop *loop = &engine->loop;
	uint64_t burst_end_bytes = engine->moved_bytes + BURST_BYTES;
	struct bioq_cmd *cmd;

	do {
		fail_refused(engine);
		cmd = bioq_sched_next(engine->sched, loop->now_ns);
		if (cmd)
			issue(engine, cmd);
	} while ((cmd || !TAILQ_EMPTY(&engine->refused)) && engine->moved_bytes < burst_end_bytes);

	loop_undefer(loop, task);
	loop_timer_set(loop, &engine->pump_timer,
		       cmd ? loop->now_ns : bioq_sched_wake_ns(engine->sched));
	if (engine->state == DEVICE_DRAINING && !engine->inflight)
		device_advance(engine);
}

void engine_kick(struct engine *engine)
{
	/* A timer that is due runs the pump in the next iteration, after the replies have gone. */
	if (!engine->pump_timer.armed || engine->pump_timer.due_ns > engine->loop.now_ns)
		loop_defer(&engine->loop, &engine->pump_task);
}

static void on_pump_timer(struct loop_timer *timer)
{
	engine_kick(container_of(timer, struct engine, pump_timer));
}

static void refuse(struct engine *engine, struct io *io, int error)
{
	uint64_t now_ns = engine->loop.now_ns;

	io->req.error = error;
	io->req.timing = (struct bioq_timing){ .arrived_ns = now_ns,
					       .dispatched_ns = now_ns,
					       .completed_ns = now_ns };
	TAILQ_INSERT_TAIL(&engine->refused, io, link);
}

static void enqueue(struct client *client, struct io *io)
{
	struct engine *engine = engine_of(client);

	if (engine->state == DEVICE_OPEN && !client->export->suspended) {
		TAILQ_INSERT_TAIL(&client->submitted, io, link);
		bioq_sched_submit(engine->sched, &io->req, engine->loop.now_ns);
	} else {
		refuse(engine, io, -EIO);
	}
	engine_kick(engine);
}

void io_submit(struct client *client, struct io *io)
{
	io->client = client;
	io->parked = false;
	io->fenced_ns = 0;
	io->loss_cursor = client->loss_cursor;
	io->req.tenant = client->export->tenant;
	io->write_mark = (struct write_mark){};
	if (io->group)
		io->group->inflight++;

	/* One that has a buffer began before the fence was raised. */
	if (io->data || (TAILQ_EMPTY(&client->fenced) && !fence_stops(client, &io->req))) {
		enqueue(client, io);
		return;
	}
	io->fenced_ns = client->export->loop->now_ns;
	TAILQ_INSERT_TAIL(&client->fenced, io, link);
	buffers_start_waiting(client);
}

void engine_submit_fenced(struct client *client)
{
	struct io *io;

	while ((io = TAILQ_FIRST(&client->fenced)) && !fence_stops(client, &io->req)) {
		TAILQ_REMOVE(&client->fenced, io, link);
		enqueue(client, io);
	}
	fence_lift_if_done(client);
}

void engine_cancel(struct client *client, int error)
{
	struct engine *engine = engine_of(client);
	struct io *io;

	TAILQ_FOREACH(io, &client->submitted, link)
		bioq_sched_cancel(engine->sched, &io->req, error, engine->loop.now_ns);
	while ((io = TAILQ_FIRST(&client->fenced))) {
		TAILQ_REMOVE(&client->fenced, io, link);
		refuse(engine, io, error);
	}
	fence_lift_if_done(client);
	engine_kick(engine);
}

void client_cancel(struct client *client)
{
	engine_cancel(client, -ECANCELED);
}

int dispatch_init(struct engine *engine, const struct bioq_drive_settings *settings)
{
	const struct bioq_device_limits unknown = { .sector_bytes = SECTOR_BYTES_MIN,
						    .depth = 1,
						    .command_bytes = IO_BYTES_MAX };
	const struct bioq_sched_hooks hooks = { on_request_done, on_request_due, engine };

	engine->pump_task.run = pump;
	engine->pump_timer.run = on_pump_timer;
	TAILQ_INIT(&engine->refused);
	engine->sched = bioq_sched_new(settings, &unknown, &hooks);
	return engine->sched ? 0 : -ENOMEM;
}
