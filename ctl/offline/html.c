#include "ctl/offline/html.h"

#include <inttypes.h>
#include <time.h>

#include "ctl/alloc.h"
#include "ctl/offline/chart.h"
#include "lib/stats/format.h"

static constexpr int SOURCES_SHOWN = 12;
static constexpr int FOOTER_BYTES_MAX = 1024;

static const char head[] = "<!DOCTYPE html>\n<html lang='en'><head><meta charset='utf-8'>\n"
			   "<meta name='viewport' content='width=device-width, initial-scale=1'>\n"
			   "<meta http-equiv='Content-Security-Policy'"
			   " content=\"default-src 'none'; style-src 'unsafe-inline'\">\n";

/* ccache 4.7 ignores embedded files, but preprocesses anew any source that mentions __TIME__. */
static const char style_sheet[] = {
#embed "report.css" suffix(, 0)
};

/* All text from the trace must go through here. */
static void put_text(FILE *out, const char *text)
{
	fputs(bioq_escaped(text, BIOQ_SYNTAX_HTML).text, out);
}

static void put_text_cell(FILE *out, const char *text)
{
	fputs("<td class='text'>", out);
	put_text(out, text);
}

static void put_duration_cell(FILE *out, uint64_t ns)
{
	fprintf(out, "<td>%s", bioq_format_duration(ns).text);
}

static void begin_counters(FILE *out, const char *heading)
{
	fprintf(out,
		"<div class='scroll'><table class='counters'><tr><th class='text'>%s<th>Requests"
		"<th>Per second<th>MB/s<th>Mean<th>Median<th>p99<th>Slowest<th>Time queued<th>Failed\n",
		heading);
}

static void end_table(FILE *out)
{
	fputs("</table></div>\n", out);
}

static void put_counters(FILE *out, const char *name, const struct counters *counters,
			 const struct trace_drive *drive)
{
	const struct bioq_histogram *latency = &counters->latency;
	double seconds = (double)MAX(drive->last_ns - drive->first_ns, NS_PER_US) / NS_PER_S;

	if (!latency->count)
		return;
	fputs("<tr>", out);
	put_text_cell(out, name);
	fprintf(out, "<td>%" PRIu64 "<td>%.1f<td>%.1f", latency->count,
		(double)latency->count / seconds, (double)counters->bytes / 1e6 / seconds);
	put_duration_cell(out, bioq_histogram_mean(latency));
	put_duration_cell(out, bioq_histogram_percentile(latency, 50));
	put_duration_cell(out, bioq_histogram_percentile(latency, 99));
	put_duration_cell(out, latency->max_ns);
	fprintf(out, "<td>%.0f%%<td%s>%" PRIu64 "\n",
		100 * (double)counters->queue_ns / (double)MAX(latency->sum_ns, 1),
		counters->failures ? " class='failed'" : "", counters->failures);
}

static const char *source_heading(const struct trace *trace)
{
	return trace->from_blkparse ? "Process" : "Export";
}

static int compare_counts(const void *first, const void *second)
{
	uint64_t a = (*(const struct counters *const *)first)->latency.count;
	uint64_t b = (*(const struct counters *const *)second)->latency.count;

	return compare_u64(b, a);
}

static void put_sources(FILE *out, const struct drive_summary *summary, const struct trace *trace)
{
	const struct trace_drive *drive = summary->drive;
	const struct counters *busiest[TRACE_SOURCES_MAX];

	for (unsigned i = 0; i < drive->source_count; i++)
		busiest[i] = &summary->sources[i];
	qsort(busiest, drive->source_count, sizeof(struct counters *), compare_counts);
	begin_counters(out, source_heading(trace));
	for (unsigned i = 0; i < MIN(drive->source_count, SOURCES_SHOWN); i++)
		put_counters(out, drive->sources[busiest[i] - summary->sources], busiest[i], drive);
	end_table(out);
	if (drive->source_count > SOURCES_SHOWN)
		fprintf(out, "<p>These are the busiest of %u.</p>\n", drive->source_count);
}

static void put_slowest(FILE *out, const struct drive_summary *summary, const struct trace *trace)
{
	fprintf(out,
		"<div class='scroll'><table class='slowest'><tr><th>No.<th>Done at<th class='text'>%s"
		"<th class='text'>Request<th>Offset<th>Total<th>Queue<th>Drive%s\n",
		source_heading(trace), trace->from_blkparse ? "" : "<th class='text'>Why");
	for (unsigned i = 0; i < summary->slow_count; i++) {
		const struct slow_request *slow = &summary->slowest[i];
		const struct bioq_record *record = &slow->record;
		bool has_range = record->op != BIOQ_OP_FLUSH;
		char sentence[BIOQ_EXPLANATION_SIZE];

		fprintf(out, "<tr><td>%u<td>%.3fs", i + 1,
			(double)trace_time_ns(trace, record->timing.completed_ns) / NS_PER_S);
		put_text_cell(out, summary->drive->sources[slow->source]);
		fprintf(out, "<td class='text'>%s %s%s", bioq_op_name(record->op),
			has_range ? bioq_format_bytes(record->bytes).text : "",
			bioq_record_failed(record) ? " <span class='failed'>failed</span>" : "");
		fprintf(out, "<td title='byte %" PRIu64 "'>%s", record->offset,
			has_range ? bioq_format_bytes(record->offset).text : "");
		put_duration_cell(out, bioq_total_ns(record));
		put_duration_cell(out, bioq_queue_ns(record));
		put_duration_cell(out, bioq_drive_ns(record));
		if (!trace->from_blkparse)
			put_text_cell(out, bioq_explain(sentence, record, slow->behind));
		fputc('\n', out);
	}
	end_table(out);
}

static void put_drive(FILE *out, const struct drive_summary *summary, const struct trace *trace)
{
	const struct trace_drive *drive = summary->drive;

	fputs("<h2>Drive ", out);
	put_text(out, drive->name);
	fprintf(out, "</h2>\n<p>%" PRIu64 " requests in %s.</p>\n", drive->requests,
		bioq_format_duration(drive->last_ns - drive->first_ns).text);
	begin_counters(out, "Kind");
	for (int i = 0; i < SUMMARY_CLASS_COUNT; i++)
		put_counters(out, chart_class_name(i), &summary->classes[i], drive);
	end_table(out);
	put_sources(out, summary, trace);

	fputs("<h3>Latency over time</h3>\n<p>Each request is counted when it completes. Streams "
	      "make dark bands, and the requests that someone waits for are often the pale marks "
	      "above them.</p>\n",
	      out);
	chart_heat(out, summary);
	if (summary->offsets.used) {
		fputs("<h3>Offset against time</h3>\n<p>A stream draws a line, and an elevator sweep a sawtooth. "
		      "Thin lines show the slowest requests waiting, from arrival to completion. "
		      "<code>--from</code> and <code>--to</code> zoom in.</p>\n",
		      out);
		chart_offsets(out, summary, trace);
	}
	fputs("<h3>Percentiles</h3>\n<p>The time within which that share of requests was answered. "
	      "Each curve ends at the slowest request.</p>\n",
	      out);
	chart_percentiles(out, summary);
	fputs("<h3>The slowest requests</h3>\n", out);
	put_slowest(out, summary, trace);
}

static void put_header(FILE *out, const struct summary *summary)
{
	const struct trace *trace = &summary->trace;
	time_t origin = (time_t)(trace->origin_ns / NS_PER_S);
	char date[64];

	fprintf(out, "%s<style>\n%s</style>\n<title>Disk latency: ", head, style_sheet);
	put_text(out, basename(trace_name(trace)));
	fputs("</title></head><body>\n<h1>Disk latency: ", out);
	put_text(out, basename(trace_name(trace)));
	strftime(date, sizeof(date), "%F %T UTC", gmtime(&origin));
	if (trace->from_blkparse)
		fputs("</h1>\n<p>Recorded by blktrace. Times are blkparse's.</p>\n", out);
	else
		fprintf(out, "</h1>\n<p>Recorded by bioqd. Times count from %s.</p>\n", date);
	for (unsigned i = 0; i < trace->note_count; i++) {
		fputs("<p class='note'>Note: ", out);
		put_text(out, trace->notes[i]);
		fputs("</p>\n", out);
	}
	if (trace->drive_count == 1)
		return;
	begin_counters(out, "Drive");
	for (unsigned i = 0; i < trace->drive_count; i++) {
		const struct drive_summary *each = summary->drives[i];

		put_counters(out, each->drive->name, &each->all, each->drive);
	}
	end_table(out);
}

/* Returns how many drives fitted. */
static unsigned put_drives(FILE *out, const struct summary *summary)
{
	for (unsigned i = 0; i < summary->trace.drive_count; i++) {
		long start = ftell(out);

		put_drive(out, summary->drives[i], &summary->trace);
		if (ftell(out) > (long)(HTML_BYTES_MAX - FOOTER_BYTES_MAX)) {
			fseek(out, start, SEEK_SET);
			return i;
		}
	}
	return summary->trace.drive_count;
}

char *html_render(const struct summary *summary, size_t *length)
{
	char *page = nullptr;
	FILE *out = check_alloc(open_memstream(&page, length));

	put_header(out, summary);

	unsigned left_out = summary->trace.drive_count - put_drives(out, summary);

	if (left_out)
		fprintf(out,
			"<p class='note'>There is no room for charts of the %u least busy drives. "
			"<code>--drive NAME</code> makes a page for one.</p>\n",
			left_out);
	fputs("</body></html>\n", out);
	return check_alloc(ferror(out) | fclose(out) ? nullptr : page);
}
