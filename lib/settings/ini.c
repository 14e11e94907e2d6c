/* Reads the text of a configuration file.
 *
 * inih takes its lines from next_line(), which counts them and keeps from it what it would get
 * wrong in silence: it cuts long lines and long section names short, never mentions a section
 * without keys, and takes an indented key for more of the previous value.
 */
#include <bsd/string.h>
#include <ctype.h>
#include <errno.h>
#include <ini.h>
#include <stdlib.h>

#include "lib/settings/config.h"

#define BLANKS " \t\f\v"

enum {
	LINE_SIZE = BIOQ_TEXT_SIZE + 128
};

struct reader {
	struct bioq_config *config;
	const char *next, *end;
	unsigned line;
	char whole_line[2 * LINE_SIZE];
	char *pair; /* in it, until inih has made sense of it */

	struct bioq_section *section; /* nullptr before the first, and in [defaults] */
	bool in_defaults;
	struct bioq_section defaults[BIOQ_SCOPE_COUNT];
	unsigned defaults_line;

	bool lenient;
	bool failed;
	struct bioq_error error;
};

/* Blames the present line for reader->error. */
static void fail(struct reader *reader)
{
	const struct bioq_section *section = reader->section;
	struct bioq_error *error = &reader->error;

	if (section && section->scope != BIOQ_SCOPE_DAEMON)
		bioq_fail(error, 0, "%s \"%s\": %s", bioq_scope_name(section->scope), section->name,
			  error->text);
	bioq_fail(error, 0, "%s:%u: %s", reader->config->file, reader->line, error->text);
	reader->failed = !reader->lenient;
}

static char *trim(char *text)
{
	size_t length = strlen(text);

	while (length && strchr(BLANKS, text[length - 1]))
		text[--length] = '\0';
	return text + strspn(text, BLANKS);
}

static bool is_quote(char character)
{
	return character == '"' || character == '\'';
}

/* nullptr if the closing quote is not the last character. */
static char *unquote(char *text)
{
	size_t length = strlen(text);

	if (!is_quote(*text))
		return text;
	if (strchr(text + 1, *text) != text + length - 1)
		return nullptr;
	text[length - 1] = '\0';
	return text + 1;
}

static bool is_name(const char *name)
{
	for (const char *at = name; *at; at++)
		if (!isalnum((unsigned char)*at) && (at == name || !strchr("_.:+@-", *at)))
			return false;
	return *name && strlen(name) < BIOQ_NAME_SIZE;
}

static int refuse_second(struct reader *reader, const char *what, unsigned first_line)
{
	return bioq_fail(&reader->error, -EINVAL, "%s is already on line %u; keep one of the two",
			 what, first_line);
}

static int open_named_section(struct reader *reader, enum bioq_scope scope, const char *name)
{
	struct bioq_config *config = reader->config;
	struct bioq_section *twin = name ? bioq_config_find(config, scope, name) : nullptr;

	if (!name || !is_name(name))
		return bioq_fail(
			&reader->error, -EINVAL,
			"write [%s NAME], with up to %d ASCII letters, digits and _.:+@- that start with a letter or digit",
			bioq_scope_name(scope), BIOQ_NAME_SIZE - 1);
	if (twin && !reader->lenient)
		return bioq_fail(&reader->error, -EINVAL,
				 "[%s %s] is already on line %u; give each its own name",
				 bioq_scope_name(scope), name, twin->line);
	if (config->section_count > BIOQ_SECTIONS_MAX)
		return bioq_fail(&reader->error, -E2BIG, "more than %d drives and exports",
				 BIOQ_SECTIONS_MAX);
	reader->section = bioq_config_add(config, scope, name);
	if (!reader->section)
		return bioq_fail(&reader->error, -ENOMEM, "out of memory");
	reader->section->line = reader->line;
	return 0;
}

static int open_only_section(struct reader *reader, const char *heading, unsigned *line)
{
	if (*line)
		return refuse_second(reader, heading, *line);
	*line = reader->line;
	return 0;
}

static int open_section(struct reader *reader, char *heading)
{
	char *bracket = strchr(heading, ']');

	reader->section = nullptr;
	reader->in_defaults = false;
	if (!bracket || bracket[1])
		return bioq_fail(
			&reader->error, -EINVAL,
			"a heading has a line to itself and ends with ], like [drive bay1]");
	*bracket = '\0';

	char *name = trim(heading + 1);
	const char *kind = strsep(&name, BLANKS);

	if (!name && strcasecmp(kind, "daemon") == 0) {
		reader->section = reader->config->daemon;
		return open_only_section(reader, "[daemon]", &reader->section->line);
	}
	if (!name && strcasecmp(kind, "defaults") == 0) {
		reader->in_defaults = true;
		return open_only_section(reader, "[defaults]", &reader->defaults_line);
	}
	for (enum bioq_scope scope = BIOQ_SCOPE_DRIVE; scope < BIOQ_SCOPE_COUNT; scope++)
		if (strcasecmp(kind, bioq_scope_name(scope)) == 0)
			return open_named_section(reader, scope,
						  name ? unquote(trim(name)) : nullptr);
	return bioq_fail(
		&reader->error, -EINVAL,
		"unknown section [%s%s%s]; use [daemon], [defaults], [drive NAME] or [export NAME]",
		kind, name ? " " : "", name ? name : "");
}

static int assign(struct reader *reader, const char *key, char *value)
{
	struct bioq_error *error = &reader->error;
	struct bioq_section *section = reader->section;

	if (!section && !reader->in_defaults)
		return bioq_fail(
			error, -EINVAL,
			"%s is outside any section; put it under a heading like [daemon] or [drive NAME]",
			key);

	unsigned scopes = section ? 1U << section->scope : BIOQ_DRIVE_KEYS | BIOQ_EXPORT_KEYS;
	const struct bioq_setting *setting = bioq_setting_find(key, scopes, error);

	if (!setting)
		return -EINVAL;
	if (!section && setting->individual)
		return bioq_fail(error, -EINVAL,
				 "%s cannot have a default; set it in each [%s NAME]", setting->key,
				 bioq_scope_name(setting->scope));
	if (!section)
		section = &reader->defaults[setting->scope];

	struct bioq_origin *origin = bioq_section_origin(section, setting);

	if (origin->line)
		return refuse_second(reader, setting->key, origin->line);
	value = unquote(value);
	if (!value)
		return bioq_fail(error, -EINVAL, "the value of %s must end with its closing quote",
				 setting->key);
	origin->line = reader->line;
	origin->source = reader->section ? BIOQ_SOURCE_OWN_SECTION : BIOQ_SOURCE_DEFAULTS_SECTION;
	return bioq_setting_parse(setting, &section->values, value, error);
}

static int take_pair(void *context, const char *section, const char *key, const char *value)
{
	struct reader *reader = context;
	char *whole_value =
		strpbrk(reader->pair, "=:") + 1; /* inih's ends at " ;", even in quotes */

	reader->pair = nullptr;
	if (assign(reader, key, trim(whole_value)))
		fail(reader);
	return true;
}

/* A comment starts with # or ; at the start of the line or after a blank, outside a quoted value.
 */
static const char *find_comment(const char *start, const char *end)
{
	const char *separator = strpbrk(start, "=:");
	const char *value = separator ? separator + 1 + strspn(separator + 1, BLANKS) : nullptr;

	for (const char *at = start; at < end; at++) {
		bool after_blank = at == start || isblank((unsigned char)at[-1]);

		if (after_blank && (*at == '#' || *at == ';'))
			return at;
		if (at == value && is_quote(*at) && strchr(at + 1, *at))
			at = strchr(at + 1, *at);
	}
	return end;
}

/* What comes along unseen when text is copied from a web page or a word processor. */
static const struct lookalike {
	const char *pasted;
	char meant;
} lookalikes[] = {
	{ "\u00a0", ' ' }, { "\u202f", ' ' }, { "\ufeff", ' ' },
	{ "\u200b", ' ' }, { "\u201c", '"' }, { "\u201d", '"' },
};

static const struct lookalike *find_lookalike(const char *at, const char *end)
{
	for (size_t i = 0; i < ARRAY_SIZE(lookalikes); i++) {
		size_t length = strlen(lookalikes[i].pasted);

		if (length <= (size_t)(end - at) && memcmp(at, lookalikes[i].pasted, length) == 0)
			return &lookalikes[i];
	}
	return nullptr;
}

/* Copies as much of the next line as fits, in plain characters.  Returns the length copied. */
static size_t take_line(struct reader *reader, char *line, size_t size)
{
	const char *at = reader->next, *end = reader->end;
	size_t length = 0;

	while (at < end && *at != '\n' && *at != '\r') {
		const struct lookalike *lookalike = *at & 0x80 ? find_lookalike(at, end) : nullptr;

		if (length < size - 1)
			line[length++] = (char)(lookalike ? lookalike->meant : *at);
		at += lookalike ? strlen(lookalike->pasted) : 1;
	}
	if (end - at >= 2 && at[0] == '\r' && at[1] == '\n')
		at++;
	reader->next = at + (at < end);
	reader->line++;
	line[length] = '\0';
	return length;
}

/* Leaves `buffer` empty unless the line is for inih. */
static int read_line(struct reader *reader, char *buffer, size_t size)
{
	char *whole = reader->whole_line;
	size_t taken = take_line(reader, whole, sizeof(reader->whole_line));
	size_t length = (size_t)(find_comment(whole, whole + taken) - whole);
	size_t length_max = MIN(size, LINE_SIZE) - 2;

	*buffer = '\0';
	if (strlen(whole) < taken)
		return bioq_fail(&reader->error, -EINVAL,
				 "holds a zero byte, as UTF-16 does; save the file as UTF-8 text");
	whole[length] = '\0';

	char *line = trim(whole);

	if (length == sizeof(reader->whole_line) - 1 || strlen(line) > length_max)
		return bioq_fail(&reader->error, -EINVAL,
				 "the line is too long; use at most %zu bytes before any comment",
				 length_max);
	if (*line == '[')
		return open_section(reader, line);
	strlcpy(buffer, line, size);
	reader->pair = *line ? line : nullptr;
	return 0;
}

static char *next_line(char *buffer, int size, void *context)
{
	struct reader *reader = context;

	if (reader->pair) {
		reader->pair = nullptr;
		bioq_fail(&reader->error, 0,
			  "write KEY = VALUE, a [heading], or a comment after #");
		fail(reader);
	}
	if (reader->failed || reader->next == reader->end)
		return nullptr;
	if (read_line(reader, buffer, (size_t)size))
		fail(reader);
	return buffer;
}

static void apply_defaults(struct reader *reader)
{
	BIOQ_SETTING_FOREACH(setting, BIOQ_ALL_KEYS) {
		struct bioq_section *defaults = &reader->defaults[setting->scope];
		const struct bioq_origin *origin = bioq_section_origin(defaults, setting);

		BIOQ_SECTION_FOREACH(section, reader->config, setting->scope) {
			if (origin->line && !bioq_section_origin(section, setting)->line) {
				bioq_setting_copy(setting, &section->values, &defaults->values);
				*bioq_section_origin(section, setting) = *origin;
			}
		}
	}
}

int bioq_config_parse(struct bioq_config *config, const char *text, size_t bytes,
		      struct bioq_error *error)
{
	struct reader reader = {
		.config = config, .next = text, .end = text + bytes, .lenient = !error
	};

#if HAVE_DECL_INI_MAX_LINE
	ini_max_line = LINE_SIZE; /* elsewhere it is fixed when inih is built */
#endif
	ini_parse_stream(next_line, &reader, take_pair, &reader);
	if (error && reader.failed)
		return bioq_fail(error, -EINVAL, "%s", reader.error.text);
	apply_defaults(&reader);
	return 0;
}
