#include "daemon/placement.h"

#include <bsd/string.h>
#include <errno.h>
#include <inttypes.h>

#include "lib/settings/units.h"

static int explain_no_table(const struct bay *bay, struct bioq_error *error)
{
	const char *path = bay->drive->settings.path;
	int code = bay->layout.table_code;

	if (code == -EOPNOTSUPP)
		return bioq_fail(
			error, code,
			"the partitions of a remote drive cannot be read; give offset and size instead");
	if (code == -ENOENT)
		return bioq_fail(
			error, code,
			"%s has no partitions; make them first, or remove partition to export it whole",
			path);
	return bioq_fail(error, code, "cannot read the partition table of %s: %s; check the drive",
			 path, strerror(-code));
}

static int find_partition(const struct bay *bay, uint64_t number, struct range *range,
			  struct bioq_error *error)
{
	const struct layout *layout = &bay->layout;
	char others[256] = "";

	if (layout->table_code)
		return explain_no_table(bay, error);
	for (unsigned i = 0; i < layout->partition_count; i++) {
		const struct partition *partition = &layout->partitions[i];

		if (partition->is_container || !partition->range.size_bytes)
			continue;
		if (partition->number == number) {
			*range = partition->range;
			return 0;
		}
		strlcat(others, *others ? ", " : "", sizeof(others));
		strlcat(others, bioq_exact_count(partition->number).text, sizeof(others));
	}
	return bioq_fail(error, -ENOENT, "%s has no data partition %" PRIu64 "; it has %s",
			 bay->drive->settings.path, number, *others ? others : "none");
}

static int check_bounds(const struct drive *drive, const struct range *range,
			struct bioq_error *error)
{
	const struct backend_info *info = &drive->info;

	if (range->offset_bytes >= info->size_bytes ||
	    range->size_bytes > info->size_bytes - range->offset_bytes)
		return bioq_fail(error, -ERANGE,
				 "reaches past the end of %s, which has %" PRIu64
				 " bytes; use a smaller offset or size",
				 drive->settings.path, info->size_bytes);
	if (range->offset_bytes % info->sector_bytes || range->size_bytes % info->sector_bytes)
		return bioq_fail(
			error, -EINVAL,
			"does not start and end on the sectors of %s; use multiples of %u bytes",
			drive->settings.path, info->sector_bytes);
	return 0;
}

int placement_locate(const struct bioq_config *config, const struct bioq_section *section,
		     const struct bay *bay, struct range *range, struct bioq_error *error)
{
	const struct bioq_export_settings *export = &section->values.export;
	const char *key = export->partition ? "partition" : export->size_bytes ? "size" : "offset";

	*range = (struct range){ export->offset_bytes, export->size_bytes };
	if ((export->partition && find_partition(bay, export->partition, range, error)) ||
	    check_bounds(bay->drive, range, error))
		return bioq_config_locate_error(config, section, key, error);
	if (!range->size_bytes)
		range->size_bytes = bay->drive->info.size_bytes - range->offset_bytes;
	return 0;
}

struct export *placement_incumbent(const struct daemon *daemon, const struct bioq_section *section)
{
	struct export *export = daemon_find_export(daemon, section->name);

	if (export &&
	    bioq_find_non_live_change(BIOQ_SCOPE_EXPORT, &export->settings, &section->values))
		return nullptr;
	return export;
}

/* An export keeps its place for as long as it lives, whatever becomes of the partition table. */
static bool find_neighbour(const struct bioq_config *config, const struct bioq_section *section,
			   const struct bay *bay, struct range *range)
{
	const struct export *export = placement_incumbent(bay->daemon, section);
	struct bioq_error unused;

	if (!export || export->drive != bay->drive)
		return placement_locate(config, section, bay, range, &unused) == 0;
	*range = (struct range){ export->offset_bytes, export->size_bytes };
	return true;
}

static bool ranges_meet(const struct range *one, const struct range *two)
{
	return one->offset_bytes < two->offset_bytes + two->size_bytes &&
	       two->offset_bytes < one->offset_bytes + one->size_bytes;
}

int placement_choose(const struct bioq_config *config, const struct bioq_section *section,
		     const struct bay *bay, struct range *range, struct bioq_error *error)
{
	if (placement_locate(config, section, bay, range, error))
		return -EINVAL;
	BIOQ_SECTION_FOREACH(other, config, BIOQ_SCOPE_EXPORT) {
		struct range taken;

		if (other != section && bioq_export_is_on(other, section->values.export.drive) &&
		    bioq_config_check_overlap(config, section, other, error) &&
		    find_neighbour(config, other, bay, &taken) && ranges_meet(range, &taken))
			return -EINVAL;
	}
	return 0;
}
