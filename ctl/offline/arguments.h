/* arguments.h - the command line that report and replay share. */
#pragma once

#include <getopt.h>

#include "ctl/offline/input.h"
#include "lib/json_helpers.h"

struct trace_command {
	const char *help;	   /* the shared options are printed after it */
	const char *short_options; /* begins with ":h" */
	struct option options[2];

	/* Takes one of the command's own options.  Returns 0 or a negative errno. */
	int (*take)(void *context, int option, const char *value, struct bioq_error *error);
	void *context;
};

/* False if the command should end here, with `*status`: all that was to say is printed. */
[[nodiscard]] bool trace_arguments_parse(const struct trace_command *command, int argc, char **argv,
					 struct trace_options *options, int *status);

/* For people they go to standard error. */
void trace_print_notes(const struct trace *trace);
void trace_put_notes(struct json_object *result, const struct trace *trace);
