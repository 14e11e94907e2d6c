#include "ctl/live/query.h"

#include <assert.h>
#include <ctype.h>
#include <getopt.h>
#include <stdlib.h>
#include <time.h>

#include "lib/settings/units.h"

constexpr uint64_t INTERVAL_MIN_NS = 10 * NS_PER_MS;
constexpr uint64_t INTERVAL_MAX_NS = NS_PER_S * 24 * 3600 * 365;

static const struct known_option {
	char letter;
	const char *name;
	const char *argument;
	const char *help;
} known_options[] = {
	{ 'd', "drive", "GLOB", "only these drives" },
	{ 'e', "export", "GLOB", "only these exports" },
	{ 'o', "op", "OP,...", "only read, write, flush, trim, zero or extents" },
	{ 's', "slower-than", "TIME", "only requests that took this long, like 50ms" },
	{ 'S', "scattered", nullptr, "leave out the requests of streams" },
	{ 'n', "count", "N", "stop after so many" },
	{ 't', "duration", "TIME", "stop after so long, like 30s" },
	{ 'x', "wide", nullptr, "every column, even on a narrow terminal" },
	{ 'y', "skip-first", nullptr, "leave out the first report, which counts from the start" },
	{ 'h', "help", nullptr, "this text" },
};

static bool takes(const struct live_command *command, char letter)
{
	return letter == 'h' || strchr(command->letters, letter);
}

static void print_help(const struct live_command *command)
{
	printf("usage: bioqctl %s [OPTION]...%s%s\n\n%s\n", command->name,
	       *command->arguments ? " " : "", command->arguments, command->help);
	for (size_t i = 0; i < ARRAY_SIZE(known_options); i++) {
		const struct known_option *option = &known_options[i];
		char long_form[32];

		snprintf(long_form, sizeof(long_form), "%s %s", option->name,
			 option->argument ? option->argument : "");
		if (takes(command, option->letter))
			printf("  -%c, --%-17s %s\n", option->letter, long_form, option->help);
	}
	puts("\n--control, --json, -H and -p apply too; see bioqctl --help.");
}

static int read_count(const struct query *query, const char *text, uint64_t *count)
{
	struct bioq_error error;

	if (bioq_parse_count(text, count, &error))
		return ctl_usage_error(query->command->name, "%s", error.text);
	return *count ? 0 : ctl_usage_error(query->command->name, "a count must be 1 or more");
}

int query_read_interval(const struct query *query, const char *text, uint64_t *ns)
{
	bool bare = *text && !text[strspn(text, "0123456789.")];
	struct bioq_error error;
	char with_unit[64];

	snprintf(with_unit, sizeof(with_unit), "%.60s%s", text, bare ? "s" : "");
	if (isalpha((unsigned char)*text))
		return ctl_usage_error(query->command->name,
				       "\"%s\" is not an interval; name a drive with -d", text);
	if (bioq_parse_duration(with_unit, ns, &error))
		return ctl_usage_error(query->command->name, "%s", error.text);
	if (*ns < INTERVAL_MIN_NS || *ns > INTERVAL_MAX_NS)
		return ctl_usage_error(query->command->name,
				       "%s is out of range; use 10ms to a year", text);
	return 0;
}

static int add_ops(struct query *query, char *list)
{
	struct json_object *ops = get_member(query->request, "ops");

	if (!ops)
		ops = put_array(query->request, "ops");
	while (list) {
		const char *name = strsep(&list, ",");
		enum bioq_op op;

		if (!bioq_op_from_name(name, &op))
			return ctl_usage_error(query->command->name, "\"%s\" is no operation",
					       name);
		append_item(ops, json_object_new_string(name));
	}
	return 0;
}

static int add_threshold(struct query *query, const char *text)
{
	struct bioq_error error;
	uint64_t ns;

	if (bioq_parse_duration(text, &ns, &error))
		return ctl_usage_error(query->command->name, "%s", error.text);
	put_count(query->request, "slower_than_us", ns / NS_PER_US);
	return 0;
}

static int add_glob(struct query *query, const char *kind, const char *glob)
{
	if (get_member(query->request, kind) || !*glob)
		return ctl_usage_error(query->command->name,
				       "give --%s once, with a name or a pattern like 'bay[12]'",
				       kind);
	put_text(query->request, kind, glob);
	return 0;
}

static int apply_option(struct query *query, int letter, char *value, const char *as_typed)
{
	switch (letter) {
	case 'd':
		return add_glob(query, "drive", value);
	case 'e':
		return add_glob(query, "export", value);
	case 'o':
		return add_ops(query, value);
	case 's':
		return add_threshold(query, value);
	case 'S':
		put_flag(query->request, "scattered", true);
		return 0;
	case 'n':
		return read_count(query, value, &query->count);
	case 't':
		return query_read_interval(query, value, &query->duration_ns);
	case 'x':
		query->wide = true;
		return 0;
	case 'y':
		query->skip_first = true;
		return 0;
	case ':':
		return ctl_usage_error(query->command->name, "%s needs a value", as_typed);
	default:
		return ctl_usage_error(query->command->name, "%s has no option %s",
				       query->command->name,
				       optopt ? (char[]){ '-', (char)optopt, '\0' } : as_typed);
	}
}

static int read_options_and_run(struct query *query, int argc, char **argv)
{
	const struct live_command *command = query->command;
	struct option long_options[ARRAY_SIZE(known_options) + 1] = {}, *next = long_options;
	char short_options[2 * ARRAY_SIZE(known_options) + 2] = ":", *end = short_options + 1;

	for (size_t i = 0; i < ARRAY_SIZE(known_options); i++) {
		const struct known_option *option = &known_options[i];

		if (!takes(command, option->letter))
			continue;
		*next++ = (struct option){ option->name, !!option->argument, nullptr,
					   option->letter };
		*end++ = option->letter;
		if (option->argument)
			*end++ = ':';
	}
	for (int letter;
	     (letter = getopt_long(argc, argv, short_options, long_options, nullptr)) > 0;) {
		if (letter == 'h') {
			print_help(command);
			return 0;
		}
		int status = apply_option(query, letter, optarg, argv[optind - 1]);

		if (status)
			return status;
	}
	query->argument_count = argc - optind;
	query->arguments = argv + optind;
	if (query->argument_count > command->arguments_max)
		return ctl_usage_error(command->name, "\"%s\" is one argument too many",
				       query->arguments[command->arguments_max]);
	return command->run(query);
}

int command_live(const struct ctl_options *options, int argc, char **argv)
{
	static const struct live_command *const commands[] = {
		&live_status, &live_stat,    &live_top, &live_hist, &live_slow,
		&live_trace,  &live_metrics, &live_get, &live_set,  &live_reload
	};
	size_t index = 0;

	while (strcmp(commands[index]->name, argv[0]) != 0) {
		index++;
		assert(index < ARRAY_SIZE(commands));
	}

	struct query query = {
		.command = commands[index],
		.options = options,
		.connection.path = options->control_path,
		.request = json_object_new_object(),
	};

	put_text(query.request, "command", query.command->asks);

	int status = read_options_and_run(&query, argc, argv);

	connection_close(&query.connection);
	json_object_put(query.request);
	return status;
}

int query_print(struct query *query, void (*print)(const struct query *, struct json_object *))
{
	struct bioq_error error;
	struct json_object *reply = connection_request(&query->connection, query->request, &error);

	if (!reply)
		return ctl_fail("%s", error.text);
	if (print && query->options->json)
		ctl_print_json(reply);
	else if (print)
		print(query, reply);

	/* A reload can apply, and still meet trouble. */
	int status = 0;

	ARRAY_FOREACH(problem, get_member(reply, "problems"))
		status = ctl_fail("%s", json_object_get_string(problem));
	json_object_put(reply);
	return status;
}

uint64_t ctl_now_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * NS_PER_S + now.tv_nsec;
}

static void sleep_until(uint64_t ns)
{
	const struct timespec due = { (time_t)(ns / NS_PER_S), (long)(ns % NS_PER_S) };

	clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &due, nullptr);
}

int query_repeat(struct query *query, void (*print)(const struct query *, struct json_object *))
{
	uint64_t interval_ns = 0, count = query->argument_count ? UINT64_MAX : 1;
	int status = 0;

	if (query->argument_count > 0)
		status = query_read_interval(query, query->arguments[0], &interval_ns);
	else if (query->skip_first)
		status = ctl_usage_error(query->command->name, "--skip-first needs an interval");
	if (!status && query->argument_count > 1)
		status = read_count(query, query->arguments[1], &count);

	uint64_t due_ns = ctl_now_ns();

	for (bool skip = query->skip_first; !status && count; skip = false) {
		status = query_print(query, skip ? nullptr : print);
		count -= !skip;
		if (status || !count || fflush(stdout) != 0)
			break;
		if (!skip && !query->options->json && !query->options->no_headings)
			putchar('\n');

		/* After Ctrl-Z, go on from now and not in a burst. */
		due_ns += interval_ns;
		if (due_ns < ctl_now_ns())
			due_ns = ctl_now_ns() + interval_ns;
		sleep_until(due_ns);
	}
	return status;
}

void query_warn_of_stuck_drives(struct json_object *reply)
{
	ARRAY_FOREACH(drive, get_member(reply, "drives"))
		if (strcmp(get_text(drive, "state"), "stuck") == 0)
			ctl_fail("drive %s is left out: its thread does not answer",
				 get_text(drive, "name"));
}
