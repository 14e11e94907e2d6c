/* commands.h - bioqctl's commands.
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

/* All the commands that talk to a running bioqd. */
int command_live(const struct ctl_options *options, int argc, char **argv);

int command_report(const struct ctl_options *options, int argc, char **argv);
int command_replay(const struct ctl_options *options, int argc, char **argv);
int command_init(const struct ctl_options *options, int argc, char **argv);
int command_devices(const struct ctl_options *options, int argc, char **argv);
