/* report_command.c - bioqctl report. */
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "ctl/commands.h"
#include "ctl/offline/arguments.h"
#include "ctl/offline/html.h"

struct report {
	const char *output;
	struct summary summary;
};

static int apply_option(void *context, char key, char *value, struct bioq_error *error)
{
	struct report *report = context;

	if (key != 'o')
		return trace_apply_option(&report->summary.trace.options, key, value, error);
	report->output = value;
	return 0;
}

static const struct ctl_syntax syntax = {
	.arguments = "TRACE -o FILE.html",
	.help = "Draws a trace as one page: latency and offset over time, percentiles, the slowest requests.\n",
	.keys = "odftk",
	.apply = apply_option,
};

static bool is_stdio(const char *path)
{
	return strcmp(path, "-") == 0;
}

static int fail_to_write(const char *output)
{
	return ctl_fail("cannot write %s: %s", output, strerror(errno));
}

/* Checked before reading the trace, which may be slow and, from a pipe, cannot be redone. */
static int check_output(const char *output, const char *trace)
{
	struct stat page, source;

	if (stat(output, &page) != 0)
		return errno != ENOENT || access(dirname(strdupa(output)), W_OK) != 0
			       ? fail_to_write(output)
			       : 0;
	if (stat(is_stdio(trace) ? "/dev/stdin" : trace, &source) == 0 &&
	    source.st_dev == page.st_dev && source.st_ino == page.st_ino)
		return ctl_fail("%s is the trace; give the page another name", output);
	if (S_ISDIR(page.st_mode) || S_ISBLK(page.st_mode))
		return ctl_fail("%s is a %s; give the page a file's name", output,
				S_ISDIR(page.st_mode) ? "directory" : "disk");
	return access(output, W_OK) != 0 ? fail_to_write(output) : 0;
}

static int write_page(const struct summary *summary, const char *output)
{
	size_t length;
	char *page = html_render(summary, &length);
	FILE *file = is_stdio(output) ? stdout : fopen(output, "w");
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
	struct report report = {};
	struct trace *trace = &report.summary.trace;
	struct bioq_error error;
	int status;

	if (!trace_parse_arguments(syntax, &report, argc, argv, &trace->options, &status))
		return status;
	if (!report.output || !*report.output)
		return ctl_usage_error(argv[0], "name the page with -o FILE.html");
	if (!is_stdio(report.output) && check_output(report.output, trace->options.path))
		return 1;

	status = summary_run(&report.summary, &error) ? ctl_fail("%s", error.text)
						      : write_page(&report.summary, report.output);
	if (status == 0 && options->json && !is_stdio(report.output))
		print_json(trace);
	else if (status == 0)
		trace_print_notes(trace);
	summary_release(&report.summary);
	return status;
}
