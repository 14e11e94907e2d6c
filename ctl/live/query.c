#include "ctl/live/query.h"

#include <assert.h>
#include <ctype.h>
#include <getopt.h>
#include <stdlib.h>
#include <time.h>

#include "lib/settings/units.h"

static constexpr uint64_t INTERVAL_MIN_NS = 10 * NS_PER_MS;
static constexpr uint64_t INTERVAL_MAX_NS = NS_PER_S * 24 * 3600 * 365;

static const struct ctl_option live_options[] = {
	{ "drive", "GLOB", "only these drives", .key = 'd' },
	{ "export", "GLOB", "only these exports", .key = 'e' },
	{ "op", "OP,...", "only read, write, flush, trim, zero or extents", .key = 'o' },
	{ "slower-than", "TIME", "only requests that took this long, like 50ms", .key = 's' },
	{ "scattered", nullptr, "leave out the requests of streams", .key = 'S' },
	{ "count", "N", "stop after so many", .key = 'n' },
	{ "duration", "TIME", "stop after so long, like 30s", .key = 't' },
	{ "wide", nullptr, "every column, even on a narrow terminal", .key = 'x' },
	{ "skip-first", nullptr, "leave out the first report, which counts from the start",
	  .key = 'y' },
	{},
};

static int parse_count(const char *text, uint64_t *count, struct bioq_error *error)
{
	int code = bioq_parse_count(text, count, error);

	return code || *count ? code : bioq_fail(error, -ERANGE, "a count must be 1 or more");
}

int query_parse_interval(const char *text, uint64_t *ns, struct bioq_error *error)
{
	bool bare = *text && !text[strspn(text, "0123456789.")];
	char with_unit[64];

	snprintf(with_unit, sizeof(with_unit), "%.60s%s", text, bare ? "s" : "");
	if (isalpha((unsigned char)*text))
		return bioq_fail(error, -EINVAL, "\"%s\" is not an interval; name a drive with -d",
				 text);
	if (bioq_parse_duration(with_unit, ns, error))
		return -EINVAL;
	if (*ns < INTERVAL_MIN_NS || *ns > INTERVAL_MAX_NS)
		return bioq_fail(error, -ERANGE, "%s is out of range; use 10ms to a year", text);
	return 0;
}

static int add_ops(struct json_object *request, char *list, struct bioq_error *error)
{
	struct json_object *ops = get_member(request, "ops") ?: put_array(request, "ops");

	while (list) {
		const char *name = strsep(&list, ",");
		enum bioq_op op;

		if (!bioq_op_from_name(name, &op))
			return bioq_fail(error, -EINVAL, "\"%s\" is no operation", name);
		append_item(ops, json_object_new_string(name));
	}
	return 0;
}

static int add_glob(struct json_object *request, const char *kind, const char *glob,
		    struct bioq_error *error)
{
	if (get_member(request, kind) || !*glob)
		return bioq_fail(error, -EINVAL,
				 "give --%s once, with a name or a pattern like 'bay[12]'", kind);
	put_text(request, kind, glob);
	return 0;
}

static int apply_option(void *context, char key, char *value, struct bioq_error *error)
{
	struct query *query = context;
	uint64_t ns;

	switch (key) {
	case 'd':
		return add_glob(query->request, "drive", value, error);
	case 'e':
		return add_glob(query->request, "export", value, error);
	case 'o':
		return add_ops(query->request, value, error);
	case 's':
		if (bioq_parse_duration(value, &ns, error))
			return -EINVAL;
		put_count(query->request, "slower_than_us", ns / NS_PER_US);
		return 0;
	case 'S':
		put_flag(query->request, "scattered", true);
		return 0;
	case 'n':
		return parse_count(value, &query->count, error);
	case 't':
		return query_parse_interval(value, &query->duration_ns, error);
	default:
		query->wide |= key == 'x';
		query->skip_first |= key == 'y';
		return 0;
	}
}

static int parse_and_run(struct query *query, int argc, char **argv)
{
	const struct live_command *command = query->command;
	const struct ctl_syntax syntax = {
		.arguments = command->arguments ?: "",
		.help = command->help,
		.options = live_options,
		.keys = command->option_keys ?: "",
		.footer = "--control, --json, -H and -p apply too; see bioqctl --help.",
		.apply = apply_option,
	};
	int status;

	if (!ctl_parse_options(&syntax, query, argc, argv, &status))
		return status;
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

	put_text(query.request, "command", query.command->protocol_command ?: argv[0]);

	int status = parse_and_run(&query, argc, argv);

	connection_close(&query.connection);
	json_object_put(query.request);
	return status;
}

int query_print(struct query *query, query_print_fn *print)
{
	struct bioq_error error;
	struct json_object *reply = connection_request(&query->connection, query->request, &error);

	if (!reply)
		return ctl_fail("%s", error.text);
	if (print && query->options->json)
		ctl_print_json(reply);
	else if (print)
		print(query, reply);

	/* A reload can succeed and still report problems, such as a drive that would not open. */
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

int query_repeat(struct query *query, query_print_fn *print)
{
	uint64_t interval_ns = 0, count = query->argument_count ? UINT64_MAX : 1;
	struct bioq_error error;
	int status = 0;

	if (!query->argument_count && query->skip_first)
		return ctl_usage_error(query->command->name, "--skip-first needs an interval");
	if ((query->argument_count > 0 &&
	     query_parse_interval(query->arguments[0], &interval_ns, &error)) ||
	    (query->argument_count > 1 && parse_count(query->arguments[1], &count, &error)))
		return ctl_usage_error(query->command->name, "%s", error.text);

	uint64_t due_ns = ctl_now_ns();

	for (bool skip = query->skip_first; !status && count; skip = false) {
		status = query_print(query, skip ? nullptr : print);
		count -= !skip;
		if (status || !count || fflush(stdout) != 0)
			break;
		if (!skip && !query->options->json && !query->options->no_headings)
			putchar('\n');

		/* After Ctrl-Z, do not catch up on the missed intervals. */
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
