/* config.h - a whole configuration: the daemon, its drives and their exports.
 *
 * It comes from a file or from the command line, and remembers where each value came from.
 */
#pragma once

#include <stdio.h>

#include "lib/settings/table.h"

constexpr int BIOQ_SECTIONS_MAX = 16384;
constexpr int BIOQ_FILE_BYTES_MAX = 16 << 20;

enum bioq_source {
	BIOQ_SOURCE_DEFAULT,
	BIOQ_SOURCE_DEFAULTS_SECTION,
	BIOQ_SOURCE_OWN_SECTION,
	BIOQ_SOURCE_COMMAND_LINE,
};

struct bioq_origin {
	enum bioq_source source;
	unsigned line;
	bool overridden; /* by `bioqctl set` */
};

union bioq_values {
	struct bioq_daemon_settings daemon;
	struct bioq_drive_settings drive;
	struct bioq_export_settings export;
};

struct bioq_section {
	enum bioq_scope scope;
	char name[BIOQ_NAME_SIZE];
	unsigned line;
	union bioq_values values;
	struct bioq_origin origins[BIOQ_SETTING_COUNT];
	TAILQ_ENTRY(bioq_section) link;
};

struct bioq_config {
	const char *file; /* not owned; nullptr for the command line */
	struct bioq_section *daemon;
	TAILQ_HEAD(, bioq_section) sections[BIOQ_SCOPE_COUNT];
	unsigned section_count;
};

/* NOLINTBEGIN(bugprone-macro-parentheses): the argument is a name being declared */
#define BIOQ_SECTION_FOREACH(section, config, scope)                                               \
	for (struct bioq_section *section = TAILQ_FIRST(&(config)->sections[scope]); section;      \
	     (section) = TAILQ_NEXT(section, link))
/* NOLINTEND(bugprone-macro-parentheses) */

/* A new one has only the daemon's defaults.  These three return nullptr if out of memory. */
[[nodiscard]] struct bioq_config *bioq_config_new(const char *file);
[[nodiscard]] struct bioq_config *bioq_config_clone(const struct bioq_config *config);
[[nodiscard]] struct bioq_section *bioq_config_add(struct bioq_config *config,
						   enum bioq_scope scope, const char *name);
void bioq_config_free(struct bioq_config *config);

struct bioq_section *bioq_config_find(const struct bioq_config *config, enum bioq_scope scope,
				      const char *name);

bool bioq_export_is_on(const struct bioq_section *export, const char *drive);

struct bioq_origin *bioq_section_origin(struct bioq_section *section,
					const struct bioq_setting *setting);

/* The first key that differs and cannot change live, or nullptr. */
const struct bioq_setting *bioq_find_non_live_change(enum bioq_scope scope, const void *values,
						     const void *others);

/* Carries the changes of `bioqctl set` from `running` into the newly read `config`.  `written` is
 * `running` as it was read: a key that has been edited in the file since then is not carried. */
void bioq_config_keep_overrides(struct bioq_config *config, const struct bioq_config *running,
				const struct bioq_config *written);

/* Prefixes error->text with the file, the line unless it is 0, and the name of the section unless
 * that is nullptr.  Returns -EINVAL. */
int bioq_config_error_at(const struct bioq_config *config, const struct bioq_section *section,
			 unsigned line, struct bioq_error *error);

/* The same, at the line of `key`, or of the section's heading if `key` is nullptr. */
int bioq_config_locate_error(const struct bioq_config *config, const struct bioq_section *section,
			     const char *key, struct bioq_error *error);

/* Every effective setting, as a file that reads back the same. */
void bioq_config_print(const struct bioq_config *config, FILE *stream);

/* ini.c: fills a new configuration from a file's text, up to the first error.  Without `error`,
 * it skips every line that has one. */
[[nodiscard]] int bioq_config_parse(struct bioq_config *config, const char *text, size_t bytes,
				    struct bioq_error *error);

/* rules.c: checks the settings against each other, without opening any drive. */
[[nodiscard]] int bioq_config_check(const struct bioq_config *config, struct bioq_error *error);

/* rules.c: for two exports of one drive whose ranges overlap.  Fails unless that is allowed. */
[[nodiscard]] int bioq_config_check_overlap(const struct bioq_config *config,
					    const struct bioq_section *export,
					    const struct bioq_section *other,
					    struct bioq_error *error);

/* file.c: reads, parses and checks.  `file` must outlive the configuration. */
[[nodiscard]] int bioq_config_load(struct bioq_config **config, const char *file,
				   struct bioq_error *error);

/* file.c: whatever can be read of a file that may be missing or wrong.  nullptr without memory. */
[[nodiscard]] struct bioq_config *bioq_config_load_partial(const char *file);
