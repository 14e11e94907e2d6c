/* commands.h - bioqctl's commands that need no daemon.
 *
 * argv[0] is the command's name.  Each returns the exit status: 0, 1, or 2 for usage.
 */
#pragma once

struct ctl_options {
	const char *control_path;
	bool json;
	bool no_headings; /* -H */
	bool parsable;	  /* -p: exact numbers, without units */
};

int command_report(const struct ctl_options *options, int argc, char **argv);
int command_replay(const struct ctl_options *options, int argc, char **argv);
int command_init(const struct ctl_options *options, int argc, char **argv);
int command_devices(const struct ctl_options *options, int argc, char **argv);
