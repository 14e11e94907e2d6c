/* spec.c - the drives that the model knows by name, and the keys that vary them. */
#include <bsd/string.h>
#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "lib/model/model.h"
#include "lib/settings/units.h"

#define MB UINT64_C(1000000)

/* After a Seagate Exos X18. */
#define NEARLINE                                                                                   \
	.size_bytes = 16 * TIB, .sector_bytes = 512, .rpm = 7200, .seek_min_ns = 700 * NS_PER_US,  \
	.seek_max_ns = 14300 * NS_PER_US, .outer_bytes_per_s = 277 * MB,                           \
	.inner_bytes_per_s = 133 * MB, .bus_bytes_per_s = 550 * MB, .overhead_ns = 40 * NS_PER_US, \
	.age_limit_ns = 2600 * NS_PER_MS, .linger_ns = NS_PER_MS, .read_ahead_bytes = 2 * MIB,     \
	.write_cache_bytes = 64 * MIB, .flush_ns = 19 * NS_PER_MS

static const struct profile {
	const char *name;
	struct bioq_model_spec spec;
} profiles[] = {
	{ "nearline", { NEARLINE, .depth = 32 } },
	{ "nearline-noncq", { NEARLINE, .depth = 1 } },
	/* After a Seagate ST2000DM006. */
	{ "desktop",
	  { .size_bytes = 2 * TIB,
	    .sector_bytes = 512,
	    .rpm = 7200,
	    .seek_min_ns = 3500 * NS_PER_US,
	    .seek_max_ns = 21 * NS_PER_MS,
	    .outer_bytes_per_s = 143 * MB,
	    .inner_bytes_per_s = 75 * MB,
	    .bus_bytes_per_s = 550 * MB,
	    .overhead_ns = 60 * NS_PER_US,
	    .depth = 32,
	    .age_limit_ns = 1500 * NS_PER_MS,
	    .read_ahead_bytes = MIB,
	    .write_cache_bytes = 16 * MIB,
	    .sorts_by_seek = true } },
	{ "ssd",
	  { .size_bytes = TIB,
	    .sector_bytes = 512,
	    .outer_bytes_per_s = 550 * MB,
	    .inner_bytes_per_s = 550 * MB,
	    .bus_bytes_per_s = 550 * MB,
	    .overhead_ns = 90 * NS_PER_US,
	    .depth = 32,
	    .age_limit_ns = BIOQ_NEVER,
	    .write_cache_bytes = 64 * MIB } },
};

static int parse_age(const char *text, uint64_t *ns, struct bioq_error *error)
{
	*ns = BIOQ_NEVER;
	return strcasecmp(text, "never") == 0 ? 0 : bioq_parse_duration(text, ns, error);
}

#define FIELD(name) offsetof(struct bioq_model_spec, name)

static const struct key {
	const char *name;
	size_t field;
	int (*parse)(const char *text, uint64_t *value, struct bioq_error *error);
	uint64_t least;
	uint64_t most;
	const char *range;
} keys[] = {
	{ "size", FIELD(size_bytes), bioq_parse_bytes, 4 * KIB, 1024 * TIB, "4K to 1024T" },
	{ "sector", FIELD(sector_bytes), bioq_parse_bytes, 512, 4096, "512 to 4096" },
	{ "rpm", FIELD(rpm), bioq_parse_count, 0, 100000, "0 to 100000" },
	{ "seek_min", FIELD(seek_min_ns), bioq_parse_duration, 0, 60 * NS_PER_S, "0 to 60s" },
	{ "seek_max", FIELD(seek_max_ns), bioq_parse_duration, 0, 60 * NS_PER_S, "0 to 60s" },
	{ "outer_rate", FIELD(outer_bytes_per_s), bioq_parse_bytes, MIB, 64 * GIB, "1M to 64G" },
	{ "inner_rate", FIELD(inner_bytes_per_s), bioq_parse_bytes, MIB, 64 * GIB, "1M to 64G" },
	{ "bus_rate", FIELD(bus_bytes_per_s), bioq_parse_bytes, MIB, 64 * GIB, "1M to 64G" },
	{ "overhead", FIELD(overhead_ns), bioq_parse_duration, 0, 3600 * NS_PER_S, "0 to 3600s" },
	{ "depth", FIELD(depth), bioq_parse_count, 1, 256, "1 to 256" },
	{ "age_limit", FIELD(age_limit_ns), parse_age, 0, BIOQ_NEVER, "a time, or never" },
	{ "linger", FIELD(linger_ns), bioq_parse_duration, 0, NS_PER_S, "0 to 1s" },
	{ "read_ahead", FIELD(read_ahead_bytes), bioq_parse_bytes, 0, GIB, "0 to 1G" },
	{ "prefetch", FIELD(prefetch_bytes), bioq_parse_bytes, 0, GIB, "0 to 1G" },
	{ "write_cache", FIELD(write_cache_bytes), bioq_parse_bytes, 0, GIB, "0 to 1G" },
	{ "flush", FIELD(flush_ns), bioq_parse_duration, 0, 3600 * NS_PER_S, "0 to 3600s" },
};

/* Cuts the next item off `rest`, without the spaces around it. */
static char *next_item(char **rest, const char *separator)
{
	char *item = strsep(rest, separator);

	while (isspace((unsigned char)*item))
		item++;
	for (char *end = item + strlen(item); end > item && isspace((unsigned char)end[-1]);)
		*--end = '\0';
	return item;
}

static void list_name(char *list, size_t size, const char *name)
{
	if (*list)
		strlcat(list, ", ", size);
	strlcat(list, name, size);
}

static int load_profile(struct bioq_model_spec *spec, const char *name, struct bioq_error *error)
{
	char known[128] = "";

	for (size_t i = 0; i < ARRAY_SIZE(profiles); i++) {
		if (strcasecmp(name, profiles[i].name) == 0) {
			*spec = profiles[i].spec;
			return 0;
		}
		list_name(known, sizeof(known), profiles[i].name);
	}
	return bioq_fail(error, -EINVAL, "there is no drive model \"%s\"; use one of %s", name,
			 known);
}

static int set_key(struct bioq_model_spec *spec, const struct key *key, const char *text,
		   struct bioq_error *error)
{
	uint64_t value;
	int code = key->parse(text, &value, error);

	if (code < 0)
		return bioq_fail(error, code, "%s: %s", key->name, error->text);
	if (value < key->least || value > key->most)
		return bioq_fail(error, -ERANGE, "%s %s is out of range; use %s", key->name, text,
				 key->range);
	memcpy((char *)spec + key->field, &value, sizeof(value));
	return 0;
}

static int assign(struct bioq_model_spec *spec, char *value, struct bioq_model_option *options,
		  size_t option_count, struct bioq_error *error)
{
	const char *name = next_item(&value, "=");
	char known[384] = "";

	if (!value)
		return bioq_fail(error, -EINVAL, "\"%s\" has no value; write KEY=VALUE", name);
	value = next_item(&value, "");
	for (size_t i = 0; i < ARRAY_SIZE(keys); i++) {
		if (strcasecmp(name, keys[i].name) == 0)
			return set_key(spec, &keys[i], value, error);
		list_name(known, sizeof(known), keys[i].name);
	}
	for (size_t i = 0; i < option_count; i++) {
		if (strcasecmp(name, options[i].key) == 0) {
			options[i].value = value;
			return 0;
		}
		list_name(known, sizeof(known), options[i].key);
	}
	return bioq_fail(error, -EINVAL, "a drive model has no key \"%s\"; use one of %s", name,
			 known);
}

static int check(const struct bioq_model_spec *spec, struct bioq_error *error)
{
	if (!powerof2(spec->sector_bytes))
		return bioq_fail(error, -EINVAL, "sector must be 512, 1024, 2048 or 4096");
	if (spec->size_bytes % spec->sector_bytes)
		return bioq_fail(error, -EINVAL, "size must be a whole number of sectors");
	if (spec->seek_min_ns > spec->seek_max_ns)
		return bioq_fail(error, -EINVAL, "seek_min is above seek_max; set both");
	if (spec->rpm && spec->inner_bytes_per_s > spec->outer_bytes_per_s)
		return bioq_fail(error, -EINVAL, "inner_rate is above outer_rate; set both");
	return 0;
}

int bioq_model_spec_parse_with(struct bioq_model_spec *spec, char *text,
			       struct bioq_model_option *options, size_t option_count,
			       struct bioq_error *error)
{
	int code = load_profile(spec, next_item(&text, ","), error);

	while (code == 0 && text)
		code = assign(spec, next_item(&text, ","), options, option_count, error);
	return code < 0 ? code : check(spec, error);
}

int bioq_model_spec_parse(struct bioq_model_spec *spec, const char *text, struct bioq_error *error)
{
	char copy[1024];

	if (strlcpy(copy, text, sizeof(copy)) >= sizeof(copy))
		return bioq_fail(error, -ENAMETOOLONG, "a drive model may have %zu characters",
				 sizeof(copy) - 1);
	return bioq_model_spec_parse_with(spec, copy, NULL, 0, error);
}
