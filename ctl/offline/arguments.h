/* arguments.h - the command line that report and replay share. */
#pragma once

#include "ctl/cli.h"
#include "ctl/offline/input.h"
#include "lib/json_helpers.h"

/* As ctl_parse_options(), and it also takes the path of the trace.  Fills in the table of options
 * and the footer of `syntax`. */
[[nodiscard]] bool trace_parse_arguments(struct ctl_syntax syntax, void *context, int argc,
					 char **argv, struct trace_options *options, int *status);

/* For a command's apply(): takes the options that choose requests, whose keys are "dftk". */
[[nodiscard]] int trace_apply_option(struct trace_options *options, char key, const char *value,
				     struct bioq_error *error);

/* On standard error, or as a member of the JSON result. */
void trace_print_notes(const struct trace *trace);
void trace_put_notes(struct json_object *result, const struct trace *trace);
