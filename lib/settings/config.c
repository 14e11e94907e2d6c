#include "lib/settings/config.h"

#include <bsd/string.h>
#include <stdlib.h>

struct bioq_section *bioq_config_add(struct bioq_config *config, enum bioq_scope scope,
				     const char *name)
{
	struct bioq_section *section = calloc(1, sizeof(*section));

	if (!section)
		return nullptr;
	section->scope = scope;
	strlcpy(section->name, name, sizeof(section->name));
	bioq_settings_init(scope, &section->values);
	TAILQ_INSERT_TAIL(&config->sections[scope], section, link);
	config->section_count++;
	return section;
}

struct bioq_config *bioq_config_new(const char *file)
{
	struct bioq_config *config = calloc(1, sizeof(*config));

	if (!config)
		return nullptr;
	config->file = file;
	for (enum bioq_scope scope = 0; scope < BIOQ_SCOPE_COUNT; scope++)
		TAILQ_INIT(&config->sections[scope]);
	config->daemon = bioq_config_add(config, BIOQ_SCOPE_DAEMON, "daemon");
	if (config->daemon)
		return config;
	free(config);
	return nullptr;
}

struct bioq_config *bioq_config_clone(const struct bioq_config *config)
{
	struct bioq_config *clone = bioq_config_new(config->file);

	for (enum bioq_scope scope = 0; clone && scope < BIOQ_SCOPE_COUNT; scope++) {
		BIOQ_SECTION_FOREACH(section, config, scope) {
			struct bioq_section *copy =
				section == config->daemon
					? clone->daemon
					: bioq_config_add(clone, scope, section->name);

			if (!copy) {
				bioq_config_free(clone);
				return nullptr;
			}
			memcpy(copy, section, offsetof(struct bioq_section, link));
		}
	}
	return clone;
}

void bioq_config_free(struct bioq_config *config)
{
	struct bioq_section *section, *next;

	for (enum bioq_scope scope = 0; config && scope < BIOQ_SCOPE_COUNT; scope++)
		TAILQ_FOREACH_SAFE(section, &config->sections[scope], link, next)
			free(section);
	free(config);
}

struct bioq_section *bioq_config_find(const struct bioq_config *config, enum bioq_scope scope,
				      const char *name)
{
	BIOQ_SECTION_FOREACH(section, config, scope)
		if (strcmp(section->name, name) == 0)
			return section;
	return nullptr;
}

bool bioq_export_is_on(const struct bioq_section *export, const char *drive)
{
	return strcmp(export->values.export.drive, drive) == 0;
}

struct bioq_origin *bioq_section_origin(struct bioq_section *section,
					const struct bioq_setting *setting)
{
	return &section->origins[setting - bioq_settings];
}

const struct bioq_setting *bioq_find_non_live_change(enum bioq_scope scope, const void *values,
						     const void *others)
{
	BIOQ_SETTING_FOREACH(setting, 1U << scope)
		if (!setting->live && !bioq_setting_equal(setting, values, others))
			return setting;
	return nullptr;
}

static void keep_overrides(struct bioq_section *section, struct bioq_section *running,
			   const struct bioq_section *written)
{
	BIOQ_SETTING_FOREACH(setting, 1U << section->scope) {
		if (bioq_section_origin(running, setting)->overridden &&
		    bioq_setting_equal(setting, &section->values, &written->values)) {
			bioq_setting_copy(setting, &section->values, &running->values);
			bioq_section_origin(section, setting)->overridden = true;
		}
	}
}

void bioq_config_keep_overrides(struct bioq_config *config, const struct bioq_config *running,
				const struct bioq_config *written)
{
	for (enum bioq_scope scope = 0; scope < BIOQ_SCOPE_COUNT; scope++) {
		BIOQ_SECTION_FOREACH(section, config, scope) {
			struct bioq_section *before =
				bioq_config_find(running, scope, section->name);

			if (before)
				keep_overrides(section, before,
					       bioq_config_find(written, scope, section->name));
		}
	}
}

int bioq_config_error_at(const struct bioq_config *config, const struct bioq_section *section,
			 unsigned line, struct bioq_error *error)
{
	if (section && section->scope != BIOQ_SCOPE_DAEMON)
		bioq_fail(error, 0, "%s \"%s\": %s", bioq_scope_name(section->scope), section->name,
			  error->text);
	if (line == 0)
		return bioq_fail(error, -EINVAL, "%s: %s", config->file, error->text);
	return bioq_fail(error, -EINVAL, "%s:%u: %s", config->file, line, error->text);
}

int bioq_config_locate_error(const struct bioq_config *config, const struct bioq_section *section,
			     const char *key, struct bioq_error *error)
{
	unsigned line = section->line;

	BIOQ_SETTING_FOREACH(setting, 1U << section->scope)
		if (key && strcmp(key, setting->key) == 0)
			line = section->origins[setting - bioq_settings].line ?: line;
	return config->file ? bioq_config_error_at(config, section, line, error) : -EINVAL;
}

/* A value with both kinds of quote in it was written without quotes, and reads back so. */
static const char *quote_for(const char *text)
{
	if (!strpbrk(text, " #;'\""))
		return "";
	return !strchr(text, '"') ? "\"" : !strchr(text, '\'') ? "'" : "";
}

static void print_setting(struct bioq_section *section, const struct bioq_setting *setting,
			  FILE *stream)
{
	struct bioq_text value = bioq_setting_format(setting, &section->values);
	enum bioq_source source = bioq_section_origin(section, setting)->source;
	const char *quote = quote_for(value.text);
	bool like_comment = !*quote && strchr("#;", *value.text);
	int width = fprintf(stream, "%s =%s%s%s%s", setting->key, like_comment ? "" : " ", quote,
			    value.text, quote);

	if (source <= BIOQ_SOURCE_DEFAULTS_SECTION)
		fprintf(stream, "%*s# %s", MAX(32 - width, 1), "",
			source == BIOQ_SOURCE_DEFAULT ? "default" : "from [defaults]");
	fputc('\n', stream);
}

void bioq_config_print(const struct bioq_config *config, FILE *stream)
{
	for (enum bioq_scope scope = 0; scope < BIOQ_SCOPE_COUNT; scope++) {
		BIOQ_SECTION_FOREACH(section, config, scope) {
			if (section == config->daemon)
				fprintf(stream, "[daemon]\n");
			else
				fprintf(stream, "\n[%s %s]\n", bioq_scope_name(scope),
					section->name);
			BIOQ_SETTING_FOREACH(setting, 1U << scope)
				print_setting(section, setting, stream);
		}
	}
}
