/* report_command.c - bioqctl report. */
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "ctl/cli.h"
#include "ctl/commands.h"
#include "ctl/offline/arguments.h"
#include "ctl/offline/page.h"

static const char help[] =
	"usage: bioqctl report TRACE -o FILE.html [OPTION]...\n"
	"Draws a trace as one page: latency and offset over time, percentiles, the slowest requests.\n"
	"\n"
	"  -o, --output FILE   the page; - is standard output\n";

static int take_output(void *context, int option, const char *value, struct bioq_error *error)
{
	*(const char **)context = value;
	return 0;
}

static bool is_standard(const char *path)
{
	return strcmp(path, "-") == 0;
}

static int fail_to_write(const char *output)
{
	return ctl_fail("cannot write %s: %s", output, strerror(errno));
}

/* Comes before the reading, which may be long, and of a pipe cannot be repeated. */
static int check_output(const char *output, const char *trace)
{
	struct stat page, source;

	if (stat(output, &page) != 0)
		return errno != ENOENT || access(dirname(strdupa(output)), W_OK) != 0
			       ? fail_to_write(output)
			       : 0;
	if (stat(is_standard(trace) ? "/dev/stdin" : trace, &source) == 0 &&
	    source.st_dev == page.st_dev && source.st_ino == page.st_ino)
		return ctl_fail("%s is the trace; give the page another name", output);
	if (S_ISDIR(page.st_mode) || S_ISBLK(page.st_mode))
		return ctl_fail("%s is a %s; give the page a file's name", output,
				S_ISDIR(page.st_mode) ? "folder" : "disk");
	return access(output, W_OK) != 0 ? fail_to_write(output) : 0;
}

static int write_page(const struct survey *survey, const char *output)
{
	size_t length;
	char *page = page_make(survey, &length);
	FILE *file = is_standard(output) ? stdout : fopen(output, "w");
	bool written = file && fwrite(page, 1, length, file) == length;

	if (file && file != stdout && fclose(file) != 0)
		written = false;

	int status = written ? 0 : fail_to_write(output);

	free(page);
	return status;
}

static void print_json(const struct trace *trace)
{
	struct json_object *result = json_object_new_object();

	put_count(result, "requests", trace->requests);
	trace_put_notes(result, trace);
	ctl_print_json(result);
	json_object_put(result);
}

int command_report(const struct ctl_options *options, int argc, char **argv)
{
	const char *output = nullptr;
	const struct trace_command command = { help,
					       ":ho:",
					       { { "output", required_argument, nullptr, 'o' } },
					       take_output,
					       &output };
	struct survey survey = {};
	struct bioq_error error;
	int status;

	if (!trace_arguments_parse(&command, argc, argv, &survey.trace.options, &status))
		return status;
	if (!output || !*output)
		return ctl_usage_error(argv[0], "name the page with -o FILE.html");
	if (!is_standard(output) && check_output(output, survey.trace.options.path))
		return 1;

	status = survey_run(&survey, &error) ? ctl_fail("%s", error.text)
					     : write_page(&survey, output);
	if (status == 0 && options->json && !is_standard(output))
		print_json(&survey.trace);
	else if (status == 0)
		trace_print_notes(&survey.trace);
	survey_release(&survey);
	return status;
}
