/* Reads, writes and compares settings, as their table describes them. */
#include <assert.h>
#include <bsd/string.h>
#include <ctype.h>
#include <stdio.h>

#include "lib/settings/table.h"
#include "lib/settings/units.h"

static_assert(sizeof(enum bioq_policy_id) == sizeof(unsigned), "a choice is stored as unsigned");

static const struct {
	int (*parse)(const char *text, uint64_t *value, struct bioq_error *error);
	struct bioq_quantity (*format)(uint64_t value);
} numbers[] = {
	[BIOQ_TYPE_COUNT] = { bioq_parse_count, bioq_exact_count },
	[BIOQ_TYPE_PERCENT] = { bioq_parse_percent, bioq_exact_percent },
	[BIOQ_TYPE_BYTES] = { bioq_parse_bytes, bioq_exact_bytes },
	[BIOQ_TYPE_RATE] = { bioq_parse_rate, bioq_exact_rate },
	[BIOQ_TYPE_DURATION] = { bioq_parse_duration, bioq_exact_duration },
};

/* In pairs, so that an odd index means yes. */
static const char *const bool_words[] = { "no", "yes", "false", "true", "off",	"on",
					  "n",	"y",   "0",	"1",	nullptr };

static void *member_of(const struct bioq_setting *setting, const void *values)
{
	return (char *)values + setting->member_offset;
}

const struct bioq_setting *bioq_setting_next(const struct bioq_setting *previous, unsigned scopes)
{
	const struct bioq_setting *setting = previous ? previous + 1 : bioq_settings;

	for (; setting < bioq_settings + BIOQ_SETTING_COUNT; setting++)
		if (scopes & 1U << setting->scope)
			return setting;
	return nullptr;
}

/* Levenshtein's distance, between words shorter than BIOQ_NAME_SIZE. */
static size_t edit_distance(const char *from, const char *to)
{
	size_t row[BIOQ_NAME_SIZE], length = strlen(to);

	for (size_t i = 0; i <= length; i++)
		row[i] = i;
	for (; *from; from++) {
		size_t diagonal = row[0]++;

		for (size_t i = 1; i <= length; i++) {
			size_t replaced = diagonal + (*from != to[i - 1]);

			diagonal = row[i];
			row[i] = MIN(replaced, MIN(row[i], row[i - 1]) + 1);
		}
	}
	return row[length];
}

static const struct bioq_setting *find_similar(const char *key, unsigned scopes,
					       size_t max_distance)
{
	BIOQ_SETTING_FOREACH(setting, scopes)
		if (edit_distance(key, setting->key) <= max_distance)
			return setting;
	return nullptr;
}

static void explain_unknown(const char *typed, const char *key, unsigned scopes,
			    struct bioq_error *error)
{
	const struct bioq_setting *other = find_similar(key, BIOQ_ALL_KEYS, 0);
	struct bioq_text known = { "" };

	if (other) {
		bioq_fail(error, -EINVAL, "%s belongs to %s %s", key,
			  other->scope == BIOQ_SCOPE_DAEMON ? "the" : "each",
			  bioq_scope_name(other->scope));
		return;
	}
	other = find_similar(key, scopes, 2);
	if (other) {
		bioq_fail(error, -EINVAL, "unknown key \"%s\"; did you mean %s?", typed,
			  other->key);
		return;
	}
	BIOQ_SETTING_FOREACH(setting, scopes) {
		strlcat(known.text, *known.text ? ", " : "", sizeof(known.text));
		strlcat(known.text, setting->key, sizeof(known.text));
	}
	bioq_fail(error, -EINVAL, "unknown key \"%.64s\"; use one of %s", typed, known.text);
}

const struct bioq_setting *bioq_setting_find(const char *key, unsigned scopes,
					     struct bioq_error *error)
{
	char plain[BIOQ_NAME_SIZE] = "";

	for (size_t i = 0; key[i] && i < sizeof(plain) - 1; i++)
		plain[i] = (char)(key[i] == '-' ? '_' : tolower((unsigned char)key[i]));
	BIOQ_SETTING_FOREACH(setting, scopes)
		if (strcmp(plain, setting->key) == 0)
			return setting;
	explain_unknown(key, plain, scopes, error);
	return nullptr;
}

const struct bioq_setting *bioq_setting_split(const char *assignment, unsigned scopes,
					      const char **value, struct bioq_error *error)
{
	size_t key_length = strcspn(assignment, "= \t");
	const char *equals = assignment + key_length + strspn(assignment + key_length, " \t");
	char key[BIOQ_NAME_SIZE];

	if (*equals != '=') {
		bioq_fail(error, -EINVAL, "\"%s\" is not KEY=VALUE, like policy=fifo", assignment);
		return nullptr;
	}
	*value = equals + 1 + strspn(equals + 1, " \t");
	snprintf(key, sizeof(key), "%.*s", (int)key_length, assignment);
	return bioq_setting_find(key, scopes, error);
}

static int find_word(const char *const *words, const char *text)
{
	for (int i = 0; words[i]; i++)
		if (strcasecmp(words[i], text) == 0)
			return i;
	return -1;
}

static int reject(const struct bioq_setting *setting, const char *text, const char *problem,
		  struct bioq_error *error)
{
	return bioq_fail(error, -EINVAL, "%s \"%.100s\" %s; use %s", setting->key, text, problem,
			 bioq_setting_range(setting).text);
}

static int parse_text(const struct bioq_setting *setting, char *member, const char *text,
		      struct bioq_error *error)
{
	if (strlen(text) >= setting->member_bytes)
		return reject(setting, text, "is too long", error);
	for (const char *at = text; *at; at++)
		if (iscntrl((unsigned char)*at))
			return reject(setting, text, "holds a control character", error);
	strncpy(member, text, setting->member_bytes);
	return 0;
}

static int parse_word(const struct bioq_setting *setting, void *member, const char *text,
		      struct bioq_error *error)
{
	bool is_bool = setting->type == BIOQ_TYPE_BOOL;
	int index = find_word(is_bool ? bool_words : setting->choices, text);

	if (index < 0)
		return reject(setting, text, "is unknown", error);
	if (is_bool)
		*(bool *)member = index % 2;
	else
		*(unsigned *)member = (unsigned)index;
	return 0;
}

static int parse_number(const struct bioq_setting *setting, uint64_t *member, const char *text,
			struct bioq_error *error)
{
	uint64_t value;
	int code = numbers[setting->type].parse(text, &value, error);

	if (code)
		return bioq_fail(error, code, "%s %s", setting->key, error->text);

	/* 0 means "no limit", but size = 0 or partition = 0 must not export the whole drive. */
	bool unsets = value == 0 && setting->unset_word && !setting->section_only;

	if (!unsets && (value < setting->min || value > setting->max))
		return bioq_fail(error, -ERANGE, "%s %s is out of range; use %s", setting->key,
				 text, bioq_setting_range(setting).text);
	*member = value;
	return 0;
}

int bioq_setting_parse(const struct bioq_setting *setting, void *values, const char *text,
		       struct bioq_error *error)
{
	void *member = member_of(setting, values);

	if (!*text)
		return bioq_fail(error, -EINVAL, "%s has no value; use %s", setting->key,
				 bioq_setting_range(setting).text);
	if (setting->unset_word && strcasecmp(text, setting->unset_word) == 0) {
		memset(member, 0, setting->member_bytes);
		return 0;
	}
	switch (setting->type) {
	case BIOQ_TYPE_TEXT:
		return parse_text(setting, member, text, error);
	case BIOQ_TYPE_BOOL:
	case BIOQ_TYPE_CHOICE:
		return parse_word(setting, member, text, error);
	default:
		return parse_number(setting, member, text, error);
	}
}

static struct bioq_text text_of(const char *string)
{
	struct bioq_text text;

	strlcpy(text.text, string, sizeof(text.text));
	return text;
}

struct bioq_text bioq_setting_format(const struct bioq_setting *setting, const void *values)
{
	const void *member = member_of(setting, values);

	switch (setting->type) {
	case BIOQ_TYPE_TEXT:
		return text_of(setting->unset_word && !*(const char *)member ? setting->unset_word
									     : member);
	case BIOQ_TYPE_BOOL:
		return text_of(bool_words[*(const bool *)member]);
	case BIOQ_TYPE_CHOICE:
		return text_of(setting->choices[*(const unsigned *)member]);
	default:
		if (setting->unset_word && *(const uint64_t *)member == 0)
			return text_of(setting->unset_word);
		return text_of(numbers[setting->type].format(*(const uint64_t *)member).text);
	}
}

struct bioq_text bioq_setting_range(const struct bioq_setting *setting)
{
	struct bioq_text range = { "" };
	size_t size = sizeof(range.text);

	switch (setting->type) {
	case BIOQ_TYPE_TEXT:
		snprintf(range.text, size, "text of up to %zu bytes", setting->member_bytes - 1);
		break;
	case BIOQ_TYPE_BOOL:
		return text_of("yes or no");
	case BIOQ_TYPE_CHOICE:
		for (const char *const *choice = setting->choices; *choice; choice++) {
			strlcat(range.text, *choice, size);
			if (choice[1])
				strlcat(range.text, choice[2] ? ", " : " or ", size);
		}
		break;
	default:
		snprintf(range.text, size, "%s to %s",
			 numbers[setting->type].format(setting->min).text,
			 numbers[setting->type].format(setting->max).text);
	}
	if (setting->unset_word) {
		strlcat(range.text, ", or ", size);
		strlcat(range.text, setting->unset_word, size);
	}
	return range;
}

bool bioq_setting_equal(const struct bioq_setting *setting, const void *values, const void *others)
{
	const void *one = member_of(setting, values), *other = member_of(setting, others);

	if (setting->type == BIOQ_TYPE_TEXT)
		return strcmp(one, other) == 0;
	return memcmp(one, other, setting->member_bytes) == 0;
}

void bioq_setting_copy(const struct bioq_setting *setting, void *to, const void *from)
{
	memmove(member_of(setting, to), member_of(setting, from), setting->member_bytes);
}

void bioq_settings_init(enum bioq_scope scope, void *values)
{
	struct bioq_error error;

	BIOQ_SETTING_FOREACH(setting, 1U << scope) {
		memset(member_of(setting, values), 0, setting->member_bytes);
		if (setting->default_text &&
		    bioq_setting_parse(setting, values, setting->default_text, &error))
			assert(!"every default is valid");
	}
}

void bioq_drive_settings_init(struct bioq_drive_settings *settings)
{
	bioq_settings_init(BIOQ_SCOPE_DRIVE, settings);
}

void bioq_export_settings_init(struct bioq_export_settings *settings)
{
	bioq_settings_init(BIOQ_SCOPE_EXPORT, settings);
}

int bioq_settings_assign(struct bioq_drive_settings *drive, struct bioq_export_settings *export,
			 const char *assignment, struct bioq_error *error)
{
	unsigned scopes = (drive ? BIOQ_DRIVE_KEYS : 0) | (export ? BIOQ_EXPORT_KEYS : 0);
	const char *value;
	const struct bioq_setting *setting = bioq_setting_split(assignment, scopes, &value, error);

	if (!setting)
		return -EINVAL;

	void *values = setting->scope == BIOQ_SCOPE_DRIVE ? (void *)drive : export;

	assert(values);
	return bioq_setting_parse(setting, values, value, error);
}
