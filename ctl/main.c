/* main.c - bioqctl's common options, and the choice of a command. */
#include <locale.h>

#include "ctl/live/query.h"
#include "lib/settings/settings.h"

/* Each has either `live` or `run`. */
static const struct command {
	const char *name;
	const char *summary;
	const struct live_command *live;
	int (*run)(const struct ctl_options *options, int argc, char **argv);
} commands[] = {
	{ "status", "drives, exports, streams, and any trouble", .live = &live_status },
	{ "stat", "rates and latencies, like iostat -x", .live = &live_stat },
	{ "top", "every drive on one live screen", .live = &live_top },
	{ "hist", "distributions of latency", .live = &live_hist },
	{ "slow", "the slowest recent requests, and why", .live = &live_slow },
	{ "trace", "a line for each request", .live = &live_trace },
	{ "metrics", "the metrics, for Prometheus", .live = &live_metrics },
	{ "get", "show settings", .live = &live_get },
	{ "set", "change settings while bioqd runs", .live = &live_set },
	{ "reload", "read the configuration file again", .live = &live_reload },
	{ "report", "draw a trace as a page of HTML", .run = command_report },
	{ "replay", "what each policy would do for a trace", .run = command_replay },
	{ "init", "print a configuration for some disks", .run = command_init },
	{ "devices", "list or remove bioqd's ublk devices", .run = command_devices },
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

/* How many words from `words` on make one common option: 0 if they make none, -1 if too few. */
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
	for (const struct command *command = commands; command < commands + ARRAY_SIZE(commands);
	     command++) {
		if (strcmp(argv[0], command->name) != 0)
			continue;
		return command->live ? query_run(command->live, options, argc, argv)
				     : command->run(options, argc, argv);
	}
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
