/* stat.c - `bioqctl stat`, in the manner of iostat -x. */
#include "ctl/live/query.h"
#include "lib/stats/counters.h"

static const char headings[] = "DRIVE EXPORT OP REQ/S BYTES/S SIZE DEPTH BUSY SHARE "
			       "Q-MEAN Q-P50 Q-P99 Q-MAX D-MEAN D-P50 D-P99 D-MAX "
			       "MEAN P50 P99 MAX MISSES ERRORS OLDEST";

static const char optional_columns[] = "Q-P50 D-P50,Q-MAX D-MAX,Q-P99 D-P99,P50,SIZE,DEPTH,"
				       "OLDEST,MISSES,MAX,MEAN,BUSY,ERRORS";

/* `subject` is the drive or one of its exports.  `op` may be nullptr, for one that was idle. */
static void add_row(struct table *table, struct json_object *drive, struct json_object *subject,
		    const char *op_name, struct json_object *op)
{
	static const char *const measures[] = { "mean_us", "p50_us", "p99_us", "max_us" };
	uint64_t succeeded = get_count(op, "requests") - get_count(op, "errors");

	table_row(table);
	table_text(table, get_text(drive, "name"));
	table_text(table, subject == drive ? "" : get_text(subject, "name"));
	table_text(table, op_name);
	table_real(table, get_real(op, "requests_per_s"));
	table_bytes(table, (uint64_t)get_real(op, "bytes_per_s"));
	table_bytes(table, succeeded ? get_count(op, "bytes") / succeeded : 0);
	table_real(table, get_real(op, "depth"));
	table_percent(table, get_real(subject, "busy_percent"));
	if (subject == drive)
		table_skip(table);
	else
		table_percent(table, get_real(subject, "share_percent"));
	for (enum bioq_stage stage = 0; stage < BIOQ_STAGE_COUNT; stage++)
		for (size_t i = 0; i < ARRAY_SIZE(measures); i++)
			table_duration(table, get_time_ns(get_member(op, bioq_stage_name(stage)),
							  measures[i]));
	table_count(table, get_count(op, "target_misses"));
	table_count(table, get_count(op, "errors"));
	table_duration(table, get_time_ns(subject, "oldest_us"));
}

static void add_rows(struct table *table, struct json_object *drive, struct json_object *subject)
{
	struct json_object *ops = get_member(subject, "ops");
	struct json_object_iter op;

	if (!ops)
		return;
	json_object_object_foreachC(ops, op)
		add_row(table, drive, subject, op.key, op.val);
	if (!json_object_object_length(ops))
		add_row(table, drive, subject, "", nullptr);
}

static void print_table(const struct query *query, struct json_object *reply)
{
	struct table *table = table_new(query->options, headings);

	query_warn_of_stuck_drives(reply);
	ARRAY_FOREACH(drive, get_member(reply, "drives")) {
		struct json_object *exports = get_member(drive, "exports");

		/* With one export, the drive's rows would say the same. */
		if (array_length(exports) != 1)
			add_rows(table, drive, drive);
		ARRAY_FOREACH(export, exports)
			add_rows(table, drive, export);
	}
	if (!query->wide)
		table_fit(table, optional_columns);
	table_print(table);
}

static int run_stat(struct query *query)
{
	return query_repeat(query, print_table);
}

const struct live_command live_stat = {
	.name = "stat",
	.arguments = "[INTERVAL [COUNT]]",
	.arguments_max = 2,
	.option_keys = "dexy",
	.help = "Shows rates and latencies since each export began, and then for each INTERVAL\n"
		"(seconds, or like 500ms).  A drive with several exports also gets rows for itself.\n"
		"\n"
		"  DEPTH           requests in bioqd and the drive, on average\n"
		"  BUSY, SHARE     drive time used: of the interval, and of what all exports used\n"
		"  Q-, D-          time in bioqd's queue, and in the drive; the last four are totals\n"
		"  MISSES          requests outside streams that took longer than latency_target\n"
		"  OLDEST          age of the oldest request not yet answered\n",
	.run = run_stat,
};
