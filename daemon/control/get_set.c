/* get_set.c - the control commands `get` and `set`. */

#include <fnmatch.h>
#include <string.h>

#include "daemon/control/server.h"
#include "daemon/manage/reconcile.h"
#include "lib/json_helpers.h"

/* Some settings, of the sections whose names match. */
struct selection {
	const char *pattern;
	bool chosen[BIOQ_SETTING_COUNT];
	union bioq_values values[BIOQ_SCOPE_COUNT]; /* for `set` */
};

static bool *chosen(struct selection *selection, const struct bioq_setting *setting)
{
	return &selection->chosen[setting - bioq_settings];
}

static bool matches(const struct selection *selection, const struct bioq_section *section)
{
	return fnmatch(selection->pattern, section->name, 0) == 0;
}

static unsigned matching_scopes(const struct daemon *daemon, const struct selection *selection)
{
	unsigned scopes = 0;

	for (enum bioq_scope scope = 0; scope < BIOQ_SCOPE_COUNT; scope++)
		BIOQ_SECTION_FOREACH(section, daemon->config, scope)
			scopes |= (unsigned)matches(selection, section) << scope;
	return scopes;
}

/* nullptr for a value that is not text, or would be cut short at a zero byte. */
static const char *text_of(struct json_object *value)
{
	const char *text = json_object_get_string(value);

	if (json_object_is_type(value, json_type_string))
		return strlen(text) == (size_t)json_object_get_string_len(value) ? text : nullptr;
	if (json_object_is_type(value, json_type_object) ||
	    json_object_is_type(value, json_type_array))
		return nullptr;
	return text;
}

/* Returns the scopes that have a match, or 0. */
static unsigned choose_sections(const struct daemon *daemon, struct selection *selection,
				struct json_object *name, struct bioq_error *error)
{
	selection->pattern = name ? json_object_get_string(name) : "*";

	unsigned scopes = matching_scopes(daemon, selection);

	if (!scopes)
		bioq_fail(error, 0, "no drive or export matches \"%s\"; bioqctl status lists them",
			  selection->pattern);
	return scopes;
}

static const struct bioq_setting *find_setting(const struct selection *selection, const char *key,
					       unsigned scopes, struct bioq_error *error)
{
	const struct bioq_setting *setting = bioq_setting_find(key, scopes, error);
	struct bioq_error unused;

	if (!setting && bioq_setting_find(key, BIOQ_ALL_KEYS, &unused))
		bioq_fail(error, 0, "%s, and \"%s\" names none", error->text, selection->pattern);
	return setting;
}

static struct bioq_text describe_source(const struct bioq_config *config,
					const struct bioq_origin *origin)
{
	struct bioq_text source = { "default" };

	if (origin->overridden)
		return (struct bioq_text){ "set" };
	if (origin->source == BIOQ_SOURCE_COMMAND_LINE)
		return (struct bioq_text){ "command line" };
	if (origin->source != BIOQ_SOURCE_DEFAULT)
		snprintf(source.text, sizeof(source.text), "%s:%u", config->file, origin->line);
	return source;
}

static struct json_object *describe(const struct bioq_config *config, struct bioq_section *section,
				    const struct bioq_setting *setting)
{
	struct json_object *row = json_object_new_object();

	put_text(row, "kind", bioq_scope_name(section->scope));
	put_text(row, "name", section->name);
	put_text(row, "key", setting->key);
	put_text(row, "value", bioq_setting_format(setting, &section->values).text);
	put_text(row, "source",
		 describe_source(config, bioq_section_origin(section, setting)).text);
	put_flag(row, "live", setting->live);
	return row;
}

static void reply(const struct daemon *daemon, struct control_client *client,
		  struct selection *selection)
{
	struct json_object *result = json_object_new_object(),
			   *rows = put_array(result, "settings");

	for (enum bioq_scope scope = 0; scope < BIOQ_SCOPE_COUNT; scope++) {
		BIOQ_SECTION_FOREACH(section, daemon->config, scope) {
			if (!matches(selection, section))
				continue;
			BIOQ_SETTING_FOREACH(setting, 1U << scope)
				if (*chosen(selection, setting))
					append_item(rows,
						    describe(daemon->config, section, setting));
		}
	}
	control_reply(client, result);
}

static int choose_keys(struct selection *selection, struct json_object *keys, unsigned scopes,
		       struct bioq_error *error)
{
	memset(selection->chosen, array_length(keys) == 0, sizeof(selection->chosen));
	ARRAY_FOREACH(key, keys) {
		const struct bioq_setting *found =
			find_setting(selection, json_object_get_string(key), scopes, error);

		if (!found)
			return -EINVAL;
		BIOQ_SETTING_FOREACH(setting, scopes) /* two scopes may have the same key */
			*chosen(selection, setting) |= strcmp(setting->key, found->key) == 0;
	}
	return 0;
}

void command_get(struct daemon *daemon, struct control_client *client, struct json_object *request)
{
	struct selection selection = {};
	struct bioq_error error;
	unsigned scopes = choose_sections(daemon, &selection, get_member(request, "name"), &error);

	if (scopes && !choose_keys(&selection, get_member(request, "keys"), scopes, &error))
		reply(daemon, client, &selection);
	else
		control_refuse(client, &error);
}

static int choose_value(struct selection *selection, const char *key, const char *value,
			unsigned scopes, struct bioq_error *error)
{
	const struct bioq_setting *setting = find_setting(selection, key, scopes, error);

	if (!setting)
		return -EINVAL;
	if (!setting->live)
		return bioq_fail(
			error, -EINVAL,
			"%s cannot be changed live; change it in the configuration, and %s",
			setting->key, setting->scope == BIOQ_SCOPE_DAEMON ? "restart" : "reload");
	if (*chosen(selection, setting))
		return bioq_fail(error, -EINVAL, "%s is given twice; keep one", setting->key);
	*chosen(selection, setting) = true;
	return bioq_setting_parse(setting, &selection->values[setting->scope], value ? value : "",
				  error);
}

static int choose_values(const struct daemon *daemon, struct selection *selection,
			 struct json_object *request, struct bioq_error *error)
{
	struct json_object *name = get_member(request, "name");
	struct json_object *settings = get_member(request, "settings");

	if (!name || !settings || json_object_object_length(settings) == 0)
		return bioq_fail(error, -EINVAL, "set needs a name and at least one setting");

	unsigned scopes = choose_sections(daemon, selection, name, error);

	if (!scopes)
		return -ENOENT;
	json_object_object_foreach(settings, key, value)
		if (choose_value(selection, key, text_of(value), scopes, error))
			return -EINVAL;
	return 0;
}

static void apply(struct daemon *daemon, struct selection *selection, struct bioq_section *section)
{
	BIOQ_SETTING_FOREACH(setting, 1U << section->scope) {
		if (*chosen(selection, setting)) {
			bioq_setting_copy(setting, &section->values,
					  &selection->values[section->scope]);
			bioq_section_origin(section, setting)->overridden = true;
		}
	}
	reconcile_values(daemon, section);
}

void command_set(struct daemon *daemon, struct control_client *client, struct json_object *request)
{
	struct selection selection = { .pattern = "" };
	struct bioq_error error;

	if (choose_values(daemon, &selection, request, &error)) {
		control_refuse(client, &error);
		return;
	}
	for (enum bioq_scope scope = BIOQ_SCOPE_DRIVE; scope < BIOQ_SCOPE_COUNT; scope++)
		BIOQ_SECTION_FOREACH(section, daemon->config, scope)
			if (matches(&selection, section))
				apply(daemon, &selection, section);
	reply(daemon, client, &selection);
}
