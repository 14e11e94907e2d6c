/* replay_command.c - bioqctl replay. */
#include <stdio.h>

#include "ctl/cli.h"
#include "ctl/offline/arguments.h"
#include "ctl/offline/results.h"
#include "lib/settings/table.h"

static const char help[] =
	"usage: bioqctl replay TRACE [OPTION]...\n"
	"Runs a trace through the scheduler and a model of a drive, under each policy.\n"
	"\n"
	"  --model MODEL       nearline (the default), nearline-noncq, desktop or ssd;\n"
	"                      add the drive's size, as in nearline,size=8T\n"
	"  --set KEY=VALUE     a setting of the drive, or of every export\n"
	"  --set EXPORT:KEY=VALUE   a setting of one export\n";

static int set_for_export(struct replay *replay, const char *export, const char *colon,
			  struct bioq_error *error)
{
	struct bioq_export_settings trial = replay->export_settings;
	int code = bioq_settings_assign(nullptr, &trial, colon + 1, error);

	if (code < 0)
		return code;
	if (replay->setting_count == REPLAY_EXPORT_SETTINGS_MAX)
		return bioq_fail(error, -E2BIG, "there may be %d settings for single exports",
				 REPLAY_EXPORT_SETTINGS_MAX);

	struct export_setting *setting = &replay->settings[replay->setting_count++];

	snprintf(setting->export, sizeof(setting->export), "%.*s", (int)(colon - export), export);
	setting->assignment = colon + 1;
	return 0;
}

static int set(struct replay *replay, const char *text, struct bioq_error *error)
{
	const char *colon = memrchr(text, ':', strcspn(text, "=")), *value;

	if (colon)
		return set_for_export(replay, text, colon, error);

	int code = bioq_settings_assign(&replay->drive_settings, &replay->export_settings, text,
					error);

	if (code < 0)
		return code;

	const struct bioq_setting *of_drive =
		bioq_setting_split(text, BIOQ_DRIVE_KEYS, &value, error);

	if (of_drive && strcmp(of_drive->key, "policy") == 0)
		replay->first_policy = replay->last_policy = replay->drive_settings.policy;
	return 0;
}

static int take_option(void *context, int option, const char *value, struct bioq_error *error)
{
	struct replay *replay = context;

	return option == 's' ? set(replay, value, error) : replay_set_model(replay, value, error);
}

int command_replay(const struct ctl_options *options, int argc, char **argv)
{
	struct replay replay = {};
	const struct trace_command command = {
		.help = help,
		.short_options = ":h",
		.options = { { "set", required_argument, nullptr, 's' },
			     { "model", required_argument, nullptr, 'm' } },
		.take = take_option,
		.context = &replay,
	};
	struct bioq_error error;
	int status;

	replay_init(&replay);
	if (!trace_arguments_parse(&command, argc, argv, &replay.trace.options, &status))
		return status;
	if (replay_run(&replay, &error) < 0)
		status = ctl_fail("%s", error.text);
	else if (options->json)
		results_print_json(&replay);
	else
		results_print_table(&replay, options);
	replay_release(&replay);
	return status;
}
