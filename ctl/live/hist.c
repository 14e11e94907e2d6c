/* hist.c - `bioqctl hist`: the distributions of queue, drive and total time, side by side. */
#include <inttypes.h>

#include "ctl/live/query.h"
#include "lib/stats/counters.h"

static constexpr int BAR_WIDTH = 14;

struct histogram {
	const char *drive;
	const char *export;
	const char *op;
	struct json_object *stats;
	uint64_t counts[BIOQ_STAGE_COUNT][BIOQ_BANDS];
	uint64_t max_count;
	unsigned first_band;
	unsigned last_band;
};

static void read_bands(struct histogram *histogram)
{
	histogram->first_band = BIOQ_BANDS;
	for (enum bioq_stage stage = 0; stage < BIOQ_STAGE_COUNT; stage++) {
		struct json_object *bands =
			get_member(get_member(histogram->stats, bioq_stage_name(stage)), "bands");

		for (unsigned band = 0; band < BIOQ_BANDS; band++) {
			uint64_t count = json_object_get_uint64(array_item(bands, band));

			histogram->counts[stage][band] = count;
			if (!count)
				continue;
			histogram->max_count = MAX(histogram->max_count, count);
			histogram->first_band = MIN(histogram->first_band, band);
			histogram->last_band = MAX(histogram->last_band, band);
		}
	}
}

static void add_band_end(struct table *table, unsigned band)
{
	if (band == BIOQ_BANDS - 1)
		table_text(table, "inf");
	else
		table_duration(table, bioq_band_end_ns(band));
}

/* Even one request gets a mark, because outliers are what the reader is looking for. */
static void add_bar(struct table *table, uint64_t count, uint64_t max_count)
{
	size_t length = (size_t)((double)count / (double)max_count * BAR_WIDTH + 0.5);
	char bar[BAR_WIDTH + 1] = { count ? '.' : ' ' };

	memset(bar, '#', length);
	table_text(table, bar);
}

static void print_summary(const struct histogram *histogram)
{
	struct json_object *total = get_member(histogram->stats, "total");

	printf("%s on %s: %" PRIu64 " %s, mean %s, p50 %s, p99 %s, max %s\n", histogram->export,
	       histogram->drive, get_count(histogram->stats, "requests"), histogram->op,
	       bioq_format_duration(get_time_ns(total, "mean_us")).text,
	       bioq_format_duration(get_time_ns(total, "p50_us")).text,
	       bioq_format_duration(get_time_ns(total, "p99_us")).text,
	       bioq_format_duration(get_time_ns(total, "max_us")).text);
}

static void draw(const struct ctl_options *options, const struct histogram *histogram)
{
	struct table *table = table_new(options, "UP-TO QUEUE  DRIVE  TOTAL ");

	print_summary(histogram);
	for (unsigned band = histogram->first_band; band <= histogram->last_band; band++) {
		table_row(table);
		add_band_end(table, band);
		for (enum bioq_stage stage = 0; stage < BIOQ_STAGE_COUNT; stage++) {
			table_count(table, histogram->counts[stage][band]);
			add_bar(table, histogram->counts[stage][band], histogram->max_count);
		}
	}
	table_print(table);
}

static void list(const struct ctl_options *options, const struct histogram *histogram)
{
	struct table *table = table_new(options, "DRIVE EXPORT OP UP-TO QUEUE DRIVE TOTAL");

	for (unsigned band = histogram->first_band; band <= histogram->last_band; band++) {
		table_row(table);
		table_text(table, histogram->drive);
		table_text(table, histogram->export);
		table_text(table, histogram->op);
		add_band_end(table, band);
		for (enum bioq_stage stage = 0; stage < BIOQ_STAGE_COUNT; stage++)
			table_count(table, histogram->counts[stage][band]);
	}
	table_print(table);
}

static void print_export(const struct ctl_options *options, struct json_object *drive,
			 struct json_object *export, unsigned *printed)
{
	struct json_object_iter op;

	json_object_object_foreachC(get_member(export, "ops"), op) {
		struct histogram histogram = {
			.drive = get_text(drive, "name"),
			.export = get_text(export, "name"),
			.op = op.key,
			.stats = op.val,
		};

		read_bands(&histogram);
		if ((*printed)++ && !options->no_headings)
			putchar('\n');
		(options->no_headings ? list : draw)(options, &histogram);
	}
}

static void print_all(const struct query *query, struct json_object *reply)
{
	unsigned printed = 0;

	query_warn_of_stuck_drives(reply);
	ARRAY_FOREACH(drive, get_member(reply, "drives"))
		ARRAY_FOREACH(export, get_member(drive, "exports"))
			print_export(query->options, drive, export, &printed);
	if (!printed && !query->options->no_headings)
		puts("No requests.");
}

static int run(struct query *query)
{
	put_flag(query->request, "histograms", true);
	return query_repeat(query, print_all);
}

const struct live_command live_hist = {
	.name = "hist",
	.protocol_command = "stat",
	.arguments = "[INTERVAL [COUNT]]",
	.arguments_max = 2,
	.option_keys = "dey",
	.help = "Draws the distributions of queue, drive and total time for each export and\n"
		"operation: since the export began, and then for each INTERVAL.  With -H the\n"
		"columns are drive, export, operation, the band's end, and its three counts.\n",
	.run = run,
};
