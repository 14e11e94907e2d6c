/* cli.h - options, error messages and JSON output, for all of bioqctl's commands. */
#pragma once

#include <json.h>

#include "lib/error.h"

/* A table of options ends with an empty one. */
struct ctl_option {
	const char *name;
	const char *argument; /* its name in the help; nullptr if there is none */
	const char *help;
	char key; /* also the short option, unless long_only */
	bool long_only;
};

struct ctl_syntax {
	const char *arguments; /* for the usage line */
	const char *help;
	const struct ctl_option *options;
	const char *keys; /* of the options that this command has */
	const char *footer;

	/* Returns 0 or a negative errno. */
	int (*apply)(void *context, char key, char *value, struct bioq_error *error);
};

/* Returns false after --help or an error, with the exit status.  Otherwise the arguments that
 * remain start at argv[optind]. */
[[nodiscard]] bool ctl_parse_options(const struct ctl_syntax *syntax, void *context, int argc,
				     char **argv, int *status);

/* One line on standard error.  Returns 1, the exit status. */
int ctl_fail(const char *format, ...) PRINTF_LIKE(1, 2);

/* The same, with a pointer to the help of `command`, which may be nullptr.  Returns 2. */
int ctl_usage_error(const char *command, const char *format, ...) PRINTF_LIKE(2, 3);

/* On one line. */
void ctl_print_json(struct json_object *object);
