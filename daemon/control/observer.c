#include "daemon/control/observer.h"

#include <stdlib.h>

#include "daemon/control/snapshot.h"
#include "daemon/control/tap.h"

struct drive_observer {
	uint64_t errors;
	uint64_t next_reading_ns;
};

struct export_observer {
	LIST_HEAD(, tap) taps;
	uint64_t since_ns;
	struct bioq_slowest slowest;
	struct bioq_counters counters;
};

int observer_add_drive(struct drive *drive)
{
	drive->observer = calloc(1, sizeof(*drive->observer));
	return drive->observer ? 0 : -ENOMEM;
}

void observer_remove_drive(struct drive *drive)
{
	free(drive->observer);
	drive->observer = nullptr;
}

int observer_add_export(struct export *export)
{
	export->observer = calloc(1, sizeof(*export->observer));
	if (!export->observer)
		return -ENOMEM;
	export->observer->since_ns = monotonic_ns();
	return 0;
}

void observer_remove_export(struct export *export)
{
	while (export->observer && !LIST_EMPTY(&export->observer->taps))
		observer_remove_tap(export, LIST_FIRST(&export->observer->taps));
	free(export->observer);
	export->observer = nullptr;
}

/* Requests drive the readings, so an idle drive wakes nobody. */
static __attribute__((cold)) void take_reading(struct drive *drive,
					       const struct bioq_record *record)
{
	struct drive_observer *observer = drive->observer;
	struct bioq_health_sample reading = {};

	observer->errors += bioq_record_failed(record);
	reading.errors = observer->errors;
	if (record->timing.completed_ns >= observer->next_reading_ns) {
		struct bioq_sched_report report;

		observer->next_reading_ns = record->timing.completed_ns + BIOQ_HEALTH_PERIOD_NS;
		bioq_sched_report(drive->sched, &report, drive->loop.now_ns);
		reading.positioning_ns = report.seekless ? 0 : report.positioning_ns;
		reading.positioning_samples = report.positioning_samples;
	}
	health_post(drive, &reading);
}

void observer_record(struct export *export, const struct bioq_record *record)
{
	struct export_observer *observer = export->observer;
	struct drive *drive = export->drive;
	struct tap *tap;

	bioq_counters_add(&observer->counters, record, drive->latency_target_ns);
	bioq_slowest_add(&observer->slowest, record);
	LIST_FOREACH(tap, &observer->taps, observer_link)
		tap_offer(tap, record);
	if (bioq_record_failed(record) ||
	    record->timing.completed_ns >= drive->observer->next_reading_ns)
		take_reading(drive, record);
}

void observer_sample(struct export_sample *sample, unsigned parts, uint64_t now_ns)
{
	const struct export *export = sample->export;
	const struct export_observer *observer = export->observer;

	sample->since_ns = observer->since_ns;
	bioq_tenant_report(export->tenant, &sample->load, now_ns);
	if (parts & SNAPSHOT_STREAMS)
		sample->stream_count = bioq_tenant_streams(export->tenant, sample->streams, now_ns);
	if (parts & SNAPSHOT_SLOWEST)
		sample->slow_count = bioq_slowest_list(&observer->slowest, sample->slow, now_ns);
	if (parts & SNAPSHOT_COUNTERS)
		bioq_counters_merge(&sample->counters, &observer->counters);
}

void observer_add_tap(struct export *export, struct tap *tap)
{
	struct tap *old, *next;

	/* Left by traces that ended while this thread was stuck. */
	LIST_FOREACH_SAFE(old, &export->observer->taps, observer_link, next)
		if (tap_is_abandoned(old))
			observer_remove_tap(export, old);
	tap_hold(tap);
	LIST_INSERT_HEAD(&export->observer->taps, tap, observer_link);
}

void observer_remove_tap(struct export *export, struct tap *tap)
{
	LIST_REMOVE(tap, observer_link);
	tap_release(tap);
}
