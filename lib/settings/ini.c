/* ini.c - parses the text of a configuration file.
 *
 * The syntax is INI: [headings], KEY = VALUE or KEY: VALUE, quotes, and comments after # or ;.
 */
#include <ctype.h>
#include <string.h>

#include "lib/settings/config.h"

static constexpr char BLANKS[] = " \t\f\v";

/* Before any comment.  There is room for the longest value and its key. */
static constexpr size_t LINE_BYTES_MAX = 1150;

struct parser {
	struct bioq_config *config;
	const char *next, *end;
	unsigned line;

	struct bioq_section *section; /* nullptr before the first, and in [defaults] */
	bool in_defaults;
	struct bioq_section defaults[BIOQ_SCOPE_COUNT];
	unsigned defaults_line;

	bool lenient; /* skips the lines that have errors */
	struct bioq_error *error;
};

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

static int fail_duplicate(struct parser *parser, const char *what, unsigned first_line)
{
	return bioq_fail(parser->error, -EINVAL, "%s is already on line %u; keep one of the two",
			 what, first_line);
}

static int open_named_section(struct parser *parser, enum bioq_scope scope, const char *name)
{
	struct bioq_config *config = parser->config;
	struct bioq_section *duplicate = name ? bioq_config_find(config, scope, name) : nullptr;

	if (!name || !is_name(name))
		return bioq_fail(
			parser->error, -EINVAL,
			"write [%s NAME], with up to %d ASCII letters, digits and _.:+@- that start with a letter or digit",
			bioq_scope_name(scope), BIOQ_NAME_SIZE - 1);
	if (duplicate && !parser->lenient)
		return bioq_fail(parser->error, -EINVAL,
				 "[%s %s] is already on line %u; give each its own name",
				 bioq_scope_name(scope), name, duplicate->line);
	if (config->section_count > BIOQ_SECTIONS_MAX)
		return bioq_fail(parser->error, -E2BIG, "more than %d drives and exports",
				 BIOQ_SECTIONS_MAX);
	parser->section = bioq_config_add(config, scope, name);
	if (!parser->section)
		return bioq_fail(parser->error, -ENOMEM, "out of memory");
	parser->section->line = parser->line;
	return 0;
}

static int open_unique_section(struct parser *parser, const char *heading, unsigned *line)
{
	if (*line)
		return fail_duplicate(parser, heading, *line);
	*line = parser->line;
	return 0;
}

static int open_section(struct parser *parser, char *heading)
{
	char *bracket = strchr(heading, ']');

	parser->section = nullptr;
	parser->in_defaults = false;
	if (!bracket || bracket[1])
		return bioq_fail(
			parser->error, -EINVAL,
			"a heading has a line to itself and ends with ], like [drive bay1]");
	*bracket = '\0';

	char *name = trim(heading + 1);
	const char *kind = strsep(&name, BLANKS);

	if (!name && strcasecmp(kind, "daemon") == 0) {
		parser->section = parser->config->daemon;
		return open_unique_section(parser, "[daemon]", &parser->section->line);
	}
	if (!name && strcasecmp(kind, "defaults") == 0) {
		parser->in_defaults = true;
		return open_unique_section(parser, "[defaults]", &parser->defaults_line);
	}
	for (enum bioq_scope scope = BIOQ_SCOPE_DRIVE; scope < BIOQ_SCOPE_COUNT; scope++)
		if (strcasecmp(kind, bioq_scope_name(scope)) == 0)
			return open_named_section(parser, scope,
						  name ? unquote(trim(name)) : nullptr);
	return bioq_fail(
		parser->error, -EINVAL,
		"unknown section [%s%s%s]; use [daemon], [defaults], [drive NAME] or [export NAME]",
		kind, name ? " " : "", name ? name : "");
}

static int assign(struct parser *parser, const char *key, char *value)
{
	struct bioq_error *error = parser->error;
	struct bioq_section *section = parser->section;

	if (!section && !parser->in_defaults)
		return bioq_fail(
			error, -EINVAL,
			"%s is outside any section; put it under a heading like [daemon] or [drive NAME]",
			key);

	unsigned scopes = section ? 1U << section->scope : BIOQ_DRIVE_KEYS | BIOQ_EXPORT_KEYS;
	const struct bioq_setting *setting = bioq_setting_find(key, scopes, error);

	if (!setting)
		return -EINVAL;
	if (!section && setting->section_only)
		return bioq_fail(error, -EINVAL,
				 "%s cannot have a default; set it in each [%s NAME]", setting->key,
				 bioq_scope_name(setting->scope));
	if (!section)
		section = &parser->defaults[setting->scope];

	struct bioq_origin *origin = bioq_section_origin(section, setting);

	if (origin->line)
		return fail_duplicate(parser, setting->key, origin->line);
	value = unquote(value);
	if (!value)
		return bioq_fail(error, -EINVAL, "the value of %s must end with its closing quote",
				 setting->key);
	origin->line = parser->line;
	origin->source = parser->section ? BIOQ_SOURCE_OWN_SECTION : BIOQ_SOURCE_DEFAULTS_SECTION;
	return bioq_setting_parse(setting, &section->values, value, error);
}

/* A comment starts with # or ;, first in the line or after a blank, outside a quoted value. */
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

/* Characters that look like ASCII, and come with text pasted from a web page or word processor. */
static const struct lookalike {
	const char *utf8;
	char ascii;
} lookalikes[] = {
	{ "\u00a0", ' ' }, { "\u202f", ' ' }, { "\ufeff", ' ' },
	{ "\u200b", ' ' }, { "\u201c", '"' }, { "\u201d", '"' },
};

static const struct lookalike *find_lookalike(const char *at, const char *end)
{
	for (size_t i = 0; i < ARRAY_SIZE(lookalikes); i++) {
		size_t length = strlen(lookalikes[i].utf8);

		if (length <= (size_t)(end - at) && memcmp(at, lookalikes[i].utf8, length) == 0)
			return &lookalikes[i];
	}
	return nullptr;
}

/* Copies as much of the next line as fits, replacing lookalikes.  Returns the length copied. */
static size_t copy_line(struct parser *parser, char *line, size_t size)
{
	const char *at = parser->next, *end = parser->end;
	size_t length = 0;

	while (at < end && *at != '\n' && *at != '\r') {
		const struct lookalike *lookalike = *at & 0x80 ? find_lookalike(at, end) : nullptr;

		if (length < size - 1)
			line[length++] = (char)(lookalike ? lookalike->ascii : *at);
		at += lookalike ? strlen(lookalike->utf8) : 1;
	}
	if (end - at >= 2 && at[0] == '\r' && at[1] == '\n')
		at++;
	parser->next = at + (at < end);
	parser->line++;
	line[length] = '\0';
	return length;
}

static int parse_line(struct parser *parser)
{
	char buffer[2 * LINE_BYTES_MAX + 4]; /* with room for indentation and padding */
	size_t copied = copy_line(parser, buffer, sizeof(buffer));
	size_t length = (size_t)(find_comment(buffer, buffer + copied) - buffer);

	if (strlen(buffer) < copied)
		return bioq_fail(parser->error, -EINVAL,
				 "holds a zero byte, as UTF-16 does; save the file as UTF-8 text");
	buffer[length] = '\0';

	char *line = trim(buffer);

	if (length == sizeof(buffer) - 1 || strlen(line) > LINE_BYTES_MAX)
		return bioq_fail(parser->error, -EINVAL,
				 "the line is too long; use at most %zu bytes before any comment",
				 LINE_BYTES_MAX);
	if (!*line)
		return 0;
	if (*line == '[')
		return open_section(parser, line);

	char *key = strsep(&line, "=:");

	if (!line)
		return bioq_fail(parser->error, -EINVAL,
				 "write KEY = VALUE, a [heading], or a comment after #");
	return assign(parser, trim(key), trim(line));
}

static void apply_defaults(struct parser *parser)
{
	BIOQ_SETTING_FOREACH(setting, BIOQ_ALL_KEYS) {
		struct bioq_section *defaults = &parser->defaults[setting->scope];
		const struct bioq_origin *origin = bioq_section_origin(defaults, setting);

		BIOQ_SECTION_FOREACH(section, parser->config, setting->scope) {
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
	struct bioq_error ignored;
	struct parser parser = { config, text, text + bytes, .lenient = !error,
				 .error = error ?: &ignored };

	while (parser.next < parser.end)
		if (parse_line(&parser) && error)
			return bioq_config_error_at(config, parser.section, parser.line, error);
	apply_defaults(&parser);
	return 0;
}
