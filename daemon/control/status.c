/* status.c - what each drive and export is, and how it is doing now. */
#include <unistd.h>

#include "daemon/control/server.h"
#include "lib/json_helpers.h"

static void put_streams(struct json_object *entry, const struct export_sample *sample)
{
	struct json_object *streams = put_array(entry, "streams");

	for (unsigned i = 0; i < sample->stream_count; i++) {
		const struct bioq_stream_report *report = &sample->streams[i];
		struct json_object *stream = append_object(streams);

		put_text(stream, "op", bioq_op_name(report->op));
		put_count(stream, "offset", report->offset);
		put_count(stream, "moved_bytes", report->moved_bytes);
		put_time(stream, "age_us", report->age_ns);
		put_count(stream, "waiting", report->waiting);
	}
}

static void put_export(struct json_object *entry, const struct daemon *daemon,
		       const struct export_sample *sample)
{
	const struct export *export = sample->export;
	const struct bioq_export_settings *settings = &export->settings;
	const char *address = *settings->socket ? settings->socket : daemon->settings.nbd;

	put_text(entry, "name", export->spec.name);
	put_text(entry, "via", settings->via == BIOQ_VIA_UBLK ? "ublk" : "nbd");
	put_text(entry, "device", export->device_path);
	put_text(entry, "socket", export->on_nbd ? address : "");
	put_count(entry, "connections", export_connections(export));
	put_count(entry, "offset", export->spec.offset_bytes);
	put_count(entry, "size_bytes", export->spec.size_bytes);
	put_flag(entry, "read_only", export->spec.read_only);
	put_text(entry, "class", bioq_class_name(settings->io_class));
	put_count(entry, "weight", settings->weight);
	put_load(entry, &sample->load);
	put_streams(entry, sample);
}

static void put_learned(struct json_object *entry, const struct bioq_sched_report *report)
{
	struct json_object *learned = put_object(entry, "learned");

	put_time(learned, "positioning_us", report->positioning_ns);
	put_count(learned, "bytes_per_s", report->bytes_per_s);
	put_count(learned, "useful_depth", report->useful_depth);
	put_flag(learned, "seekless", report->seekless);
}

static void put_health(struct json_object *entry, const struct drive *drive)
{
	struct json_object *flags = put_object(entry, "health");
	const struct bioq_health *health = &drive->health;

	for (enum bioq_health_flag flag = 0; flag < BIOQ_HEALTH_FLAG_COUNT; flag++)
		if (bioq_health_flagged(health, flag, monotonic_ns()))
			put_text(flags, bioq_health_flag_name(flag),
				 bioq_health_describe(health, flag).text);
}

static const char *problem_of(const struct snapshot *snapshot)
{
	if (!snapshot->answered)
		return "its thread does not answer, so its figures are unknown";
	if (snapshot->drive->state != DRIVE_ONLINE)
		return snapshot->drive->problem.text;
	if (snapshot->sample.flush_failed)
		return "a flush failed, so writes may be lost and every later flush fails too";
	return snapshot->drive->problem.text;
}

static void put_drive(struct json_object *entry, const struct query *query,
		      const struct snapshot *snapshot)
{
	const struct drive *drive = snapshot->drive;

	put_text(entry, "problem", problem_of(snapshot));
	put_text(entry, "path", drive->settings.path);
	put_text(entry, "policy", bioq_policy_name(drive->settings.policy));
	put_count(entry, "size_bytes", drive->info.size_bytes);
	put_count(entry, "sector_bytes", drive->info.sector_bytes);
	put_count(entry, "depth_limit", snapshot->sample.report.depth_limit);
	put_flag(entry, "flush_failed", snapshot->sample.flush_failed);
	put_load(entry, &snapshot->sample.report.load);
	put_learned(entry, &snapshot->sample.report);
	put_health(entry, drive);

	struct json_object *exports = put_array(entry, "exports");

	for (size_t i = 0; i < snapshot->sample.export_count; i++)
		if (filter_matches_export(&query->filter, snapshot->exports[i].export))
			put_export(append_object(exports), query->daemon, &snapshot->exports[i]);
}

static void reply(struct query *query)
{
	struct json_object *result = json_object_new_object(),
			   *drives = put_array(result, "drives");
	const struct snapshot *snapshot;

	TAILQ_FOREACH(snapshot, &query->snapshots, link)
		put_drive(append_drive(drives, snapshot), query, snapshot);
	put_text(result, "bioqd", PACKAGE_VERSION);
	put_count(result, "pid", getpid());
	control_reply(query->context, result);
}

void command_status(struct daemon *daemon, struct control_client *client,
		    struct json_object *request)
{
	query_for_command(daemon, client, request, SAMPLE_STREAMS, reply);
}
