/* lines.h - a text file or a pipe, a line at a time, with its progress shown. */
#pragma once

#include "lib/error.h"

enum {
	LINE_BYTES_MAX = 1 << 16
};

struct line {
	char *text; /* without its ending or a byte order mark, and followed by a NUL */
	size_t length;
	uint64_t number;
	bool ended; /* false for a last line without a newline */
};

/* Calls take() with each line of `path` ("-" is standard input), until one returns an error.
 * A longer line than LINE_BYTES_MAX is cut there. */
int lines_read(const char *path, const char *name, int (*take)(void *context, struct line *line),
	       void *context, struct bioq_error *error);
