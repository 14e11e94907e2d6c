/* settings.c - `bioqctl get`, `set` and `reload`. */
#include <limits.h>

#include "ctl/live/query.h"

static void print_settings(const struct query *query, struct json_object *reply)
{
	struct table *table = table_new(query->options, "KIND NAME KEY VALUE LIVE SOURCE");

	ARRAY_FOREACH(setting, get_member(reply, "settings")) {
		table_row(table);
		table_text(table, get_text(setting, "kind"));
		table_text(table, get_text(setting, "name"));
		table_text(table, get_text(setting, "key"));
		table_text(table, get_text(setting, "value"));
		table_text(table, get_flag(setting, "live") ? "yes" : "no");
		table_text(table, get_text(setting, "source"));
	}
	table_print(table);
}

static int run_get(struct query *query)
{
	if (query->argument_count > 0)
		put_text(query->request, "name", query->arguments[0]);
	if (query->argument_count > 1) {
		struct json_object *keys = put_array(query->request, "keys");

		for (int i = 1; i < query->argument_count; i++)
			append_item(keys, json_object_new_string(query->arguments[i]));
	}
	return query_print(query, print_settings);
}

static int run_set(struct query *query)
{
	struct json_object *settings = put_object(query->request, "settings");

	if (query->argument_count < 2 || strchr(query->arguments[0], '='))
		return ctl_usage_error("set", "set needs a NAME, and then KEY=VALUE");
	put_text(query->request, "name", query->arguments[0]);
	for (int i = 1; i < query->argument_count; i++) {
		char *value = query->arguments[i];
		const char *key = strsep(&value, "=");

		if (!value || !*key)
			return ctl_usage_error("set", "write \"%s\" as KEY=VALUE, without spaces",
					       value ? value : key);
		if (get_member(settings, key))
			return ctl_usage_error("set", "%s is given twice", key);
		put_text(settings, key, value);
	}
	return query_print(query, print_settings);
}

static void print_changes(const struct query *query, struct json_object *reply)
{
	struct json_object *changes = get_member(reply, "changes");

	ARRAY_FOREACH(change, changes)
		puts(bioq_printable(json_object_get_string(change)).text);
	if (!array_length(changes) && !query->options->no_headings)
		puts("Nothing changed.");
}

static int run_reload(struct query *query)
{
	query->connection.no_timeout = true; /* drives may have to spin up */
	return query_print(query, print_changes);
}

const struct live_command live_get = {
	.name = "get",
	.arguments = "[NAME [KEY]...]",
	.arguments_max = INT_MAX,
	.help = "Shows settings, whether each can change while bioqd runs, and where its value came\n"
		"from.  NAME is a drive, an export or a pattern like 'bay*'.\n",
	.run = run_get,
};

const struct live_command live_set = {
	.name = "set",
	.arguments = "NAME KEY=VALUE...",
	.arguments_max = INT_MAX,
	.help = "Changes live settings until bioqd restarts, or a reload changes that key.  NAME is\n"
		"a drive, an export or a pattern like 'bay*'; bioqd --drive names both \"default\".\n",
	.run = run_set,
};

const struct live_command live_reload = {
	.name = "reload",
	.help = "Has bioqd read its configuration file again, and lists what changed.  With an error\n"
		"in the file, nothing does.  The exit status is also 1 if a drive cannot be opened.\n",
	.run = run_reload,
};
