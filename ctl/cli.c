#include "ctl/cli.h"

#include <stdarg.h>
#include <stdio.h>

#include "lib/escape.h"

PRINTF_LIKE(1, 0) static void complain(const char *format, va_list arguments)
{
	char text[2048];

	vsnprintf(text, sizeof(text), format, arguments);
	fflush(stdout);
	fprintf(stderr, "bioqctl: %s", bioq_printable(text).text);
}

int ctl_fail(const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	complain(format, arguments);
	va_end(arguments);
	fputc('\n', stderr);
	return 1;
}

int ctl_usage_error(const char *command, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	complain(format, arguments);
	va_end(arguments);
	fprintf(stderr, "; see bioqctl %s%s--help\n", command ? command : "", command ? " " : "");
	return 2;
}

void ctl_print_json(struct json_object *object)
{
	puts(json_object_to_json_string_ext(object, JSON_C_TO_STRING_NOSLASHESCAPE));
}
