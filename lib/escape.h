/* escape.h - makes untrusted text safe to print.
 *
 * Control characters and bytes that are not UTF-8 become \xNN, so that text can neither drive a
 * terminal nor forge a line of a log.  The result is then escaped for the syntax around it.
 */
#pragma once

#include <stddef.h>

enum bioq_syntax {
	BIOQ_SYNTAX_PLAIN,  /* a terminal, a log, or a string given to json-c */
	BIOQ_SYNTAX_QUOTED, /* between the double quotes of a JSON string or a Prometheus label */
	BIOQ_SYNTAX_HTML,   /* between tags, or in a quoted attribute */
};

/* The most that one byte of text can turn into. */
constexpr size_t BIOQ_ESCAPE_GROWTH = 5;

/* Truncates between characters if `out` is too small.  Returns the terminating NUL, as stpcpy()
 * does. */
char *bioq_escape(char *out, size_t size, const char *text, enum bioq_syntax syntax);

/* Returned by value, so that a call can be an argument of printf().  It holds any setting or
 * error message whole. */
struct bioq_escaped {
	char text[1024 * BIOQ_ESCAPE_GROWTH];
};

struct bioq_escaped bioq_escaped(const char *text, enum bioq_syntax syntax);

static inline struct bioq_escaped bioq_printable(const char *text)
{
	return bioq_escaped(text, BIOQ_SYNTAX_PLAIN);
}
