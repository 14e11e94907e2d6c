/* table.h - the one table of settings.
 *
 * The configuration file, --set, `bioqctl get` and `set`, and the manual all come from it.
 * `values` is always the structure of the setting's scope, from settings.h.
 */
#pragma once

#include "lib/settings/settings.h"

enum bioq_scope {
	BIOQ_SCOPE_DAEMON,
	BIOQ_SCOPE_DRIVE,
	BIOQ_SCOPE_EXPORT,
	BIOQ_SCOPE_COUNT,
};

/* Bit masks of scopes. */
constexpr unsigned BIOQ_DAEMON_KEYS = 1 << BIOQ_SCOPE_DAEMON;
constexpr unsigned BIOQ_DRIVE_KEYS = 1 << BIOQ_SCOPE_DRIVE;
constexpr unsigned BIOQ_EXPORT_KEYS = 1 << BIOQ_SCOPE_EXPORT;
constexpr unsigned BIOQ_ALL_KEYS = BIOQ_DAEMON_KEYS | BIOQ_DRIVE_KEYS | BIOQ_EXPORT_KEYS;

enum bioq_setting_type {
	BIOQ_TYPE_TEXT,
	BIOQ_TYPE_BOOL,
	BIOQ_TYPE_CHOICE,
	BIOQ_TYPE_COUNT,
	BIOQ_TYPE_PERCENT,
	BIOQ_TYPE_BYTES,
	BIOQ_TYPE_RATE,
	BIOQ_TYPE_DURATION,
};

struct bioq_setting {
	const char *key;
	enum bioq_scope scope;
	enum bioq_setting_type type;
	size_t member_offset;
	size_t member_bytes;

	const char *default_text;   /* the default, as typed; nullptr if the key is required */
	uint64_t min, max;	    /* of a number */
	const char *unset_word;	    /* stands for 0 or no text, which is then allowed */
	const char *const *choices; /* ends with nullptr */
	bool live;		    /* may change while requests flow */
	bool section_only;	    /* not allowed in [defaults] */
	const char *help;
};

constexpr int BIOQ_SETTING_COUNT = 32;

extern const struct bioq_setting bioq_settings[BIOQ_SETTING_COUNT];

/* Returned by value, like struct bioq_quantity. */
struct bioq_text {
	char text[BIOQ_TEXT_SIZE];
};

const char *bioq_scope_name(enum bioq_scope scope);

/* The setting after `previous` (nullptr for the first) among `scopes`; nullptr after the last. */
const struct bioq_setting *bioq_setting_next(const struct bioq_setting *previous, unsigned scopes);

/* NOLINTBEGIN(bugprone-macro-parentheses): the argument is a name being declared */
#define BIOQ_SETTING_FOREACH(setting, scopes)                                                      \
	for (const struct bioq_setting *setting = nullptr;                                         \
	     ((setting) = bioq_setting_next(setting, scopes));)
/* NOLINTEND(bugprone-macro-parentheses) */

/* Case, and '-' for '_', do not matter.  nullptr if `scopes` have no such key; the error then names
 * the nearest one, or the section that it belongs in. */
const struct bioq_setting *bioq_setting_find(const char *key, unsigned scopes,
					     struct bioq_error *error);

/* Finds the setting of "KEY=VALUE", and points `value` into the assignment. */
const struct bioq_setting *bioq_setting_split(const char *assignment, unsigned scopes,
					      const char **value, struct bioq_error *error);

/* Leaves `values` alone on failure. */
[[nodiscard]] int bioq_setting_parse(const struct bioq_setting *setting, void *values,
				     const char *text, struct bioq_error *error);

/* Text that bioq_setting_parse() reads back as the same value. */
struct bioq_text bioq_setting_format(const struct bioq_setting *setting, const void *values);

/* What the setting accepts, in words: "1 to 10000", "fifo, bioq or adaptive". */
struct bioq_text bioq_setting_range(const struct bioq_setting *setting);

bool bioq_setting_equal(const struct bioq_setting *setting, const void *values, const void *others);
void bioq_setting_copy(const struct bioq_setting *setting, void *to, const void *from);

/* Gives every setting of the scope its default. */
void bioq_settings_init(enum bioq_scope scope, void *values);
