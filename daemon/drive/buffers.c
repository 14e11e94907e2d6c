/* buffers.c - shares a drive's pool among its clients.
 *
 * A client may hold twice what it leaves available.  So one alone gets two thirds of the pool, ten
 * get a little under a tenth each, and something is always left for a newcomer.  Queued payloads
 * and buffers for dispatch count apart: a client's own writes cannot keep out its reads.
 */
#include "daemon/drive/engine.h"

/* How often the clients that hold buffers are asked about them, while others suffer for it. */
#define SQUEEZE_AFTER_NS NS_PER_S

static bool take_buffer(struct client *client, struct io *io, enum pool_use use)
{
	struct engine *engine = engine_of(client);
	bool is_extents = io->req.op == BIOQ_OP_EXTENTS;
	uint64_t lead_bytes =
		is_extents ? 0 : io->req.offset & (client->export->info.sector_bytes - 1);
	uint32_t bytes = pool_buffer_bytes(is_extents ? sizeof(struct backend_extents)
						      : lead_bytes + io->req.bytes);
	uint64_t held_bytes = client->held_bytes[use];

	if (held_bytes && held_bytes + 3 * bytes > 2 * pool_available_bytes(engine->pool, use))
		return false;
	io->buffer = pool_take(engine->pool, use, bytes);
	if (!io->buffer)
		return false;
	io->client = client;
	io->data = (char *)io->buffer + lead_bytes;
	io->buffer_bytes = bytes;
	io->buffer_use = use;
	client->held_bytes[use] += bytes;
	return true;
}

static bool holds_buffers(const struct client *client)
{
	return client->held_bytes[POOL_QUEUED] || client->held_bytes[POOL_DISPATCH];
}

static void start_waiting(struct client *client)
{
	struct engine *engine = engine_of(client);
	struct loop *loop = &engine->drive->loop;

	if (!client->waiting) {
		client->waiting = true;
		TAILQ_INSERT_TAIL(&engine->waiting, client, waiting_link);
		engine->waiting_count++;
	}
	if (!engine->squeeze_timer.armed)
		loop_timer_set(loop, &engine->squeeze_timer, loop->now_ns + SQUEEZE_AFTER_NS);
}

void buffers_forget(struct client *client)
{
	struct engine *engine = engine_of(client);

	if (client->waiting) {
		client->waiting = false;
		TAILQ_REMOVE(&engine->waiting, client, waiting_link);
		engine->waiting_count--;
	}
}

bool io_reserve(struct client *client, struct io *io)
{
	if (take_buffer(client, io, POOL_QUEUED))
		return true;
	client->wants_room = true;
	start_waiting(client);
	return false;
}

void io_pass_buffer(struct io *from, struct io *to)
{
	to->client = from->client;
	to->buffer = from->buffer;
	to->buffer_bytes = from->buffer_bytes;
	to->buffer_use = from->buffer_use;
	to->data =
		(char *)to->buffer + (to->req.offset & (to->client->export->info.sector_bytes - 1));
	if (from != to)
		from->data = nullptr;
}

void io_release(struct io *io)
{
	if (!io->data)
		return;
	struct engine *engine = engine_of(io->client);

	pool_give(engine->pool, io->buffer);
	io->client->held_bytes[io->buffer_use] -= io->buffer_bytes;
	io->data = nullptr;
	if (engine->waiting_count)
		loop_defer(&engine->drive->loop, &engine->share_task);
}

int buffers_prepare(struct io *io)
{
	struct client *client = io->client;

	if (!io->data && (bioq_op_moves_data(io->req.op) || io->req.op == BIOQ_OP_EXTENTS)) {
		if (!TAILQ_EMPTY(&client->parked) || !take_buffer(client, io, POOL_DISPATCH)) {
			io->parked = true;
			TAILQ_INSERT_TAIL(&client->parked, io, parked_link);
			start_waiting(client);
			return BIOQ_PARK;
		}
	}
	if (io->req.op == BIOQ_OP_WRITE && io->buffer_use == POOL_DISPATCH)
		return client->ops->fill(io);
	return 0;
}

void buffers_unpark(struct io *io)
{
	io->parked = false;
	TAILQ_REMOVE(&io->client->parked, io, parked_link);
}

static void offer_buffers(struct client *client)
{
	struct drive *drive = client->export->drive;
	struct io *io;

	buffers_forget(client);
	while ((io = TAILQ_FIRST(&client->parked)) && take_buffer(client, io, POOL_DISPATCH)) {
		buffers_unpark(io);
		bioq_sched_resume(drive->sched, &io->req, drive->loop.now_ns);
		engine_kick(drive->engine);
	}
	if (io)
		start_waiting(client);
	if (client->wants_room) {
		client->wants_room = false;
		client->ops->room(client); /* last, as it may detach */
	}
}

static void share_out(struct loop_task *task)
{
	struct engine *engine = container_of(task, struct engine, share_task);
	struct client *client;

	for (unsigned n = engine->waiting_count; n && (client = TAILQ_FIRST(&engine->waiting)); n--)
		offer_buffers(client);

	/* Whoever had the first offer has the last one next time. */
	if ((client = TAILQ_FIRST(&engine->waiting))) {
		buffers_forget(client);
		start_waiting(client);
	}
}

/* Whether the client waits for a pool that others hold, or keeps others waiting behind a request
 * that it has no room for.  One that only waits for its own buffers harms nobody. */
static bool needs_relief(const struct client *client)
{
	const struct io *io;

	if (client->wants_room && !client->held_bytes[POOL_QUEUED])
		return true;
	TAILQ_FOREACH(io, &client->parked, parked_link)
		if (!client->held_bytes[POOL_DISPATCH] || bioq_req_blocks_others(&io->req))
			return true;
	return false;
}

static void squeeze(struct loop_timer *timer)
{
	struct engine *engine = container_of(timer, struct engine, squeeze_timer);
	struct loop *loop = &engine->drive->loop;
	struct client *client, *next;
	struct export *export;
	bool needed = false;

	if (engine->waiting_count)
		loop_timer_set(loop, timer, loop->now_ns + SQUEEZE_AFTER_NS);
	TAILQ_FOREACH(client, &engine->waiting, waiting_link)
		needed = needed || needs_relief(client);
	if (!needed)
		return;
	TAILQ_FOREACH(export, &engine->drive->exports, drive_link)
		TAILQ_FOREACH_SAFE(client, &export->clients, link, next)
			if (client->ops->squeezed && holds_buffers(client))
				client->ops->squeezed(client);
}

void buffers_init(struct engine *engine)
{
	TAILQ_INIT(&engine->waiting);
	engine->share_task.run = share_out;
	engine->squeeze_timer.run = squeeze;
}
