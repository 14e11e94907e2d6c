#include "ctl/offline/results.h"

#include <bsd/string.h>
#include <ctype.h>
#include <stdio.h>

#include "ctl/cli.h"
#include "ctl/offline/arguments.h"
#include "ctl/table.h"

static const struct {
	const char *key, *words;
} kinds[PLAN_KIND_COUNT] = {
	[PLAN_SCATTERED_READ] = { "scattered_read", "scattered reads" },
	[PLAN_SCATTERED_WRITE] = { "scattered_write", "scattered writes" },
	[PLAN_FLUSH] = { "flush", "flushes" },
	[PLAN_OTHER] = { "other", "trim, zero, extents" },
	[PLAN_STREAM_READ] = { "stream_read", "stream reads" },
	[PLAN_STREAM_WRITE] = { "stream_write", "stream writes" },
};

/* Column 0 is the recording, and the policies follow. */
static unsigned column_count(const struct replay *replay)
{
	return 2 + replay->last_policy - replay->first_policy;
}

static const char *column_name(const struct replay *replay, unsigned column)
{
	return column ? bioq_policy_name(replay->first_policy + column - 1) : "recorded";
}

static const struct replay_stats *replay_stats_at(const struct replay *replay, unsigned drive,
						  unsigned column)
{
	return column ? &replay->drives[drive]->players[replay->first_policy + column - 1].stats
		      : &replay->drives[drive]->recorded;
}

static const char *export_name(const struct replay *replay, unsigned drive, unsigned tenant)
{
	return replay->trace.from_blkparse ? "all" : replay->trace.drives[drive]->sources[tenant];
}

/* Which requests a row is about. */
struct group {
	const struct replay *replay;
	const struct ctl_options *options;
	struct table *table;
	unsigned drive, tenant;
	enum plan_kind kind;
};

static const struct kind_stats *kind_stats_at(const struct group *group, unsigned column)
{
	return &replay_stats_at(group->replay, group->drive, column)
			->tenants[group->tenant][group->kind];
}

/* Labels appear once for a group, or on every row with -H. */
static void begin_row(const struct group *group, const char *export, const char *requests,
		      uint64_t count, const char *figure, bool first)
{
	bool for_script = group->options->no_headings, labelled = first || for_script;

	table_row(group->table);
	if (for_script)
		table_text(group->table, group->replay->trace.drives[group->drive]->name);
	if (for_script || !group->replay->trace.from_blkparse)
		table_text(group->table, labelled ? export : " ");
	table_text(group->table, labelled ? requests : " ");
	if (labelled)
		table_count(group->table, count);
	else
		table_text(group->table, " ");
	table_text(group->table, figure);
}

static void begin_group_row(const struct group *group, const char *figure, bool first)
{
	begin_row(group, export_name(group->replay, group->drive, group->tenant),
		  group->options->no_headings ? kinds[group->kind].key : kinds[group->kind].words,
		  kind_stats_at(group, 0)->latency.count, figure, first);
}

static void add_group(const struct group *group)
{
	unsigned columns = column_count(group->replay);

	if (plan_is_stream(group->kind)) {
		begin_group_row(group, "MB/s", true);
		for (unsigned i = 0; i < columns; i++)
			table_real(group->table,
				   (double)kind_stats_bytes_per_s(kind_stats_at(group, i)) / 1e6);
	} else {
		begin_group_row(group, "mean", true);
		for (unsigned i = 0; i < columns; i++)
			table_duration(group->table,
				       bioq_histogram_mean(&kind_stats_at(group, i)->latency));
	}
	begin_group_row(group, "p99", false);
	for (unsigned i = 0; i < columns; i++)
		table_duration(group->table,
			       bioq_histogram_percentile(&kind_stats_at(group, i)->latency, 99));
	begin_group_row(group, "max", false);
	for (unsigned i = 0; i < columns; i++)
		table_duration(group->table, kind_stats_at(group, i)->latency.max_ns);
}

static struct table *new_table(const struct replay *replay, const struct ctl_options *options)
{
	char headings[128];

	snprintf(headings, sizeof(headings), "%sREQUESTS COUNT FIGURE",
		 options->no_headings	       ? "DRIVE EXPORT "
		 : replay->trace.from_blkparse ? ""
					       : "EXPORT ");
	for (unsigned i = 0; i < column_count(replay); i++) {
		strlcat(headings, " ", sizeof(headings));
		strlcat(headings, column_name(replay, i), sizeof(headings));
	}
	for (char *letter = headings; *letter; letter++)
		*letter = (char)toupper(*letter);
	return table_new(options, headings);
}

static void print_drive(const struct replay *replay, const struct ctl_options *options,
			unsigned drive)
{
	const struct trace_drive *traced = replay->trace.drives[drive];
	struct group group = { replay, options, new_table(replay, options), .drive = drive };

	for (group.tenant = 0; group.tenant < replay->drives[drive]->tenant_count; group.tenant++)
		for (group.kind = 0; group.kind < PLAN_KIND_COUNT; group.kind++)
			if (kind_stats_at(&group, 0)->latency.count)
				add_group(&group);
	begin_row(&group, "", "all", traced->requests, "elapsed", true);
	for (unsigned i = 0; i < column_count(replay); i++)
		table_duration(group.table, replay_stats_at(replay, drive, i)->elapsed_ns);

	if (!options->no_headings)
		printf("%sDrive %s as recorded, and simulated on the model %s\n\n",
		       drive ? "\n" : "", bioq_printable(traced->name).text, replay->model_name);
	table_print(group.table);
}

void results_print_table(const struct replay *replay, const struct ctl_options *options)
{
	for (unsigned drive = 0; drive < replay->trace.drive_count; drive++)
		print_drive(replay, options, drive);
	trace_print_notes(&replay->trace);
}

static void put_kind_stats(struct json_object *object, const struct kind_stats *of_kind,
			   enum plan_kind kind)
{
	put_count(object, "requests", of_kind->latency.count);
	put_count(object, "bytes", of_kind->bytes);
	if (plan_is_stream(kind))
		put_count(object, "bytes_per_s", kind_stats_bytes_per_s(of_kind));
	put_time(object, "mean_us", bioq_histogram_mean(&of_kind->latency));
	put_time(object, "p50_us", bioq_histogram_percentile(&of_kind->latency, 50));
	put_time(object, "p99_us", bioq_histogram_percentile(&of_kind->latency, 99));
	put_time(object, "max_us", of_kind->latency.max_ns);
}

static void put_replay_stats(struct json_object *object, const struct replay *replay,
			     unsigned drive, const struct replay_stats *stats)
{
	put_time(object, "elapsed_us", stats->elapsed_ns);

	struct json_object *exports = put_array(object, "exports");

	for (unsigned tenant = 0; tenant < replay->drives[drive]->tenant_count; tenant++) {
		struct json_object *export = append_object(exports);

		put_text(export, "name", export_name(replay, drive, tenant));
		for (enum plan_kind kind = 0; kind < PLAN_KIND_COUNT; kind++)
			if (stats->tenants[tenant][kind].latency.count)
				put_kind_stats(put_object(export, kinds[kind].key),
					       &stats->tenants[tenant][kind], kind);
	}
}

static void put_drive(struct json_object *object, const struct replay *replay, unsigned drive)
{
	put_text(object, "name", replay->trace.drives[drive]->name);
	put_count(object, "requests", replay->trace.drives[drive]->requests);

	struct json_object *results = put_object(object, "results");

	for (unsigned i = 0; i < column_count(replay); i++)
		put_replay_stats(put_object(results, column_name(replay, i)), replay, drive,
				 replay_stats_at(replay, drive, i));
}

void results_print_json(const struct replay *replay)
{
	struct json_object *object = json_object_new_object();

	put_text(object, "model", replay->model_name);
	trace_put_notes(object, &replay->trace);

	struct json_object *drives = put_array(object, "drives");

	for (unsigned drive = 0; drive < replay->trace.drive_count; drive++)
		put_drive(append_object(drives), replay, drive);
	ctl_print_json(object);
	json_object_put(object);
}
