/* metrics.c - Prometheus's text format.  docs/monitoring.md lists the metrics.
 *
 * The format wants each family's samples together, and a drive is asked only once, so every
 * family is written to a stream of its own and they are joined at the end.  Names of drives and
 * exports hold nothing that a label would have to escape.
 */
#include <bsd/string.h>
#include <inttypes.h>
#include <stdlib.h>

#include "daemon/control/server.h"
#include "lib/json_helpers.h"

enum family {
	BUILD_INFO,
	DRIVE_INFO,
	DRIVE_UP,
	DRIVE_FLAGGED,
	DRIVE_FLUSH_FAILED,
	DRIVE_SIZE,
	DRIVE_BUSY,
	DRIVE_POSITIONING,
	DRIVE_TRANSFER_RATE,
	DRIVE_USEFUL_DEPTH,
	DRIVE_TARGET,
	EXPORT_CONNECTIONS,
	EXPORT_BUSY,
	EXPORT_WAITING,
	EXPORT_IN_DRIVE,
	EXPORT_OLDEST,
	EXPORT_STREAMS,
	EXPORT_WAIT,
	REQUESTS,
	REQUEST_BYTES,
	REQUEST_ERRORS,
	REQUEST_MISSES,
	FIRST_HISTOGRAM, /* one for each stage */
};

static constexpr unsigned FAMILY_COUNT = FIRST_HISTOGRAM + BIOQ_STAGE_COUNT;

/* clang-format off */
static const struct {
	const char *name;
	const char *type;
	const char *help;
} families[FAMILY_COUNT] = {
	[BUILD_INFO] = { "bioqd_build_info", "gauge", "Always 1, labelled with bioqd's version." },
	[DRIVE_INFO] = { "bioqd_drive_info", "gauge",
		"Always 1, labelled with the drive's path and policy." },
	[DRIVE_UP] = { "bioqd_drive_up", "gauge",
		"Whether the drive is open and its thread answers." },
	[DRIVE_FLAGGED] = { "bioqd_drive_flagged", "gauge",
		"Whether the drive stands out from its past or its neighbours, by reason." },
	[DRIVE_FLUSH_FAILED] = { "bioqd_drive_flush_failed", "gauge",
		"Whether a flush has failed, so that every later one does." },
	[DRIVE_SIZE] = { "bioqd_drive_size_bytes", "gauge", "The drive's size." },
	[DRIVE_BUSY] = { "bioqd_drive_busy_seconds_total", "counter", "Drive time used." },
	[DRIVE_POSITIONING] = { "bioqd_drive_positioning_seconds", "gauge",
		"Seek and rotation, as learned from completions; 0 until known." },
	[DRIVE_TRANSFER_RATE] = { "bioqd_drive_transfer_bytes_per_second", "gauge",
		"Sequential rate, as learned from completions; 0 until known." },
	[DRIVE_USEFUL_DEPTH] = { "bioqd_drive_useful_depth", "gauge",
		"How many commands the drive gains from having at once; 0 until known." },
	[DRIVE_TARGET] = { "bioqd_drive_latency_target_seconds", "gauge",
		"The latency_target setting." },
	[EXPORT_CONNECTIONS] = { "bioqd_export_connections", "gauge", "NBD connections." },
	[EXPORT_BUSY] = { "bioqd_export_busy_seconds_total", "counter",
		"Drive time charged to the export." },
	[EXPORT_WAITING] = { "bioqd_export_waiting_requests", "gauge",
		"Requests not yet sent to the drive." },
	[EXPORT_IN_DRIVE] = { "bioqd_export_in_drive_requests", "gauge",
		"Requests sent to the drive and not yet answered." },
	[EXPORT_OLDEST] = { "bioqd_export_oldest_request_seconds", "gauge",
		"Age of the oldest request not yet answered." },
	[EXPORT_STREAMS] = { "bioqd_export_streams", "gauge", "Active sequential streams." },
	[EXPORT_WAIT] = { "bioqd_export_wait_seconds_total", "counter",
		"Queue time of finished requests, by what they waited for." },
	[REQUESTS] = { "bioqd_requests_total", "counter", "Requests finished." },
	[REQUEST_BYTES] = { "bioqd_request_bytes_total", "counter",
		"Bytes of the requests that succeeded." },
	[REQUEST_ERRORS] = { "bioqd_request_errors_total", "counter", "Requests that failed." },
	[REQUEST_MISSES] = { "bioqd_request_target_misses_total", "counter",
		"Requests outside streams that took longer than latency_target." },
	[FIRST_HISTOGRAM + BIOQ_STAGE_QUEUE] = { "bioqd_request_queue_seconds", "histogram",
		"Time from a request's arrival until it went to the drive." },
	[FIRST_HISTOGRAM + BIOQ_STAGE_DRIVE] = { "bioqd_request_drive_seconds", "histogram",
		"Time that a request spent in the drive." },
	[FIRST_HISTOGRAM + BIOQ_STAGE_TOTAL] = { "bioqd_request_duration_seconds", "histogram",
		"Time from a request's arrival until its answer." },
};
/* clang-format on */

static constexpr int LABELS_SIZE = 2 * BIOQ_NAME_SIZE + 128;

struct page {
	FILE *streams[FAMILY_COUNT];
	char *texts[FAMILY_COUNT];
	size_t lengths[FAMILY_COUNT];
	char band_ends[BIOQ_BANDS][16];
};

static void add_count(struct page *page, enum family family, const char *labels, uint64_t count)
{
	fprintf(page->streams[family], "%s{%s} %" PRIu64 "\n", families[family].name, labels,
		count);
}

static void print_seconds(FILE *stream, const char *name, const char *suffix, const char *labels,
			  uint64_t ns)
{
	fprintf(stream, "%s%s{%s} %" PRIu64 ".%09" PRIu64 "\n", name, suffix, labels, ns / NS_PER_S,
		ns % NS_PER_S);
}

static void add_seconds(struct page *page, enum family family, const char *labels, uint64_t ns)
{
	print_seconds(page->streams[family], families[family].name, "", labels, ns);
}

/* `labels` may be empty.  Returns `out`. */
static const char *with_label(char out[LABELS_SIZE], const char *labels, const char *name,
			      const char *value)
{
	size_t used = strlcpy(out, labels, LABELS_SIZE);

	snprintf(out + used, LABELS_SIZE - used, "%s%s=\"%s\"", used ? "," : "", name, value);
	return out;
}

static void add_histogram(struct page *page, unsigned family, const char *labels,
			  const struct bioq_histogram *histogram)
{
	FILE *stream = page->streams[family];
	const char *name = families[family].name;
	uint64_t counts[BIOQ_BANDS], so_far = 0;

	bioq_histogram_bands(histogram, counts);
	for (unsigned band = 0; band < BIOQ_BANDS; band++) {
		so_far += counts[band];
		if (bioq_band_end_ns(band) >= 100 * NS_PER_US)
			fprintf(stream, "%s_bucket{%s,le=\"%s\"} %" PRIu64 "\n", name, labels,
				page->band_ends[band], so_far);
	}
	print_seconds(stream, name, "_sum", labels, histogram->sum_ns);
	fprintf(stream, "%s_count{%s} %" PRIu64 "\n", name, labels, histogram->count);
}

static void add_op(struct page *page, const char *labels, const struct bioq_op_counters *counters)
{
	add_count(page, REQUESTS, labels, bioq_counters_requests(counters));
	add_count(page, REQUEST_BYTES, labels, counters->bytes);
	add_count(page, REQUEST_ERRORS, labels, counters->errors);
	add_count(page, REQUEST_MISSES, labels, counters->target_misses);

	/* Histograms are most of the series, and most exports never see some operations. */
	if (!bioq_counters_requests(counters))
		return;
	for (enum bioq_stage stage = 0; stage < BIOQ_STAGE_COUNT; stage++)
		add_histogram(page, FIRST_HISTOGRAM + stage, labels, &counters->stages[stage]);
}

static void add_export(struct page *page, const char *drive_label,
		       const struct export_sample *sample)
{
	char labels[LABELS_SIZE], more[LABELS_SIZE];

	with_label(labels, drive_label, "export", sample->export->spec.name);
	add_count(page, EXPORT_CONNECTIONS, labels, export_connections(sample->export));
	add_seconds(page, EXPORT_BUSY, labels, sample->load.busy_ns);
	add_count(page, EXPORT_WAITING, labels, sample->load.waiting);
	add_count(page, EXPORT_IN_DRIVE, labels, sample->load.in_drive);
	add_seconds(page, EXPORT_OLDEST, labels, sample->load.oldest_wait_ns);
	add_count(page, EXPORT_STREAMS, labels, sample->stream_count);
	for (enum bioq_cause cause = 0; cause < BIOQ_CAUSE_COUNT; cause++) {
		uint64_t ns = 0;

		for (enum bioq_op op = 0; op < BIOQ_OP_COUNT; op++)
			ns += sample->counters.ops[op].wait_ns[cause];
		add_seconds(page, EXPORT_WAIT,
			    with_label(more, labels, "cause", bioq_cause_name(cause)), ns);
	}
	for (enum bioq_op op = 0; op < BIOQ_OP_COUNT; op++)
		add_op(page, with_label(more, labels, "op", bioq_op_name(op)),
		       &sample->counters.ops[op]);
}

static void add_drive_info(struct page *page, const char *label, const struct drive *drive)
{
	fprintf(page->streams[DRIVE_INFO], "%s{%s,path=\"%s\",policy=\"%s\"} 1\n",
		families[DRIVE_INFO].name, label,
		bioq_escaped(drive->settings.path, BIOQ_SYNTAX_QUOTED).text,
		bioq_policy_name(drive->settings.policy));
}

static void add_drive(struct page *page, const struct snapshot *snapshot)
{
	struct drive *drive = snapshot->drive;
	const struct bioq_sched_report *report = &snapshot->sample.report;
	char label[LABELS_SIZE], more[LABELS_SIZE];

	with_label(label, "", "drive", drive->name);
	add_drive_info(page, label, drive);
	add_count(page, DRIVE_UP, label, snapshot->answered && drive->state == DRIVE_ONLINE);
	add_count(page, DRIVE_SIZE, label, drive->info.size_bytes);
	add_seconds(page, DRIVE_TARGET, label, drive->settings.latency_target_ns);
	for (enum bioq_health_flag flag = 0; flag < BIOQ_HEALTH_FLAG_COUNT; flag++)
		add_count(page, DRIVE_FLAGGED,
			  with_label(more, label, "reason", bioq_health_flag_name(flag)),
			  bioq_health_flagged(&drive->health, flag, monotonic_ns()));

	/* Zeros would read as counters that were reset. */
	if (!snapshot->answered)
		return;
	add_count(page, DRIVE_FLUSH_FAILED, label, snapshot->sample.flush_failed);
	add_seconds(page, DRIVE_BUSY, label, report->load.busy_ns);
	add_seconds(page, DRIVE_POSITIONING, label, report->positioning_ns);
	add_count(page, DRIVE_TRANSFER_RATE, label, report->bytes_per_s);
	add_count(page, DRIVE_USEFUL_DEPTH, label, report->useful_depth);
	for (size_t i = 0; i < snapshot->sample.export_count; i++)
		add_export(page, label, &snapshot->exports[i]);
}

static bool open_page(struct page *page)
{
	for (unsigned band = 0; band < BIOQ_BANDS; band++)
		snprintf(page->band_ends[band], sizeof(page->band_ends[band]), "%g",
			 (double)bioq_band_end_ns(band) / NS_PER_S);
	strcpy(page->band_ends[BIOQ_BANDS - 1], "+Inf");

	for (unsigned family = 0; family < FAMILY_COUNT; family++) {
		const char *name = families[family].name;

		page->streams[family] =
			open_memstream(&page->texts[family], &page->lengths[family]);
		if (!page->streams[family])
			return false;
		fprintf(page->streams[family], "# HELP %s %s\n# TYPE %s %s\n", name,
			families[family].help, name, families[family].type);
	}
	return true;
}

static void fill_page(struct page *page, const struct query *query)
{
	const struct snapshot *snapshot;

	add_count(page, BUILD_INFO, "version=\"" PACKAGE_VERSION "\"", 1);
	TAILQ_FOREACH(snapshot, &query->snapshots, link)
		add_drive(page, snapshot);
}

char *metrics_render(const struct query *query)
{
	struct page page = {};
	bool whole = open_page(&page);
	size_t length = 0;

	if (whole)
		fill_page(&page, query);
	for (unsigned family = 0; family < FAMILY_COUNT && page.streams[family]; family++) {
		whole &= !ferror(page.streams[family]);
		whole &= fclose(page.streams[family]) == 0;
		length += page.lengths[family];
	}

	char *text = whole ? malloc(length + 1) : nullptr, *end = text;

	for (unsigned family = 0; family < FAMILY_COUNT; family++) {
		if (text)
			end = stpcpy(end, page.texts[family]);
		free(page.texts[family]);
	}
	return text;
}

static void reply(struct query *query)
{
	char *text = metrics_render(query);

	if (!text) {
		control_refuse_for_memory(query->context);
		return;
	}

	struct json_object *result = json_object_new_object();

	put_member(result, "text", json_object_new_string(text));
	free(text);
	control_reply(query->context, result);
}

void command_metrics(struct daemon *daemon, struct control_client *client,
		     struct json_object *request)
{
	query_for_command(daemon, client, request, METRICS_PARTS, reply);
}
