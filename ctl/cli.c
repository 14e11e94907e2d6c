#include "ctl/cli.h"

#include <getopt.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "lib/escape.h"

static constexpr size_t OPTIONS_MAX = 16; /* of one command, with --help */

PRINTF_LIKE(1, 0) static void print_error(const char *format, va_list arguments)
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
	print_error(format, arguments);
	va_end(arguments);
	fputc('\n', stderr);
	return 1;
}

int ctl_usage_error(const char *command, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	print_error(format, arguments);
	va_end(arguments);
	fprintf(stderr, "; see bioqctl %s%s--help\n", command ? command : "", command ? " " : "");
	return 2;
}

static void print_help(const struct ctl_syntax *syntax, const char *command)
{
	printf("usage: bioqctl %s [OPTION]...%s%s\n\n%s\n", command, *syntax->arguments ? " " : "",
	       syntax->arguments, syntax->help);
	for (const struct ctl_option *option = syntax->options; option->key; option++) {
		char short_form[] = { '-', option->key, ',', '\0' }, long_form[32];

		snprintf(long_form, sizeof(long_form), "%s %s", option->name,
			 option->argument ?: "");
		if (strchr(syntax->keys, option->key))
			printf("  %3s --%-17s %s\n", option->long_only ? "" : short_form, long_form,
			       option->help);
	}
	printf("  -h, --%-17s this text\n\n%s\n", "help", syntax->footer);
}

bool ctl_parse_options(const struct ctl_syntax *syntax, void *context, int argc, char **argv,
		       int *status)
{
	struct option long_options[OPTIONS_MAX + 1] = { { "help", .val = 'h' } },
						 *next = long_options + 1;
	char short_options[2 * OPTIONS_MAX + 1] = ":h", *end = short_options + 2;
	struct bioq_error error;

	for (const struct ctl_option *option = syntax->options; option->key; option++) {
		if (!strchr(syntax->keys, option->key))
			continue;
		*next++ = (struct option){ option->name, !!option->argument, nullptr, option->key };
		if (!option->long_only)
			end += sprintf(end, "%c%s", option->key, option->argument ? ":" : "");
	}
	for (*status = 0; !*status;) {
		int key = getopt_long(argc, argv, short_options, long_options, nullptr);
		const char *typed = argv[optind - 1];

		if (key < 0)
			return true;
		if (key == 'h') {
			print_help(syntax, argv[0]);
			break;
		}
		if (key == ':')
			*status = ctl_usage_error(argv[0], "%s needs a value", typed);
		else if (key == '?')
			*status = ctl_usage_error(argv[0], "%s has no option %s", argv[0],
						  optopt ? (char[]){ '-', (char)optopt, '\0' }
							 : typed);
		else if (syntax->apply(context, (char)key, optarg, &error))
			*status = ctl_usage_error(argv[0], "%s", error.text);
	}
	return false;
}

void ctl_print_json(struct json_object *object)
{
	puts(json_object_to_json_string_ext(object, JSON_C_TO_STRING_NOSLASHESCAPE));
}
