#include "lib/error.h"

#include <stdarg.h>
#include <stdio.h>

int bioq_fail(struct bioq_error *error, int code, const char *format, ...)
{
	/* Formatted into a copy, so that error->text may be one of the arguments. */
	struct bioq_error built;
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(built.text, sizeof(built.text), format, arguments);
	va_end(arguments);
	*error = built;
	return code;
}
