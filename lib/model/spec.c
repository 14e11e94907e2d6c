/* spec.c - the drives that the model knows by name, and the keys that vary them. */
#include <bsd/string.h>
#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "lib/model/mechanism.h"
#include "lib/settings/table.h"

/* What holds unless a profile says otherwise. */
static const char defaults[] = "sector=512,bus_rate=550MB/s,depth=32,actuators=1,cache_extents=256,"
			       "smr_clean=600ms,stall_interval=10s";

/* After a Seagate Exos X18. */
#define NEARLINE                                                                                   \
	"size=16T,rpm=7200,seek_min=0.7ms,seek_max=14.3ms,outer_rate=277MB/s,inner_rate=133MB/s,"  \
	"overhead=40us,age_limit=2.6s,linger=1ms,read_ahead=2M,write_cache=64M,flush=19ms,fua=yes"

/* A 5400 rpm disk. */
#define ARCHIVE                                                                                    \
	"size=4T,rpm=5400,seek_min=1.5ms,seek_max=20ms,overhead=60us,age_limit=1.5s,"              \
	"read_ahead=1M,write_cache=32M"

static const struct profile {
	const char *name;
	const char *keys;
} profiles[] = {
	{ "nearline", NEARLINE },
	{ "nearline-noncq", NEARLINE ",depth=1" },
	/* After a Seagate ST2000DM006. */
	{ "desktop", "size=2T,rpm=7200,seek_min=3.5ms,seek_max=21ms,outer_rate=143MB/s,"
		     "inner_rate=75MB/s,overhead=60us,age_limit=1.5s,read_ahead=1M,write_cache=16M,"
		     "sort_by_seek=yes,fua=yes" },
	{ "ssd",
	  "size=1T,outer_rate=550MB/s,inner_rate=550MB/s,overhead=90us,write_cache=64M,fua=yes" },
	{ "sata", NEARLINE ",fua=no" },
	{ "sas", NEARLINE ",bus_rate=1200MB/s,depth=64" },
	{ "dual-actuator", NEARLINE ",bus_rate=1200MB/s,depth=64,actuators=2" },
	/* After an 8 TB nearline SATA disk. */
	{ "lazy", NEARLINE ",fua=no,size=8T,outer_rate=205MB/s,inner_rate=100MB/s,age_limit=0.5s,"
			   "write_cache=81M,cache_extents=5400,writeback_delay=50ms,flush=0s,"
			   "flush_base=10ms,flush_log=75us" },
	{ "alternating", NEARLINE ",fua=no,age_limit=0.5s,cache_extents=3000,alternate=yes" },
	{ "smr", ARCHIVE
	  ",outer_rate=190MB/s,inner_rate=90MB/s,flush_base=60ms,smr_cache=2000,trim=20ms" },
	{ "usb", ARCHIVE ",outer_rate=130MB/s,inner_rate=60MB/s,depth=1,bus_rate=400MB/s,"
			 "overhead=300us,max_transfer=1M,flush_base=100ms" },
};

#define KEY(name, member, kind, least, most)                                                       \
	.key = (name), .member_offset = offsetof(struct bioq_model_spec, member),                  \
	.member_bytes = sizeof((struct bioq_model_spec){}.member), .type = BIOQ_TYPE_##kind,       \
	.min = (least), .max = (most)

static constexpr uint64_t HOUR_NS = 3600 * NS_PER_S;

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
	{ KEY("fua", native_fua, BOOL, 0, 0) },
	{ KEY("cache_extents", cache_extents, COUNT, 1, 65536) },
	{ KEY("writeback_delay", writeback_delay_ns, DURATION, 0, HOUR_NS) },
	{ KEY("alternate", alternates, BOOL, 0, 0) },
	{ KEY("sort_by_seek", sorts_by_seek, BOOL, 0, 0) },
	{ KEY("actuators", actuators, COUNT, 1, ACTUATORS_MAX) },
	{ KEY("max_transfer", max_transfer_bytes, BYTES, 0, GIB) },
	{ KEY("smr_cache", smr_cache_extents, COUNT, 0, 10000000) },
	{ KEY("smr_clean", smr_clean_ns, DURATION, 0, 60 * NS_PER_S) },
	{ KEY("trim", trim_ns, DURATION, 0, HOUR_NS) },
	{ KEY("zero_rate", zero_bytes_per_s, RATE, MIB, 64 * GIB), .unset_word = "write" },
	{ KEY("jitter", jitter_ns, DURATION, 0, NS_PER_S) },
	{ KEY("stall", stall_ns, DURATION, 0, HOUR_NS) },
	{ KEY("stall_interval", stall_interval_ns, DURATION, 100 * NS_PER_MS, HOUR_NS) },
	{ KEY("seed", seed, COUNT, 0, UINT32_MAX) },
	{ KEY("flush_base", flush_base_ns, DURATION, 0, HOUR_NS) },
	{ KEY("flush_log", flush_log_ns, DURATION, 0, NS_PER_S) },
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
	char known[640] = "";

	if (!assignment)
		return bioq_fail(error, -EINVAL, "\"%s\" has no value; write KEY=VALUE", name);
	key = find_key(keys, name, known, sizeof(known));
	if (key)
		return bioq_setting_parse(key, spec, next_item(&assignment, ""), error);
	key = find_key(more, name, known, sizeof(known));
	if (key)
		return bioq_setting_parse(key, values, next_item(&assignment, ""), error);
	return bioq_fail(error, -EINVAL, "a drive model has no key \"%s\"; use one of %s", name,
			 known);
}

static int assign_all(struct bioq_model_spec *spec, char *list, const struct bioq_setting *more,
		      void *values, struct bioq_error *error)
{
	int code = 0;

	while (code == 0 && list)
		code = assign(spec, next_item(&list, ","), more, values, error);
	return code;
}

struct bioq_model_names bioq_model_profile_names(void)
{
	struct bioq_model_names names = {};

	for (size_t i = 0; i < ARRAY_SIZE(profiles); i++)
		list_name(names.text, sizeof(names.text), profiles[i].name);
	return names;
}

static int load_profile(struct bioq_model_spec *spec, const char *name, struct bioq_error *error)
{
	char text[BIOQ_TEXT_SIZE];

	for (size_t i = 0; i < ARRAY_SIZE(profiles); i++) {
		if (strcasecmp(name, profiles[i].name) == 0) {
			*spec = (struct bioq_model_spec){};
			snprintf(text, sizeof(text), "%s,%s", defaults, profiles[i].keys);
			return assign_all(spec, text, nullptr, nullptr, error);
		}
	}
	return bioq_fail(error, -EINVAL, "there is no drive model \"%s\"; use one of %s", name,
			 bioq_model_profile_names().text);
}

static int check(const struct bioq_model_spec *spec, struct bioq_error *error)
{
	if (!spec->sector_bytes || !powerof2(spec->sector_bytes))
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

	if (code == 0)
		code = assign_all(spec, rest, more, values, error);
	if (code != 0)
		return code;
	if (spec->age_limit_ns == 0)
		spec->age_limit_ns = BIOQ_NEVER;
	return check(spec, error);
}

int bioq_model_spec_parse(struct bioq_model_spec *spec, const char *text, struct bioq_error *error)
{
	return bioq_model_spec_parse_with(spec, text, nullptr, nullptr, error);
}
