/* export.c - adds and removes an engine's exports, and attaches their clients. */
#include <assert.h>
#include <stdlib.h>

#include "daemon/engine/internal.h"
#include "daemon/event/log.h"

static void add(void *target, void *settings)
{
	struct engine_export *export = target;
	struct engine *engine = export->engine;

	export->loss_cursor = lost_writes_cursor(&engine->lost_writes);
	export->tenant = bioq_tenant_new(engine->sched, export->spec.id, settings);
	export->suspended = !export->tenant;
	if (!export->tenant)
		log_line(LOG_ERR, "export \"%s\": out of memory; its requests fail",
			 export->spec.name);
	TAILQ_INSERT_TAIL(&engine->exports, export, link);
}

struct engine_export *engine_export_create(struct engine *engine, const struct export_spec *spec,
					   const struct bioq_export_settings *settings,
					   atomic_uint *client_count)
{
	struct engine_export *export = calloc(1, sizeof(*export));

	if (!export)
		return nullptr;
	export->spec = *spec;
	export->engine = engine;
	export->loop = &engine->loop;
	export->client_count = client_count;
	export->created_ns = monotonic_ns();
	TAILQ_INIT(&export->clients);
	if (mailbox_call(&export->loop->mailbox, add, export, settings, sizeof(*settings)))
		return export;
	free(export);
	return nullptr;
}

static void configure(void *target, void *settings)
{
	struct engine_export *export = target;

	if (export->tenant)
		bioq_tenant_configure(export->tenant, settings, export->loop->now_ns);
	engine_kick(export->engine);
}

void engine_export_configure(struct engine_export *export,
			     const struct bioq_export_settings *settings)
{
	mailbox_call(&export->loop->mailbox, configure, export, settings, sizeof(*settings));
}

static void resume(void *target, void *unused)
{
	struct engine_export *export = target;

	export->suspended = !export->tenant;
}

void engine_export_resume(struct engine_export *export)
{
	mailbox_call(&export->loop->mailbox, resume, export, nullptr, 0);
}

static void add_ring(void *ring, void *argument)
{
	struct engine_export *export = *(struct engine_export **)argument;

	LIST_INSERT_HEAD(&export->stats.rings, (struct trace_ring *)ring, export_link);
}

bool engine_export_start_trace(struct engine_export *export, struct trace_ring *ring)
{
	trace_ring_ref(ring);
	if (mailbox_call(&export->loop->mailbox, add_ring, ring, (void *)&export, sizeof(void *)))
		return true;
	trace_ring_unref(ring);
	return false;
}

static void remove_ring(void *target, void *unused)
{
	struct trace_ring *ring = target;

	LIST_REMOVE(ring, export_link);
	trace_ring_unref(ring);
}

void engine_export_stop_trace(struct engine_export *export, struct trace_ring *ring)
{
	mailbox_call(&export->loop->mailbox, remove_ring, ring, nullptr, 0);
}

void export_fill_sample(struct export_sample *sample, unsigned parts, uint64_t now_ns)
{
	const struct engine_export *export = sample->source;

	sample->since_ns = export->created_ns;
	if (!export->tenant)
		return;
	bioq_tenant_report(export->tenant, &sample->load, now_ns);
	buffers_report(export->engine, export, &sample->load);
	if (parts & SAMPLE_STREAMS)
		sample->stream_count = bioq_tenant_streams(export->tenant, sample->streams, now_ns);
	if (parts & SAMPLE_SLOWEST)
		sample->slow_count =
			bioq_slowest_list(&export->stats.slowest, sample->slow, now_ns);
	if (parts & SAMPLE_COUNTERS)
		bioq_counters_merge(&sample->counters, &export->stats.counters);
}

/* A task, so that it never runs inside the scheduler's call that finished the last request. */
static void free_export(struct loop_task *task)
{
	struct engine_export *export = container_of(task, struct engine_export, free_task);
	struct engine *engine = export->engine;

	while (!LIST_EMPTY(&export->stats.rings))
		remove_ring(LIST_FIRST(&export->stats.rings), nullptr);
	if (export->tenant)
		bioq_tenant_free(export->tenant);
	TAILQ_REMOVE(&engine->exports, export, link);
	engine_kick(engine);
	mailbox_post(engine->owner.mailbox, &export->destroyed->message);
	free(export);
}

static void free_if_unused(struct engine_export *export)
{
	if (export->free_task.run && TAILQ_EMPTY(&export->clients))
		loop_defer(export->loop, &export->free_task);
}

static void on_destroy(struct message *message)
{
	struct engine_export *export = container_of(message, struct engine_export, destroy_message);
	struct bioq_export_settings unlimited;
	struct client *client, *next;

	/* A rate limit must not delay the remaining requests. */
	bioq_export_settings_init(&unlimited);
	configure(export, &unlimited);

	export->free_task.run = free_export;
	TAILQ_FOREACH_SAFE(client, &export->clients, link, next)
		client->ops->stop(client);
	free_if_unused(export);
}

void engine_export_destroy(struct engine_export *export, struct completion *completion)
{
	completion->code = 0;
	export->destroyed = completion;
	export->destroy_message.run = on_destroy;
	mailbox_post(&export->loop->mailbox, &export->destroy_message);
}

static void on_attach(struct message *message)
{
	struct client *client = container_of(message, struct client, attach_message);

	client->loss_cursor = client->export->loss_cursor;
	TAILQ_INSERT_TAIL(&client->export->clients, client, link);
	client->ops->start(client);
}

void client_attach(struct client *client, const struct client_ops *ops,
		   struct engine_export *export)
{
	client->ops = ops;
	client->export = export;
	client->attach_message.run = on_attach;
	TAILQ_INIT(&client->submitted);
	TAILQ_INIT(&client->parked);
	TAILQ_INIT(&client->fenced);
	atomic_fetch_add(export->client_count, 1);
	mailbox_post(&export->loop->mailbox, &client->attach_message);
}

void client_detach(struct client *client)
{
	struct engine_export *export = client->export;

	assert(TAILQ_EMPTY(&client->submitted) && !client->fence.size_bytes);
	assert(!client->held_bytes[POOL_QUEUED] && !client->held_bytes[POOL_DISPATCH]);
	buffers_stop_waiting(client);
	TAILQ_REMOVE(&export->clients, client, link);
	atomic_fetch_sub(export->client_count, 1);
	free_if_unused(export);
}
