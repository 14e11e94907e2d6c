/* cli.h - how every command of bioqctl complains, and prints JSON. */
#pragma once

#include <json.h>

#include "lib/base.h"

/* One line on standard error.  Returns 1, the exit status. */
int ctl_fail(const char *format, ...) PRINTF_LIKE(1, 2);

/* The same, with a pointer to the help of `command`, which may be nullptr.  Returns 2. */
int ctl_usage_error(const char *command, const char *format, ...) PRINTF_LIKE(2, 3);

/* On one line. */
void ctl_print_json(struct json_object *object);
