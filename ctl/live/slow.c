/* slow.c - `bioqctl slow`: the slowest requests of the last minutes, and why. */
#include "ctl/live/query.h"

static void print_table(const struct query *query, struct json_object *reply)
{
	const struct ctl_options *options = query->options;
	struct json_object *requests = get_member(reply, "requests");

	query_warn_of_stuck_drives(reply);
	if (!array_length(requests)) {
		if (!options->no_headings)
			puts("No such requests in the last five minutes.");
		return;
	}

	struct table *table = table_new(options, "TIME DRIVE EXPORT OP OFFSET SIZE TOTAL WHY");

	ARRAY_FOREACH(request, requests) {
		table_row(table);
		table_text(
			table,
			cell_of_timestamp(options, get_count(request, "time_us") * NS_PER_US).text);
		table_text(table, get_text(request, "drive"));
		table_text(table, get_text(request, "export"));
		table_text(table, get_text(request, "op"));
		table_bytes(table, get_count(request, "offset"));
		table_bytes(table, get_count(request, "bytes"));
		table_duration(table, get_time_ns(request, "total_us"));
		table_text(table, get_text(request, "why"));
	}
	table_fit(table, "TOTAL,OFFSET");
	table_print(table);
}

static int run(struct query *query)
{
	if (query->count)
		put_count(query->request, "count", query->count);
	return query_print(query, print_table);
}

const struct live_command live_slow = {
	.name = "slow",
	.option_keys = "deosSn",
	.help = "Lists the 20 slowest requests of the last five minutes, and what each waited for.\n"
		"For every export and minute, bioqd keeps the slowest 20 in streams and the slowest\n"
		"20 outside them; the options choose among those.\n",
	.run = run,
};
