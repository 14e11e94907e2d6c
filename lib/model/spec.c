/* spec.c - the drives that the model knows by name, and the keys that vary them. */
#include <bsd/string.h>
#include <ctype.h>
#include <errno.h>
#include <string.h>

#include "lib/model/model.h"
#include "lib/settings/table.h"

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

#define KEY(name, member, kind, least, most)                                                       \
	.key = (name), .member_offset = offsetof(struct bioq_model_spec, member),                  \
	.member_bytes = sizeof(uint64_t), .type = BIOQ_TYPE_##kind, .min = (least), .max = (most)

#define HOUR_NS (3600 * NS_PER_S)

static const struct bioq_setting keys[] = {
	{ KEY("size", size_bytes, BYTES, 4 * KIB, 1024 * TIB) },
	{ KEY("sector", sector_bytes, BYTES, 512, 4096) },
	{ KEY("rpm", rpm, COUNT, 0, 100000) },
	{ KEY("seek_min", seek_min_ns, DURATION, 0, HOUR_NS) },
	{ KEY("seek_max", seek_max_ns, DURATION, 0, HOUR_NS) },
	{ KEY("outer_rate", outer_bytes_per_s, RATE, MIB, 64 * GIB) },
	{ KEY("inner_rate", inner_bytes_per_s, RATE, MIB, 64 * GIB) },
	{ KEY("bus_rate", bus_bytes_per_s, RATE, MIB, 64 * GIB) },
	{ KEY("overhead", overhead_ns, DURATION, 0, HOUR_NS) },
	{ KEY("depth", depth, COUNT, 1, BIOQ_DRIVE_DEPTH_MAX) },
	{ KEY("age_limit", age_limit_ns, DURATION, NS_PER_MS, HOUR_NS), .unset_word = "never" },
	{ KEY("linger", linger_ns, DURATION, 0, NS_PER_S) },
	{ KEY("read_ahead", read_ahead_bytes, BYTES, 0, GIB) },
	{ KEY("prefetch", prefetch_bytes, BYTES, 0, GIB) },
	{ KEY("write_cache", write_cache_bytes, BYTES, 0, GIB) },
	{ KEY("flush", flush_ns, DURATION, 0, HOUR_NS) },
	{},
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

/* Adds the keys that it passes over to `known`. */
static const struct bioq_setting *find_key(const struct bioq_setting *table, const char *name,
					   char *known, size_t size)
{
	for (; table && table->key; table++) {
		if (strcasecmp(name, table->key) == 0)
			return table;
		list_name(known, size, table->key);
	}
	return nullptr;
}

static int assign(struct bioq_model_spec *spec, char *assignment, const struct bioq_setting *more,
		  void *values, struct bioq_error *error)
{
	const char *name = next_item(&assignment, "=");
	const struct bioq_setting *key;
	char known[384] = "";

	if (!assignment)
		return bioq_fail(error, -EINVAL, "\"%s\" has no value; write KEY=VALUE", name);
	if ((key = find_key(keys, name, known, sizeof(known))))
		return bioq_setting_parse(key, spec, next_item(&assignment, ""), error);
	if ((key = find_key(more, name, known, sizeof(known))))
		return bioq_setting_parse(key, values, next_item(&assignment, ""), error);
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

int bioq_model_spec_parse_with(struct bioq_model_spec *spec, const char *text,
			       const struct bioq_setting *more, void *values,
			       struct bioq_error *error)
{
	char copy[BIOQ_TEXT_SIZE], *rest = copy;

	if (strlcpy(copy, text, sizeof(copy)) >= sizeof(copy))
		return bioq_fail(error, -ENAMETOOLONG, "a drive model may have %zu characters",
				 sizeof(copy) - 1);

	int code = load_profile(spec, next_item(&rest, ","), error);

	while (code == 0 && rest)
		code = assign(spec, next_item(&rest, ","), more, values, error);
	if (code < 0)
		return code;
	if (spec->age_limit_ns == 0)
		spec->age_limit_ns = BIOQ_NEVER;
	return check(spec, error);
}

int bioq_model_spec_parse(struct bioq_model_spec *spec, const char *text, struct bioq_error *error)
{
	return bioq_model_spec_parse_with(spec, text, nullptr, nullptr, error);
}
