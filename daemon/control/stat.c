/* stat.c - rates and latencies since the client last asked, or else since each export was made. */
#include <stdlib.h>

#include "daemon/control/server.h"
#include "lib/json_helpers.h"

struct baseline {
	LIST_ENTRY(baseline) link;
	uint32_t export_id;
	uint64_t taken_ns;
	uint64_t busy_ns;
	struct bioq_packed_counters *counters;
};

void baselines_prune(struct baselines *baselines, const struct daemon *daemon)
{
	struct baseline *baseline, *next;

	LIST_FOREACH_SAFE(baseline, baselines, link, next) {
		if (daemon && daemon_find_export_by_id(daemon, baseline->export_id))
			continue;
		LIST_REMOVE(baseline, link);
		free(baseline->counters);
		free(baseline);
	}
}

/* Keeps the sample as the next baseline, and leaves in it only what is new since the last. */
static int advance(struct baselines *baselines, struct export_sample *sample, uint64_t now_ns)
{
	const struct baseline next = { .export_id = sample->id,
				       .taken_ns = now_ns,
				       .busy_ns = sample->load.busy_ns,
				       .counters = bioq_counters_pack(&sample->counters) };
	struct baseline *last, *kept = next.counters ? malloc(sizeof(*kept)) : nullptr;

	if (!kept) {
		free(next.counters);
		return -ENOMEM;
	}
	LIST_FOREACH(last, baselines, link)
		if (last->export_id == sample->id)
			break;
	if (last) {
		bioq_counters_subtract(&sample->counters, last->counters);
		sample->since_ns = last->taken_ns;
		sample->load.busy_ns = saturating_sub(sample->load.busy_ns, last->busy_ns);
		last->export_id = 0; /* for baselines_prune() */
	}
	*kept = next;
	LIST_INSERT_HEAD(baselines, kept, link);
	return 0;
}

static double ratio(uint64_t part, uint64_t whole)
{
	return whole ? (double)part / (double)whole : 0;
}

static void put_stage(struct json_object *entry, const struct bioq_histogram *histogram,
		      bool with_bands)
{
	uint64_t counts[BIOQ_BANDS];

	put_time(entry, "mean_us", bioq_histogram_mean(histogram));
	put_time(entry, "p50_us", bioq_histogram_percentile(histogram, 50));
	put_time(entry, "p99_us", bioq_histogram_percentile(histogram, 99));
	put_time(entry, "max_us", histogram->max_ns);
	if (!with_bands)
		return;

	struct json_object *bands = put_array(entry, "bands");

	bioq_histogram_bands(histogram, counts);
	for (unsigned band = 0; band < BIOQ_BANDS; band++)
		append_item(bands, json_object_new_uint64(counts[band]));
}

static void put_op(struct json_object *entry, const struct bioq_op_counters *counters,
		   uint64_t span_ns, bool with_bands)
{
	put_count(entry, "requests", bioq_counters_requests(counters));
	put_count(entry, "bytes", counters->bytes);
	put_count(entry, "errors", counters->errors);
	put_count(entry, "target_misses", counters->target_misses);
	put_real(entry, "requests_per_s",
		 ratio(bioq_counters_requests(counters), span_ns) * NS_PER_S);
	put_real(entry, "bytes_per_s", ratio(counters->bytes, span_ns) * NS_PER_S);
	put_real(entry, "depth", ratio(counters->stages[BIOQ_STAGE_TOTAL].sum_ns, span_ns));
	for (enum bioq_stage stage = 0; stage < BIOQ_STAGE_COUNT; stage++)
		put_stage(put_object(entry, bioq_stage_name(stage)), &counters->stages[stage],
			  with_bands);

	struct json_object *waits = put_object(entry, "wait_us");

	for (enum bioq_cause cause = 0; cause < BIOQ_CAUSE_COUNT; cause++)
		if (counters->wait_ns[cause])
			put_time(waits, bioq_cause_name(cause), counters->wait_ns[cause]);
}

static void put_figures(struct json_object *entry, const struct query *query,
			const struct export_sample *sample, uint64_t now_ns)
{
	uint64_t span_ns = now_ns - sample->since_ns;

	put_time(entry, "interval_us", span_ns);
	/* A command's time is charged when it ends, perhaps in a later interval. */
	put_real(entry, "busy_percent", 100 * ratio(MIN(sample->load.busy_ns, span_ns), span_ns));
	put_load(entry, &sample->load);

	struct json_object *ops = put_object(entry, "ops");

	for (enum bioq_op op = 0; op < BIOQ_OP_COUNT; op++)
		if (bioq_counters_requests(&sample->counters.ops[op]))
			put_op(put_object(ops, bioq_op_name(op)), &sample->counters.ops[op],
			       span_ns, get_flag(query->request, "histograms"));
}

/* Brings each export's sample down to its interval, and adds them all up in `sum`. */
static int add_up(const struct query *query, struct snapshot *snapshot, struct export_sample *sum)
{
	sum->since_ns = snapshot->sample.now_ns;
	sum->load = snapshot->sample.report.load;
	sum->load.busy_ns = 0;
	for (size_t i = 0; i < snapshot->sample.export_count; i++) {
		struct export_sample *sample = &snapshot->exports[i];

		if (advance(control_baselines(query->context), sample, snapshot->sample.now_ns))
			return -ENOMEM;
		sum->since_ns = MIN(sum->since_ns, sample->since_ns);
		sum->load.busy_ns += sample->load.busy_ns;
		bioq_counters_merge(&sum->counters, &sample->counters);
	}
	return 0;
}

static void put_exports(struct json_object *exports, const struct query *query,
			const struct snapshot *snapshot, uint64_t drive_busy_ns)
{
	for (size_t i = 0; i < snapshot->sample.export_count; i++) {
		const struct export_sample *sample = &snapshot->exports[i];

		if (!filter_matches_export(&query->filter, sample->export))
			continue;
		struct json_object *entry = append_object(exports);

		put_text(entry, "name", sample->export->spec.name);
		put_real(entry, "share_percent", 100 * ratio(sample->load.busy_ns, drive_busy_ns));
		put_figures(entry, query, sample, snapshot->sample.now_ns);
	}
}

static int put_drive(struct json_object *entry, const struct query *query,
		     struct snapshot *snapshot)
{
	if (!snapshot->answered) {
		put_array(entry, "exports");
		return 0;
	}

	struct export_sample *sum = calloc(1, sizeof(*sum));
	int code = sum ? add_up(query, snapshot, sum) : -ENOMEM;

	if (!code) {
		put_figures(entry, query, sum, snapshot->sample.now_ns);
		put_exports(put_array(entry, "exports"), query, snapshot, sum->load.busy_ns);
	}
	free(sum);
	return code;
}

static void reply(struct query *query)
{
	struct json_object *result = json_object_new_object(),
			   *drives = put_array(result, "drives");
	struct snapshot *snapshot;
	int code = 0;

	TAILQ_FOREACH(snapshot, &query->snapshots, link)
		code = code ? code : put_drive(append_drive(drives, snapshot), query, snapshot);
	baselines_prune(control_baselines(query->context), query->daemon);
	if (code) {
		json_object_put(result);
		control_refuse_for_memory(query->context);
		return;
	}
	if (get_flag(query->request, "histograms")) {
		struct json_object *ends = put_array(result, "band_ends_us");

		for (unsigned band = 0; band < BIOQ_BANDS - 1; band++)
			append_item(ends,
				    json_object_new_uint64(bioq_band_end_ns(band) / NS_PER_US));
	}
	control_reply(query->context, result);
}

void command_stat(struct daemon *daemon, struct control_client *client, struct json_object *request)
{
	query_for_command(daemon, client, request, SAMPLE_COUNTERS, reply);
}
