#include "ctl/offline/arguments.h"

#include <stdio.h>

#include "ctl/cli.h"
#include "lib/settings/units.h"

enum {
	OPTION_DRIVE = 256,
	OPTION_FROM,
	OPTION_TO,
	OPTION_SKIP,
};

static const char shared_help[] =
	"  --drive NAME        only this drive; blkparse's are named like 8,16\n"
	"  --from TIME         only requests that complete after this, such as 10s\n"
	"  --to TIME           ... and before this\n"
	"  --skip-bad-lines    go on past lines that cannot be read\n"
	"\n"
	"TRACE is the output of `bioqctl --json trace` or of blkparse, or - for standard input.\n";

static int take_option(const struct trace_command *command, int option, char **argv,
		       struct trace_options *options, struct bioq_error *error)
{
	switch (option) {
	case OPTION_DRIVE:
		options->drive = optarg;
		return 0;
	case OPTION_FROM:
		return bioq_parse_duration(optarg, &options->from_ns, error);
	case OPTION_TO:
		return bioq_parse_duration(optarg, &options->to_ns, error);
	case OPTION_SKIP:
		options->skip_bad_lines = true;
		return 0;
	case ':':
		return bioq_fail(error, -EINVAL, "%s needs a value", argv[optind - 1]);
	case '?':
		if (optopt > ' ' && optopt < OPTION_DRIVE)
			return bioq_fail(error, -EINVAL, "there is no option -%c", optopt);
		return bioq_fail(error, -EINVAL, "there is no option %s", argv[optind - 1]);
	default:
		return command->take(command->context, option, optarg, error);
	}
}

bool trace_arguments_parse(const struct trace_command *command, int argc, char **argv,
			   struct trace_options *options, int *status)
{
	const struct option known[] = {
		{ "help", no_argument, nullptr, 'h' },
		{ "drive", required_argument, nullptr, OPTION_DRIVE },
		{ "from", required_argument, nullptr, OPTION_FROM },
		{ "to", required_argument, nullptr, OPTION_TO },
		{ "skip-bad-lines", no_argument, nullptr, OPTION_SKIP },
		command->options[0],
		command->options[1],
		{},
	};
	struct bioq_error error;
	int option, code = 0;

	*options = (struct trace_options){ .to_ns = BIOQ_NEVER };
	while (!code &&
	       (option = getopt_long(argc, argv, command->short_options, known, nullptr)) >= 0) {
		if (option == 'h') {
			printf("%s%s", command->help, shared_help);
			*status = 0;
			return false;
		}
		code = take_option(command, option, argv, options, &error);
	}
	if (!code && optind != argc - 1)
		code = bioq_fail(&error, -EINVAL, "give one trace, or - for standard input");
	if (!code && options->from_ns >= options->to_ns)
		code = bioq_fail(&error, -EINVAL, "--from must be earlier than --to");
	options->path = argv[optind];
	*status = code ? ctl_usage_error(argv[0], "%s", error.text) : 0;
	return !code;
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
