/* request.c - the commands of the control socket, and the members that each takes. */
#include <bsd/string.h>

#include "daemon/control/server.h"
#include "daemon/manage/reload.h"
#include "lib/json_helpers.h"

enum kind {
	TEXT,
	COUNT,
	FLAG,
	TEXTS,
	OBJECT,
};

static const char *const kind_words[] = {
	[TEXT] = "a string without NUL", [COUNT] = "a whole number, 0 or more",
	[FLAG] = "true or false",	 [TEXTS] = "an array of strings",
	[OBJECT] = "an object",
};

/* A member is of the same kind in every command that takes it. */
static const struct member {
	const char *name;
	enum kind kind;
} members[] = {
	{ "version", COUNT },  { "command", TEXT }, { "drive", TEXT },
	{ "export", TEXT },    { "ops", TEXTS },    { "slower_than_us", COUNT },
	{ "scattered", FLAG }, { "count", COUNT },  { "histograms", FLAG },
	{ "name", TEXT },      { "keys", TEXTS },   { "settings", OBJECT },
};

static void on_reloaded(void *client, struct json_object *result, const struct bioq_error *error)
{
	if (result)
		control_reply(client, result);
	else
		control_refuse(client, error);
}

static void command_reload(struct daemon *daemon, struct control_client *client,
			   struct json_object *request)
{
	reload_request(daemon, on_reloaded, client);
}

static const struct command {
	const char *name;
	command_function *run;
	const char *members[8];
} commands[] = {
	{ "status", command_status, { "drive", "export" } },
	{ "stat", command_stat, { "drive", "export", "histograms" } },
	{ "slow",
	  command_slow,
	  { "drive", "export", "ops", "slower_than_us", "scattered", "count" } },
	{ "trace", command_trace, { "drive", "export", "ops", "slower_than_us", "scattered" } },
	{ "metrics", command_metrics, { nullptr } },
	{ "get", command_get, { "name", "keys" } },
	{ "set", command_set, { "name", "settings" } },
	{ "reload", command_reload, { nullptr } },
};

static bool is_of_kind(struct json_object *value, enum kind kind)
{
	switch (kind) {
	case TEXT:
		return json_object_is_type(value, json_type_string) &&
		       strlen(json_object_get_string(value)) ==
			       (size_t)json_object_get_string_len(value);
	case COUNT:
		return json_object_is_type(value, json_type_int) &&
		       json_object_get_int64(value) >= 0;
	case FLAG:
		return json_object_is_type(value, json_type_boolean);
	case TEXTS:
		for (size_t i = 0; i < array_length(value); i++)
			if (!is_of_kind(array_item(value, i), TEXT))
				return false;
		return json_object_is_type(value, json_type_array);
	default:
		return json_object_is_type(value, json_type_object);
	}
}

static int check_kinds(struct json_object *request, struct bioq_error *error)
{
	for (const struct member *member = members; member < members + ARRAY_SIZE(members);
	     member++) {
		struct json_object *value;

		if (json_object_object_get_ex(request, member->name, &value) &&
		    !is_of_kind(value, member->kind))
			return bioq_fail(error, -EINVAL, "\"%s\" must be %s", member->name,
					 kind_words[member->kind]);
	}
	return 0;
}

static void add_choice(struct bioq_error *error, const char *name, bool first)
{
	strlcat(error->text, first ? " " : ", ", sizeof(error->text));
	strlcat(error->text, name, sizeof(error->text));
}

static const struct command *find_command(const char *name, struct bioq_error *error)
{
	for (size_t i = 0; i < ARRAY_SIZE(commands); i++)
		if (strcmp(name, commands[i].name) == 0)
			return &commands[i];
	if (*name)
		bioq_fail(error, -EINVAL, "there is no command \"%.64s\"; use one of", name);
	else
		bioq_fail(error, -EINVAL, "\"command\" is missing; use one of");
	for (size_t i = 0; i < ARRAY_SIZE(commands); i++)
		add_choice(error, commands[i].name, i == 0);
	return nullptr;
}

static int check_member(const struct command *command, const char *name, struct bioq_error *error)
{
	if (strcmp(name, "command") == 0 || strcmp(name, "version") == 0)
		return 0;
	for (const char *const *member = command->members; *member; member++)
		if (strcmp(name, *member) == 0)
			return 0;
	bioq_fail(error, -EINVAL, "%s has no member \"%.64s\"; it takes version", command->name,
		  name);
	for (const char *const *member = command->members; *member; member++)
		add_choice(error, *member, false);
	return -EINVAL;
}

static const struct command *check_request(struct json_object *request, struct bioq_error *error)
{
	/* First, since another version may have other members. */
	if (get_member(request, "version") && get_count(request, "version") != CONTROL_VERSION) {
		bioq_fail(
			error, -EPROTO,
			"this bioqd speaks version %d of the protocol; after an upgrade, restart it",
			CONTROL_VERSION);
		return nullptr;
	}
	if (check_kinds(request, error))
		return nullptr;

	const struct command *command = find_command(get_text(request, "command"), error);
	struct json_object_iter member;

	if (!command)
		return nullptr;
	json_object_object_foreachC(request, member)
		if (check_member(command, member.key, error))
			return nullptr;
	return command;
}

static struct json_object *parse(const char *line, size_t length, struct bioq_error *error)
{
	struct json_tokener *tokener = json_tokener_new();

	if (!tokener) {
		bioq_fail(error, -ENOMEM, "out of memory");
		return nullptr;
	}
	json_tokener_set_flags(tokener, JSON_TOKENER_STRICT | JSON_TOKENER_VALIDATE_UTF8);

	struct json_object *request = json_tokener_parse_ex(tokener, line, (int)length);
	enum json_tokener_error fault = json_tokener_get_error(tokener);

	if (!json_object_is_type(request, json_type_object) ||
	    json_tokener_get_parse_end(tokener) != length) {
		bioq_fail(error, -EINVAL,
			  "%s; send one JSON object a line, like {\"command\":\"status\"}",
			  fault == json_tokener_success	   ? "not an object"
			  : fault == json_tokener_continue ? "the line ends too soon"
							   : json_tokener_error_desc(fault));
		json_object_put(request);
		request = nullptr;
	}
	json_tokener_free(tokener);
	return request;
}

void control_dispatch(struct daemon *daemon, struct control_client *client, const char *line,
		      size_t length)
{
	struct bioq_error error;
	struct json_object *request = parse(line, length, &error);
	const struct command *command = request ? check_request(request, &error) : nullptr;

	if (command)
		command->run(daemon, client, request);
	else
		control_refuse(client, &error);
	json_object_put(request);
}
