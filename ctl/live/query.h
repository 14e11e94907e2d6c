/* query.h - the commands that ask a running bioqd, and the options that they share. */
#pragma once

#include "ctl/cli.h"
#include "ctl/commands.h"
#include "ctl/live/connection.h"
#include "ctl/table.h"
#include "lib/json_helpers.h"

struct query {
	const struct live_command *command;
	const struct ctl_options *options;
	struct connection connection;
	struct json_object *request; /* with "command", and the filters that the options chose */

	uint64_t count;	      /* 0: not given */
	uint64_t duration_ns; /* 0: not given */
	bool wide;
	bool skip_first;
	int argument_count;
	char **arguments;
};

struct live_command {
	const char *name;
	const char *protocol_command; /* nullptr: the same as `name` */
	const char *arguments;	      /* for the usage line, if there are any */
	int arguments_max;
	const char *option_keys; /* the short options, if there are any */
	const char *help;
	int (*run)(struct query *query); /* returns the exit status */
};

extern const struct live_command live_status, live_stat, live_hist, live_top, live_slow, live_trace,
	live_metrics, live_get, live_set, live_reload;

typedef void query_print_fn(const struct query *query, struct json_object *reply);

/* Sends the request and prints the reply: unchanged with --json, and otherwise through `print`. */
[[nodiscard]] int query_print(struct query *query, query_print_fn *print);

/* The same, but as often as the arguments [INTERVAL [COUNT]] say. */
[[nodiscard]] int query_repeat(struct query *query, query_print_fn *print);

/* A bare number is seconds. */
[[nodiscard]] int query_parse_interval(const char *text, uint64_t *ns, struct bioq_error *error);

/* Warns of each drive in the reply whose thread did not answer. */
void query_warn_of_stuck_drives(struct json_object *reply);

uint64_t ctl_now_ns(void);
