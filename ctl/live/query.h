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
	const char *asks;      /* the protocol's command */
	const char *arguments; /* for the usage line */
	int arguments_max;
	const char *letters; /* of its options */
	const char *help;
	int (*run)(struct query *query); /* returns the exit status */
};

extern const struct live_command live_status, live_stat, live_hist, live_top, live_slow, live_trace,
	live_metrics, live_get, live_set, live_reload;

/* Asks once.  Prints the reply as it is with --json, and else has `print` do it. */
[[nodiscard]] int query_print(struct query *query,
			      void (*print)(const struct query *, struct json_object *));

/* The same, but as often as the arguments [INTERVAL [COUNT]] say. */
[[nodiscard]] int query_repeat(struct query *query,
			       void (*print)(const struct query *, struct json_object *));

/* A bare number is seconds.  Returns 0, or the exit status after complaining. */
[[nodiscard]] int query_read_interval(const struct query *query, const char *text, uint64_t *ns);

/* Warns of each drive in the reply whose figures are missing. */
void query_warn_of_stuck_drives(struct json_object *reply);

uint64_t ctl_now_ns(void);
