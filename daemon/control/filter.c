#include "daemon/control/filter.h"

#include <bsd/string.h>
#include <fnmatch.h>
#include <stdckdint.h>

#include "lib/json_helpers.h"

static bool matches(const char *glob, const char *name)
{
	return !*glob || fnmatch(glob, name, 0) == 0;
}

bool filter_matches_export(const struct filter *filter, const struct export *export)
{
	return matches(filter->drive, export->drive->name) &&
	       matches(filter->export, export->spec.name);
}

bool filter_matches_drive(const struct filter *filter, const struct daemon *daemon,
			  const struct drive *drive)
{
	const struct export *export;

	if (!*filter->export)
		return matches(filter->drive, drive->name);
	TAILQ_FOREACH(export, &daemon->exports, link)
		if (export->drive == drive && filter_matches_export(filter, export))
			return true;
	return false;
}

static int check_names(const struct filter *filter, const struct daemon *daemon,
		       struct bioq_error *error)
{
	const struct drive *drive;

	if (!*filter->drive && !*filter->export)
		return 0;
	TAILQ_FOREACH(drive, &daemon->drives, link)
		if (filter_matches_drive(filter, daemon, drive))
			return 0;
	if (*filter->drive && *filter->export)
		return bioq_fail(error, -ENOENT,
				 "no drive \"%s\" has an export \"%s\"; see bioqctl status",
				 filter->drive, filter->export);
	return bioq_fail(error, -ENOENT, "no %s matches \"%s\"; see bioqctl status",
			 *filter->drive ? "drive" : "export",
			 *filter->drive ? filter->drive : filter->export);
}

static int read_ops(unsigned *ops, struct json_object *names, struct bioq_error *error)
{
	*ops = array_length(names) ? 0 : ~0U;
	ARRAY_FOREACH(name, names) {
		enum bioq_op op;

		if (!bioq_op_from_name(json_object_get_string(name), &op))
			return bioq_fail(
				error, -EINVAL,
				"\"%.64s\" is no operation; use read, write, flush, trim, zero or extents",
				json_object_get_string(name));
		*ops |= 1U << op;
	}
	return 0;
}

int filter_read(struct filter *filter, const struct daemon *daemon, struct json_object *request,
		struct bioq_error *error)
{
	uint64_t slower_than_us = get_count(request, "slower_than_us");

	if (strlcpy(filter->drive, get_text(request, "drive"), FILTER_GLOB_SIZE) >=
		    FILTER_GLOB_SIZE ||
	    strlcpy(filter->export, get_text(request, "export"), FILTER_GLOB_SIZE) >=
		    FILTER_GLOB_SIZE)
		return bioq_fail(error, -EINVAL, "a name or pattern may have at most %d bytes",
				 FILTER_GLOB_SIZE - 1);
	if (ckd_mul(&filter->records.at_least_ns, slower_than_us, NS_PER_US))
		filter->records.at_least_ns = UINT64_MAX;
	filter->records.scattered_only = get_flag(request, "scattered");

	int code = read_ops(&filter->records.ops, get_member(request, "ops"), error);

	return code ? code : check_names(filter, daemon, error);
}
