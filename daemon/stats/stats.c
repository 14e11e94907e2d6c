#include "daemon/stats/stats.h"

#include "daemon/event/log.h"

static constexpr uint64_t FULL_WARNING_INTERVAL_NS = 60 * NS_PER_S;

struct bioq_health_sample health_channel_read(struct health_channel *channel)
{
	struct bioq_health_sample sample;

	channel->posted = false;
	sample.errors = channel->errors;
	sample.positioning_samples = channel->positioning_samples;
	sample.positioning_ns = channel->positioning_ns;
	return sample;
}

/* Lack of space under an image, a thin volume or a remote export says nothing of the drive. */
static void note_failure(struct drive_stats *drive, int error)
{
	if (error != -ENOSPC && error != -EDQUOT && error != -EFBIG) {
		drive->errors++;
	} else if (drive->loop->now_ns >= drive->next_full_warning_ns) {
		drive->next_full_warning_ns = drive->loop->now_ns + FULL_WARNING_INTERVAL_NS;
		log_line(
			LOG_WARNING,
			"drive \"%s\": the storage under it is full (%s); writes that need space fail until some is freed",
			drive->name, strerror(-error));
	}
}

/* Requests trigger the samples, so that an idle drive wakes nobody. */
[[gnu::cold]] static void sample_health(struct drive_stats *drive, const struct bioq_record *record)
{
	struct health_channel *channel = drive->health;
	uint64_t now_ns = record->timing.completed_ns;
	struct bioq_sched_report report = {};

	if (bioq_record_failed(record))
		note_failure(drive, record->error);
	channel->errors = drive->errors;
	if (now_ns >= drive->next_health_sample_ns) {
		drive->next_health_sample_ns = now_ns + BIOQ_HEALTH_PERIOD_NS;
		bioq_sched_report(drive->sched, &report, drive->loop->now_ns);
	}
	if (report.positioning_samples) {
		channel->positioning_ns = report.seekless ? 0 : report.positioning_ns;
		channel->positioning_samples = report.positioning_samples;
	}
	if (!atomic_exchange(&channel->posted, true))
		mailbox_post(channel->mailbox, &channel->message);
}

void stats_record(struct drive_stats *drive, struct export_stats *export,
		  const struct bioq_record *record)
{
	struct trace_ring *ring;

	bioq_counters_add(&export->counters, record, drive->latency_target_ns);
	bioq_slowest_add(&export->slowest, record);
	LIST_FOREACH(ring, &export->rings, export_link)
		trace_ring_put(ring, record);
	if (bioq_record_failed(record) ||
	    record->timing.completed_ns >= drive->next_health_sample_ns)
		sample_health(drive, record);
}
