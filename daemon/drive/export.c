/* export.c - adds exports to a drive and takes them away, and seats their clients. */
#include <assert.h>
#include <stdio.h>
#include <stdlib.h>

#include "daemon/control/observer.h"
#include "daemon/drive/engine.h"
#include "daemon/log.h"

static void join_drive(struct drive *drive, void *argument)
{
	struct export *export = argument;

	export->tenant = bioq_tenant_new(drive->sched, export->id, &export->settings);
	if (export->tenant && observer_add_export(export)) {
		bioq_tenant_free(export->tenant);
		export->tenant = nullptr;
	}
	if (export->tenant) {
		export->losses_reported = drive->engine->losses;
		TAILQ_INSERT_TAIL(&drive->exports, export, drive_link);
	}
}

int export_create(struct export **created, struct drive *drive, const char *name,
		  const struct bioq_export_settings *settings, uint64_t offset_bytes,
		  uint64_t size_bytes, struct bioq_error *error)
{
	static uint32_t last_id;
	struct export *export = calloc(1, sizeof(*export));

	if (!export)
		return bioq_fail(error, -ENOMEM, "out of memory");
	snprintf(export->name, sizeof(export->name), "%s", name);
	export->id = ++last_id;
	export->drive = drive;
	export->info = drive->info;
	export->offset_bytes = offset_bytes;
	export->size_bytes = size_bytes;
	export->read_only = settings->read_only || drive->info.read_only;
	export->settings = *settings;
	TAILQ_INIT(&export->clients);

	bool answered = drive_call(drive, join_drive, export);

	if (export->tenant) {
		*created = export;
		return 0;
	}
	free(export);
	return answered ? bioq_fail(error, -ENOMEM, "out of memory")
			: bioq_fail(error, -ETIMEDOUT, "drive \"%s\" does not answer", drive->name);
}

static void on_left_drive(struct message *message)
{
	struct export *export = container_of(message, struct export, farewell);
	struct outcome *outcome = export->destroyed;

	free(export);
	outcome->code = 0;
	outcome->message.run(&outcome->message);
}

/* A task, so that it never runs inside the scheduler's call that finished the last request. */
static void leave_drive(struct loop_task *task)
{
	struct export *export = container_of(task, struct export, leave_task);
	struct drive *drive = export->drive;

	observer_remove_export(export);
	bioq_tenant_free(export->tenant);
	TAILQ_REMOVE(&drive->exports, export, drive_link);
	engine_kick(drive->engine);
	export->farewell.run = on_left_drive;
	mailbox_post(drive->main_mailbox, &export->farewell);
}

static void leave_if_deserted(struct export *export)
{
	if (export->leave_task.run && TAILQ_EMPTY(&export->clients))
		loop_defer(&export->drive->loop, &export->leave_task);
}

static void on_destroy(struct message *message)
{
	struct export *export = container_of(message, struct export, farewell);
	struct bioq_export_settings unlimited;
	struct client *client, *next;

	/* A rate limit must not hold up the end. */
	bioq_export_settings_init(&unlimited);
	bioq_tenant_configure(export->tenant, &unlimited, export->drive->loop.now_ns);
	engine_kick(export->drive->engine);

	export->leave_task.run = leave_drive;
	TAILQ_FOREACH_SAFE(client, &export->clients, link, next)
		client->ops->stop(client);
	leave_if_deserted(export);
}

void export_destroy(struct export *export, struct outcome *outcome)
{
	export->destroyed = outcome;
	export->farewell.run = on_destroy;
	mailbox_post(&export->drive->loop.mailbox, &export->farewell);
}

static void resume(struct drive *drive, void *export)
{
	((struct export *)export)->suspended = false;
}

void export_resume(struct export *export)
{
	if (!drive_call(export->drive, resume, export))
		log_line(LOG_ERR, "export \"%s\": its drive does not answer, so it stays failed",
			 export->name);
}

struct new_export_settings {
	struct message message;
	struct export *export;
	struct bioq_export_settings settings;
};

static void on_new_settings(struct message *message)
{
	struct new_export_settings *news =
		container_of(message, struct new_export_settings, message);
	struct drive *drive = news->export->drive;

	bioq_tenant_configure(news->export->tenant, &news->settings, drive->loop.now_ns);
	engine_kick(drive->engine);
	free(news);
}

void export_reconfigure(struct export *export)
{
	struct new_export_settings *news = malloc(sizeof(*news));

	if (!news) {
		log_line(LOG_ERR, "export \"%s\": out of memory; it keeps its settings",
			 export->name);
		return;
	}
	*news = (struct new_export_settings){ { .run = on_new_settings },
					      export,
					      export->settings };
	mailbox_post(&export->drive->loop.mailbox, &news->message);
}

static void on_client_arrived(struct message *message)
{
	struct client *client = container_of(message, struct client, arrival);

	/* A loss that no client has heard of yet is news to this one too. */
	client->losses_seen = client->export->losses_reported;
	TAILQ_INSERT_TAIL(&client->export->clients, client, link);
	client->ops->start(client);
}

void client_attach(struct client *client, const struct client_ops *ops, struct export *export)
{
	client->ops = ops;
	client->export = export;
	client->arrival.run = on_client_arrived;
	TAILQ_INIT(&client->submitted);
	TAILQ_INIT(&client->parked);
	atomic_fetch_add(&export->client_count, 1);
	mailbox_post(&export->drive->loop.mailbox, &client->arrival);
}

void client_detach(struct client *client)
{
	struct export *export = client->export;

	assert(TAILQ_EMPTY(&client->submitted));
	assert(!client->held_bytes[POOL_QUEUED] && !client->held_bytes[POOL_DISPATCH]);
	buffers_forget(client);
	TAILQ_REMOVE(&export->clients, client, link);
	atomic_fetch_sub(&export->client_count, 1);
	leave_if_deserted(export);
}
