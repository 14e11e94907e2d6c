#include "daemon/control/snapshot.h"

#include <stdlib.h>
#include <time.h>

#include "daemon/control/observer.h"

static void fill_in(struct drive *drive, void *argument)
{
	struct snapshot *snapshot = argument;

	snapshot->now_ns = loop_clock(&drive->loop);
	snapshot->flush_failed = drive->flush_failed;
	bioq_sched_report(drive->sched, &snapshot->report, snapshot->now_ns);
	for (size_t i = 0; i < snapshot->export_count; i++)
		observer_sample(&snapshot->exports[i], snapshot->parts, snapshot->now_ns);
}

struct snapshot *snapshot_take(const struct daemon *daemon, struct drive *drive, unsigned parts)
{
	const struct export *export;
	size_t count = 0;

	TAILQ_FOREACH(export, &daemon->exports, link)
		count += export->drive == drive;

	struct snapshot *snapshot =
		calloc(1, sizeof(*snapshot) + count * sizeof(snapshot->exports[0]));

	if (!snapshot)
		return nullptr;
	snapshot->drive = drive;
	snapshot->parts = parts;
	TAILQ_FOREACH(export, &daemon->exports, link)
		if (export->drive == drive)
			snapshot->exports[snapshot->export_count++].export = export;
	snapshot->answered = drive_call(drive, fill_in, snapshot);
	return snapshot;
}

const char *snapshot_state(const struct snapshot *snapshot)
{
	static const char *const names[] = {
		[DRIVE_ABSENT] = "absent",
		[DRIVE_ONLINE] = "online",
		[DRIVE_GONE] = "gone",
	};

	return snapshot->answered ? names[snapshot->drive->state] : "stuck";
}

unsigned export_connections(const struct export *export)
{
	unsigned clients = atomic_load(&export->client_count);

	/* A ublk device is a client too. */
	return clients && export->device_path[0] ? clients - 1 : clients;
}

struct export *export_by_id(const struct daemon *daemon, uint32_t id)
{
	struct export *export;

	TAILQ_FOREACH(export, &daemon->exports, link)
		if (export->id == id)
			return export;
	return nullptr;
}

const char *name_of_blocker(const struct daemon *daemon, const struct bioq_record *record)
{
	uint32_t id = record->timing.behind_id;
	const struct export *blocker = id ? export_by_id(daemon, id) : nullptr;

	return blocker ? blocker->name : "";
}

uint64_t wall_clock_offset_ns(void)
{
	struct timespec wall;

	clock_gettime(CLOCK_REALTIME, &wall);
	return wall.tv_sec * NS_PER_S + wall.tv_nsec - monotonic_ns();
}
