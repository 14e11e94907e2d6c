/* buffers.c - shares a drive's pool among its clients.
 *
 * A client may take at most two thirds of the buffers that others are not using.  So one alone gets
 * two thirds of the pool, ten get a little under a tenth each, and some are always left for a new
 * client.  Queued payloads and buffers for dispatch are counted separately, so that a client's own
 * writes cannot keep out its reads.
 *
 * That alone fails in a crowd: 32 clients with one large buffer each fill 32 MiB, and keep it for
 * as long as a cap, an idle class or their own silence says.  So part of the pool is a reserve,
 * which counts as not being there except for a client's first MiB.  By default that lets a hundred
 * clients put a request before the scheduler at once, whatever the others do.
 */
#include "daemon/engine/internal.h"

/* While a client is starved of buffers, how often those that hold some are checked for stalls. */
static constexpr uint64_t RECLAIM_INTERVAL_NS = NS_PER_S / 4;

/* What could still be taken for this use without touching the reserve. */
static int64_t shared_bytes_left(const struct engine *engine, enum pool_use use)
{
	return (int64_t)pool_available_bytes(engine->pool, use) - (int64_t)engine->reserve_bytes;
}

static bool take_buffer(struct client *client, struct io *io, enum pool_use use)
{
	struct engine *engine = engine_of(client);
	bool is_extents = io->req.op == BIOQ_OP_EXTENTS;
	uint64_t lead_bytes =
		is_extents ? 0 : io->req.offset & (client->export->spec.info.sector_bytes - 1);
	uint32_t bytes = pool_buffer_bytes(is_extents ? sizeof(struct backend_extents)
						      : lead_bytes + io->req.bytes);
	uint64_t held_bytes = client->held_bytes[use];

	if (held_bytes && held_bytes + bytes > engine->first_bytes &&
	    (int64_t)(held_bytes + 3 * bytes) > 2 * shared_bytes_left(engine, use))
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

static bool can_keep_others_waiting(const struct client *client)
{
	return client->held_bytes[POOL_QUEUED] || client->held_bytes[POOL_DISPATCH] ||
	       client->fence.size_bytes;
}

void buffers_start_waiting(struct client *client)
{
	struct engine *engine = engine_of(client);
	struct loop *loop = &engine->loop;

	if (!client->waiting) {
		client->waiting = true;
		TAILQ_INSERT_TAIL(&engine->waiting, client, waiting_link);
		engine->waiting_count++;
	}
	if (!engine->reclaim_timer.armed)
		loop_timer_set(loop, &engine->reclaim_timer, loop->now_ns + RECLAIM_INTERVAL_NS);
}

void buffers_stop_waiting(struct client *client)
{
	struct engine *engine = engine_of(client);

	if (client->waiting) {
		client->waiting = false;
		TAILQ_REMOVE(&engine->waiting, client, waiting_link);
		engine->waiting_count--;
	}
}

/* Time in which earlier pieces were under way is already accounted for. */
static void note_reserve_wait(struct client *client, struct io_group *group)
{
	uint64_t since_ns = MAX(client->refused_ns, group->record.timing.completed_ns);

	if (!group->inflight) {
		group->reserve_wait_ns += saturating_sub(client->export->loop->now_ns, since_ns);
		group->reserve_wait_cause = client->refused_cause;
	}
}

bool io_reserve_buffer(struct client *client, struct io *io)
{
	bool fenced = !TAILQ_EMPTY(&client->fenced) || fence_stops(client, &io->req);

	if (!fenced && take_buffer(client, io, POOL_QUEUED)) {
		if (client->refused_ns && io->group)
			note_reserve_wait(client, io->group);
		client->refused_ns = 0;
		return true;
	}
	if (!client->refused_ns) {
		client->refused_ns = client->export->loop->now_ns;
		client->refused_cause = fenced ? BIOQ_CAUSE_OVERLAP : BIOQ_CAUSE_BUFFER;
	}
	client->wants_buffer = true;
	buffers_start_waiting(client);
	return false;
}

void buffers_report(const struct engine *engine, const struct engine_export *export,
		    struct bioq_load *load)
{
	const struct client *client;
	const struct io *io;

	TAILQ_FOREACH(client, &engine->waiting, waiting_link) {
		uint64_t since_ns = client->refused_ns ?: engine->loop.now_ns;

		if (export && client->export != export)
			continue;
		load->waiting += client->refused_ns != 0;
		TAILQ_FOREACH(io, &client->fenced, link) {
			load->waiting++;
			since_ns = MIN(since_ns, io->fenced_ns);
		}
		load->oldest_wait_ns = MAX(load->oldest_wait_ns, engine->loop.now_ns - since_ns);
	}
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
		loop_defer(&engine->loop, &engine->wake_task);
}

int buffers_prepare(struct io *io)
{
	struct client *client = io->client;

	if (!io->data && (bioq_op_moves_data(io->req.op) || io->req.op == BIOQ_OP_EXTENTS)) {
		if (!TAILQ_EMPTY(&client->parked) || !take_buffer(client, io, POOL_DISPATCH)) {
			io->parked = true;
			TAILQ_INSERT_TAIL(&client->parked, io, parked_link);
			buffers_start_waiting(client);
			return BIOQ_PARK;
		}
	}
	if (io->req.op == BIOQ_OP_WRITE && io->buffer_use == POOL_DISPATCH)
		return client->ops->copy_in(io);
	return 0;
}

void buffers_unpark(struct io *io)
{
	io->parked = false;
	TAILQ_REMOVE(&io->client->parked, io, parked_link);
}

static void retry_client(struct client *client)
{
	struct engine *engine = engine_of(client);
	struct io *io;

	buffers_stop_waiting(client);
	while ((io = TAILQ_FIRST(&client->parked)) && take_buffer(client, io, POOL_DISPATCH)) {
		buffers_unpark(io);
		bioq_sched_resume(engine->sched, &io->req, engine->loop.now_ns);
		engine_kick(engine);
	}
	engine_submit_fenced(client);
	if (io || !TAILQ_EMPTY(&client->fenced))
		buffers_start_waiting(client);
	if (client->wants_buffer) {
		client->wants_buffer = false;
		client->ops->buffer_available(client); /* last, as it may detach */
	}
}

static void wake_waiters(struct loop_task *task)
{
	struct engine *engine = container_of(task, struct engine, wake_task);
	struct client *client;

	for (unsigned n = engine->waiting_count; n && (client = TAILQ_FIRST(&engine->waiting)); n--)
		retry_client(client);

	/* Rotate the list, so that no client is always served first. */
	client = TAILQ_FIRST(&engine->waiting);
	if (client) {
		buffers_stop_waiting(client);
		buffers_start_waiting(client);
	}
}

static bool is_crowded_out(const struct client *client, enum pool_use use)
{
	uint64_t held_bytes = client->held_bytes[use];

	return !held_bytes || (int64_t)held_bytes + shared_bytes_left(engine_of(client), use) <= 0;
}

/* Whether the client waits for a pool that others hold, or keeps others waiting behind a request
 * that it has no room for.  One that only waits for its own buffers harms nobody. */
static bool is_starved(const struct client *client)
{
	const struct io *io;

	if ((client->wants_buffer && is_crowded_out(client, POOL_QUEUED)) ||
	    !TAILQ_EMPTY(&client->fenced))
		return true;
	TAILQ_FOREACH(io, &client->parked, parked_link)
		if (is_crowded_out(client, POOL_DISPATCH) || bioq_req_blocks_others(&io->req))
			return true;
	return false;
}

static void reclaim(struct loop_timer *timer)
{
	struct engine *engine = container_of(timer, struct engine, reclaim_timer);
	struct loop *loop = &engine->loop;
	struct client *client, *next;
	struct engine_export *export;
	bool needed = false;

	if (engine->waiting_count)
		loop_timer_set(loop, timer, loop->now_ns + RECLAIM_INTERVAL_NS);
	TAILQ_FOREACH(client, &engine->waiting, waiting_link)
		needed = needed || is_starved(client);
	if (!needed)
		return;
	TAILQ_FOREACH(export, &engine->exports, link)
		TAILQ_FOREACH_SAFE(client, &export->clients, link, next)
			if (client->ops->reclaim && can_keep_others_waiting(client))
				client->ops->reclaim(client);
}

void buffers_init(struct engine *engine, uint64_t limit_bytes)
{
	engine->reserve_bytes = bioq_buffer_reserve_bytes(limit_bytes);
	engine->first_bytes = IO_BYTES_MAX * engine->reserve_bytes / BIOQ_BUFFER_RESERVE_BYTES_MAX;
	TAILQ_INIT(&engine->waiting);
	engine->wake_task.run = wake_waiters;
	engine->reclaim_timer.run = reclaim;
}
