/* error.h - an error message of one line: where, what, and what would work. */
#pragma once

#include <errno.h>

#include "lib/base.h"

struct bioq_error {
	char text[1024];
};

/* Fills in `error` and returns `code`, a negative errno. */
int bioq_fail(struct bioq_error *error, int code, const char *format, ...) PRINTF_LIKE(3, 4);
