#include "daemon/core/drive.h"

#include <bsd/string.h>
#include <stdlib.h>

#include "daemon/core/daemon.h"
#include "daemon/event/log.h"

/* Returns how many of the other drives have a known positioning time, stored in `*times_ns`. */
static size_t list_neighbours(const struct drive *drive, uint64_t **times_ns)
{
	const struct drive *other;
	size_t count = 1;

	TAILQ_FOREACH(other, &drive->daemon->drives, link)
		count++;
	*times_ns = calloc(count, sizeof(**times_ns));
	count = 0;
	TAILQ_FOREACH(other, &drive->daemon->drives, link)
		if (*times_ns && other != drive && other->health.positioning_ns)
			(*times_ns)[count++] = other->health.positioning_ns;
	return count;
}

static void on_health_sample(struct message *message)
{
	struct drive *drive = container_of(message, struct drive, health_channel.message);
	const struct bioq_health before = drive->health;
	const struct bioq_health_sample sample = health_channel_read(&drive->health_channel);
	uint64_t now_ns = monotonic_ns(), *neighbours_ns;
	size_t neighbour_count = list_neighbours(drive, &neighbours_ns);

	bioq_health_update(&drive->health, &sample, neighbours_ns, neighbour_count, now_ns);
	free(neighbours_ns);

	for (enum bioq_health_flag flag = 0; flag < BIOQ_HEALTH_FLAG_COUNT; flag++)
		if (bioq_health_flagged(&drive->health, flag, now_ns) &&
		    !bioq_health_flagged(&before, flag, now_ns))
			log_line(LOG_WARNING,
				 "drive \"%s\" may be failing: %s; see bioqctl slow, and smartctl",
				 drive->name, bioq_health_describe(&drive->health, flag).text);
}

static void on_device_removed(void *context, void *reason)
{
	struct drive *drive = context;

	drive->state = DRIVE_GONE;
	strlcpy(drive->problem.text, reason, sizeof(drive->problem.text));
}

int drive_init(struct drive *drive, struct daemon *daemon, const char *name,
	       const struct bioq_drive_settings *settings, struct bioq_error *error)
{
	drive->daemon = daemon;
	drive->id = ++daemon->last_drive_id;
	strlcpy(drive->name, name, sizeof(drive->name));
	drive->settings = *settings;
	drive->health_channel.message.run = on_health_sample;
	drive->health_channel.mailbox = &daemon->mailbox;

	const struct engine_owner owner = { &daemon->mailbox, &drive->health_channel,
					    on_device_removed, drive };

	return engine_create(&drive->engine, name, settings, &owner, error);
}

void drive_destroy(struct drive *drive, struct completion *completion)
{
	engine_destroy(drive->engine, completion);
	drive->engine = nullptr;
}

static void on_ping_answered(struct job *job)
{
	struct drive *drive = container_of(job, struct drive, ping.job);

	drive->ping_sent_ns = 0;
	drive->busy_ns = drive->ping.report.load.busy_ns;
	if (drive->check_device)
		drive_ping(drive);
}

void drive_ping(struct drive *drive)
{
	if (drive->ping_sent_ns || !drive->engine)
		return;
	drive->ping_sent_ns = monotonic_ns();
	drive->ping = (struct drive_sample){ .job.done = on_ping_answered,
					     .check_device = drive->check_device };
	drive->check_device = false;
	engine_sample(drive->engine, &drive->ping);
}

bool drive_is_stuck(const struct drive *drive)
{
	return drive->ping_sent_ns && monotonic_ns() - drive->ping_sent_ns >= DRIVE_STUCK_NS;
}

void drive_check_device(struct drive *drive)
{
	drive->check_device = true;
	drive_ping(drive);
}

int export_init(struct export *export, struct drive *drive, const char *name,
		const struct bioq_export_settings *settings, uint64_t offset_bytes,
		uint64_t size_bytes)
{
	export->spec = (struct export_spec){
		.id = ++drive->daemon->last_export_id,
		.info = drive->info,
		.offset_bytes = offset_bytes,
		.size_bytes = size_bytes,
		.read_only = settings->read_only || drive->info.read_only,
	};
	strlcpy(export->spec.name, name, sizeof(export->spec.name));
	export->drive = drive;
	export->settings = *settings;
	export->engine_export =
		engine_export_create(drive->engine, &export->spec, settings, &export->client_count);
	return export->engine_export ? 0 : -ENOMEM;
}

unsigned export_connections(const struct export *export)
{
	unsigned clients = atomic_load(&export->client_count);

	/* A ublk device is a client too. */
	return clients && export->device_path[0] ? clients - 1 : clients;
}
