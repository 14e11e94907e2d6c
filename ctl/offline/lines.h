/* lines.h - a text file or a pipe, a line at a time, with its progress shown. */
#pragma once

#include "lib/error.h"

constexpr int LINE_BYTES_MAX = 1 << 16;

struct line {
	char *text; /* without its ending or a byte order mark, and followed by a NUL */
	size_t length;
	uint64_t number;
	bool truncated;	   /* at LINE_BYTES_MAX; the rest is skipped */
	bool unterminated; /* the last line, without a newline */
};

typedef int line_fn(void *context, const struct line *line);

/* Calls on_line() with each line of `path` ("-" is standard input), until it returns an error. */
[[nodiscard]] int lines_read(const char *path, const char *name, line_fn *on_line, void *context,
			     struct bioq_error *error);
