/* status.c - `bioqctl status`: the drives, the exports, their streams, and what is wrong. */
#include "ctl/live/query.h"

static void add_learned(struct table *table, struct json_object *learned)
{
	uint64_t positioning_ns = get_time_ns(learned, "positioning_us");

	if (get_flag(learned, "seekless"))
		table_duration(table, 0);
	else if (positioning_ns)
		table_duration(table, positioning_ns);
	else
		table_skip(table);
	if (get_count(learned, "bytes_per_s"))
		table_bytes(table, get_count(learned, "bytes_per_s"));
	else
		table_skip(table);
	if (get_count(learned, "useful_depth"))
		table_count(table, get_count(learned, "useful_depth"));
	else
		table_skip(table);
}

static const char *health_text(struct json_object *drive)
{
	if (json_object_object_length(get_member(drive, "health")))
		return "flagged";
	return *get_text(drive, "problem") ? "failed" : "ok";
}

static void print_drives(const struct query *query, struct json_object *reply)
{
	struct table *table =
		table_new(query->options, "DRIVE STATE HEALTH POLICY SIZE SEEK BYTES/S DEPTH PATH");

	ARRAY_FOREACH(drive, get_member(reply, "drives")) {
		table_row(table);
		table_text(table, get_text(drive, "name"));
		table_text(table, get_text(drive, "state"));
		table_text(table, health_text(drive));
		table_text(table, get_text(drive, "policy"));
		table_bytes(table, get_count(drive, "size_bytes"));
		add_learned(table, get_member(drive, "learned"));
		table_text(table, get_text(drive, "path"));
	}
	table_print(table);
}

static void add_export(struct table *table, struct json_object *drive, struct json_object *export)
{
	const char *device = get_text(export, "device");

	table_row(table);
	table_text(table, get_text(export, "name"));
	table_text(table, get_text(drive, "name"));
	table_text(table, get_text(export, "via"));
	table_count(table, get_count(export, "connections"));
	table_bytes(table, get_count(export, "size_bytes"));
	table_text(table, get_flag(export, "read_only") ? "ro" : "rw");
	table_text(table, get_text(export, "class"));
	table_count(table, get_count(export, "weight"));
	table_count(table, get_count(export, "waiting"));
	table_text(table, *device ? device : get_text(export, "socket"));
}

static void print_exports(const struct query *query, struct json_object *reply)
{
	struct table *table = table_new(
		query->options, "EXPORT DRIVE VIA CLIENTS SIZE MODE CLASS WEIGHT WAITING AT");

	ARRAY_FOREACH(drive, get_member(reply, "drives"))
		ARRAY_FOREACH(export, get_member(drive, "exports"))
			add_export(table, drive, export);
	table_print(table);
}

static void add_stream(struct table *table, struct json_object *export, struct json_object *stream)
{
	table_row(table);
	table_text(table, get_text(stream, "op"));
	table_text(table, get_text(export, "name"));
	table_bytes(table, get_count(stream, "offset"));
	table_bytes(table, get_count(stream, "moved_bytes"));
	table_duration(table, get_time_ns(stream, "age_us"));
	table_count(table, get_count(stream, "waiting"));
}

static void print_streams(const struct query *query, struct json_object *reply)
{
	struct table *table = table_new(query->options, "STREAM EXPORT OFFSET MOVED AGE WAITING");

	ARRAY_FOREACH(drive, get_member(reply, "drives"))
		ARRAY_FOREACH(export, get_member(drive, "exports"))
			ARRAY_FOREACH(stream, get_member(export, "streams"))
				add_stream(table, export, stream);
	table_print(table);
}

static bool has_streams(struct json_object *reply)
{
	ARRAY_FOREACH(drive, get_member(reply, "drives"))
		ARRAY_FOREACH(export, get_member(drive, "exports"))
			if (array_length(get_member(export, "streams")))
				return true;
	return false;
}

static void print_problems(struct json_object *reply)
{
	const char *gap = "\n";

	ARRAY_FOREACH(drive, get_member(reply, "drives")) {
		struct json_object_iter flag;

		if (*get_text(drive, "problem")) {
			printf("%s%s: %s\n", gap, get_text(drive, "name"),
			       get_text(drive, "problem"));
			gap = "";
		}
		json_object_object_foreachC(get_member(drive, "health"), flag) {
			printf("%s%s may be failing: %s\n", gap, get_text(drive, "name"),
			       json_object_get_string(flag.val));
			gap = "";
		}
	}
}

static void print_all(const struct query *query, struct json_object *reply)
{
	print_drives(query, reply);
	putchar('\n');
	print_exports(query, reply);
	if (has_streams(reply)) {
		putchar('\n');
		print_streams(query, reply);
	}
	print_problems(reply);
}

static int run(struct query *query)
{
	if (!query->argument_count)
		return query_print(query, print_all);
	if (strcmp(query->arguments[0], "drives") == 0)
		return query_print(query, print_drives);
	if (strcmp(query->arguments[0], "exports") == 0)
		return query_print(query, print_exports);
	if (strcmp(query->arguments[0], "streams") == 0)
		return query_print(query, print_streams);
	return ctl_usage_error(
		"status",
		"there is no table \"%s\"; use drives, exports or streams, and choose by name with --drive or --export",
		query->arguments[0]);
}

const struct live_command live_status = {
	.name = "status",
	.arguments = "[drives|exports|streams]",
	.arguments_max = 1,
	.option_keys = "de",
	.help = "Shows the drives, the exports, the active streams and any problems; or one table.\n"
		"SEEK, BYTES/S and DEPTH are what bioqd has learned: the drive's positioning\n"
		"time, sequential rate and useful depth.  CLIENTS counts NBD connections.\n",
	.run = run,
};
