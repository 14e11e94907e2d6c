/* metrics.c - `bioqctl metrics`. */
#include "ctl/live/query.h"

static void print_text(const struct query *query, struct json_object *reply)
{
	fputs(get_text(reply, "text"), stdout);
}

static int run(struct query *query)
{
	return query_print(query, print_text);
}

const struct live_command live_metrics = {
	.name = "metrics",
	.help = "Prints the metrics in Prometheus's text format, as the metrics port serves them.\n",
	.run = run,
};
