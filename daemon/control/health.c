#include "daemon/control/health.h"

#include <stdlib.h>
#include <string.h>

#include "daemon/daemon.h"
#include "daemon/log.h"

static uint64_t hash(const char *text)
{
	uint64_t sum = 0;

	while (*text)
		sum = sum * 131 + (unsigned char)*text++;
	return sum;
}

const struct bioq_health *health_of(struct drive *drive)
{
	struct drive_health *health = &drive->health;
	uint64_t disk = hash(drive->info.identity);

	/* A replacement does not inherit the past of the disk that it replaces. */
	if (disk != health->disk) {
		health->disk = disk;
		health->verdict =
			(struct bioq_health){ .errors_seen = health->verdict.errors_seen };
	}
	return &health->verdict;
}

/* Returns how many of the other drives have a known positioning time, stored in `*times_ns`. */
static size_t list_neighbours(const struct drive *drive, uint64_t **times_ns)
{
	const struct daemon *daemon = drive->health.daemon;
	const struct drive *other;
	size_t count = 1;

	TAILQ_FOREACH(other, &daemon->drives, link)
		count++;
	*times_ns = calloc(count, sizeof(**times_ns));
	count = 0;
	TAILQ_FOREACH(other, &daemon->drives, link)
		if (*times_ns && other != drive && other->health.verdict.positioning_ns)
			(*times_ns)[count++] = other->health.verdict.positioning_ns;
	return count;
}

static void judge(struct message *message)
{
	struct drive *drive = container_of(message, struct drive, health.message);
	struct drive_health *health = &drive->health;

	atomic_store(&health->posted, false);
	if (!health->daemon)
		return;

	const struct bioq_health before = *health_of(drive);
	struct bioq_health_sample reading = { .errors = atomic_load(&health->errors) };
	uint64_t now_ns = monotonic_ns(), *neighbours_ns;
	size_t neighbour_count = list_neighbours(drive, &neighbours_ns);

	reading.positioning_samples = atomic_load(&health->positioning_samples);
	reading.positioning_ns = atomic_load(&health->positioning_ns);
	bioq_health_update(&health->verdict, &reading, neighbours_ns, neighbour_count, now_ns);
	free(neighbours_ns);

	for (enum bioq_health_flag flag = 0; flag < BIOQ_HEALTH_FLAG_COUNT; flag++)
		if (bioq_health_flagged(&health->verdict, flag, now_ns) &&
		    !bioq_health_flagged(&before, flag, now_ns))
			log_line(LOG_WARNING,
				 "drive \"%s\" may be failing: %s; see bioqctl slow, and smartctl",
				 drive->name, bioq_health_describe(&health->verdict, flag).text);
}

void health_post(struct drive *drive, const struct bioq_health_sample *reading)
{
	struct drive_health *health = &drive->health;

	atomic_store(&health->errors, reading->errors);
	if (reading->positioning_samples) {
		atomic_store(&health->positioning_ns, reading->positioning_ns);
		atomic_store(&health->positioning_samples, reading->positioning_samples);
	}
	if (atomic_exchange(&health->posted, true))
		return;
	health->message.run = judge;
	mailbox_post(drive->main_mailbox, &health->message);
}
