#include "ctl/offline/arguments.h"

#include <getopt.h>
#include <string.h>

#include "lib/model/model.h"
#include "lib/settings/units.h"

static const struct ctl_option offline_options[] = {
	{ "output", "FILE", "the page; - is standard output", .key = 'o' },
	{ "model", "MODEL", "the disk to replay on; nearline by default", 'm', true },
	{ "set", "KEY=VALUE", "a setting of the drive, or of every export", 's', true },
	{ "drive", "NAME", "only this drive; blkparse's are named like 8,16", 'd', true },
	{ "from", "TIME", "only requests that complete after this, such as 10s", 'f', true },
	{ "to", "TIME", "... and before this", 't', true },
	{ "skip-bad-lines", nullptr, "continue past lines that cannot be read", 'k', true },
	{},
};

int trace_apply_option(struct trace_options *options, char key, const char *value,
		       struct bioq_error *error)
{
	if (key == 'f' || key == 't')
		return bioq_parse_duration(value, key == 'f' ? &options->from_ns : &options->to_ns,
					   error);
	if (key == 'd')
		options->drive = value;
	else
		options->skip_bad_lines = true;
	return 0;
}

bool trace_parse_arguments(struct ctl_syntax syntax, void *context, int argc, char **argv,
			   struct trace_options *options, int *status)
{
	char footer[512] =
		"TRACE is the output of `bioqctl --json trace` or of blkparse, or - for standard input.";

	if (strchr(syntax.keys, 'm'))
		snprintf(footer + strlen(footer), sizeof(footer) - strlen(footer),
			 "\nMODEL is one of %s.", bioq_model_profile_names().text);
	syntax.options = offline_options;
	syntax.footer = footer;
	*options = (struct trace_options){ .to_ns = BIOQ_NEVER };
	if (!ctl_parse_options(&syntax, context, argc, argv, status))
		return false;
	if (optind != argc - 1)
		*status = ctl_usage_error(argv[0], "give one trace, or - for standard input");
	else if (options->from_ns >= options->to_ns)
		*status = ctl_usage_error(argv[0], "--from must be earlier than --to");
	options->path = argv[optind];
	return *status == 0;
}

void trace_print_notes(const struct trace *trace)
{
	fflush(stdout);
	for (unsigned i = 0; i < trace->note_count; i++)
		fprintf(stderr, "bioqctl: note: %s\n", trace->notes[i]);
}

void trace_put_notes(struct json_object *result, const struct trace *trace)
{
	struct json_object *notes = put_array(result, "notes");

	for (unsigned i = 0; i < trace->note_count; i++)
		append_item(notes, json_object_new_string(trace->notes[i]));
}
