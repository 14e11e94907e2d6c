/* replay_command.c - bioqctl replay. */
#include <stdio.h>

#include "ctl/offline/arguments.h"
#include "ctl/offline/results.h"
#include "lib/settings/table.h"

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

static int apply_option(void *context, char key, char *value, struct bioq_error *error)
{
	struct replay *replay = context;

	if (key == 's')
		return set(replay, value, error);
	if (key == 'm')
		return replay_set_model(replay, value, error);
	return trace_apply_option(&replay->trace.options, key, value, error);
}

static const struct ctl_syntax syntax = {
	.arguments = "TRACE",
	.help = "Runs a trace through the scheduler and a model of a drive, under each policy.\n"
		"Add the drive's size to the model, as in nearline,size=8T.  For a setting of one\n"
		"export, write EXPORT:KEY=VALUE.\n",
	.keys = "msdftk",
	.apply = apply_option,
};

int command_replay(const struct ctl_options *options, int argc, char **argv)
{
	struct replay replay = {};
	struct bioq_error error;
	int status;

	replay_init(&replay);
	if (!trace_parse_arguments(syntax, &replay, argc, argv, &replay.trace.options, &status))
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
