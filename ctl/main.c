/* main.c - bioqctl's common options, and the choice of a command. */
#include <locale.h>
#include <stdio.h>
#include <string.h>

#include "ctl/cli.h"
#include "ctl/commands.h"
#include "lib/settings/settings.h"

static const struct command {
	const char *name;
	const char *summary;
	int (*run)(const struct ctl_options *options, int argc, char **argv);
} commands[] = {
	{ "status", "drives, exports, streams, and any problems", command_live },
	{ "stat", "rates and latencies, like iostat -x", command_live },
	{ "top", "every drive on one live screen", command_live },
	{ "hist", "distributions of latency", command_live },
	{ "slow", "the slowest recent requests, and why", command_live },
	{ "trace", "a line for each request", command_live },
	{ "metrics", "the metrics, for Prometheus", command_live },
	{ "get", "show settings", command_live },
	{ "set", "change settings while bioqd runs", command_live },
	{ "reload", "read the configuration file again", command_live },
	{ "report", "draw a trace as a page of HTML", command_report },
	{ "replay", "what each policy would do for a trace", command_replay },
	{ "init", "print a configuration for some disks", command_init },
	{ "devices", "list or remove bioqd's ublk devices", command_devices },
};

static void print_help(FILE *stream)
{
	fputs("usage: bioqctl [OPTION]... COMMAND [ARGUMENT]...\n\nCommands:\n", stream);
	for (size_t i = 0; i < ARRAY_SIZE(commands); i++)
		fprintf(stream, "  %-8s %s\n", commands[i].name, commands[i].summary);
	fputs("\nOptions, before or after the command:\n"
	      "  --control SOCKET  bioqd's control socket (" BIOQ_DEFAULT_CONTROL ")\n"
	      "  --json            one JSON object a line\n"
	      "  -H                no headings, and a tab between columns\n"
	      "  -p                numbers without units: bytes, and microseconds\n"
	      "  --version         bioqctl's version\n"
	      "  -h, --help        this text; after a command, that command's\n"
	      "\nThe exit status is 0, 1 for a failure, or 2 for wrong usage.\n",
	      stream);
}

/* Returns how many words the common option has: 0 if there is none, -1 if its value is missing. */
static int read_common_option(struct ctl_options *options, char **words)
{
	const char *word = words[0];

	if (strcmp(word, "--control") == 0) {
		options->control_path = words[1];
		return words[1] && *words[1] ? 2 : -1;
	}
	if (strncmp(word, "--control=", strlen("--control=")) == 0) {
		options->control_path = word + strlen("--control=");
		return *options->control_path ? 1 : -1;
	}
	if (strcmp(word, "--json") == 0) {
		options->json = true;
		return 1;
	}
	if (word[0] != '-' || !word[1] || word[1 + strspn(word + 1, "Hp")])
		return 0;
	options->no_headings |= strchr(word, 'H') != nullptr;
	options->parsable |= strchr(word, 'p') != nullptr;
	return 1;
}

/* Takes the common options out of `words`, and returns how many are left, or -1. */
static int strip_common_options(struct ctl_options *options, char **words)
{
	bool options_ended = false;
	int kept = 0;

	for (char **word = words; *word;) {
		int taken = options_ended ? 0 : read_common_option(options, word);

		if (taken < 0)
			return -1;
		options_ended |= strcmp(*word, "--") == 0;
		if (taken)
			word += taken;
		else
			words[kept++] = *word++;
	}
	words[kept] = nullptr;
	return kept;
}

static int run_command(const struct ctl_options *options, int argc, char **argv)
{
	for (size_t i = 0; i < ARRAY_SIZE(commands); i++)
		if (strcmp(argv[0], commands[i].name) == 0)
			return commands[i].run(options, argc, argv);
	return ctl_usage_error(nullptr, "there is no %s \"%s\"",
			       argv[0][0] == '-' ? "common option" : "command", argv[0]);
}

static int run(char **words)
{
	struct ctl_options options = { .control_path = BIOQ_DEFAULT_CONTROL };
	int count = strip_common_options(&options, words);

	if (count < 0)
		return ctl_usage_error(nullptr, "--control needs the path of a socket");
	if (count == 0) {
		print_help(stderr);
		return 2;
	}
	if (strcmp(words[0], "--version") == 0) {
		puts("bioqctl " PACKAGE_VERSION);
		return 0;
	}
	if (strcmp(words[0], "help") != 0 && strcmp(words[0], "--help") != 0 &&
	    strcmp(words[0], "-h") != 0)
		return run_command(&options, count, words);
	if (count > 1)
		return run_command(&options, 2, (char *[]){ words[1], "--help", nullptr });
	print_help(stdout);
	return 0;
}

int main(int argc, char **argv)
{
	/* Not the rest of the locale: a decimal comma would break JSON. */
	setlocale(LC_CTYPE, "");

	int status = run(argv + (argc > 0));

	if ((fflush(stdout) != 0 || ferror(stdout)) && status == 0)
		return ctl_fail("cannot write the output: %s", strerror(errno));
	return status;
}
