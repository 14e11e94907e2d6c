#include "daemon/manage/placement.h"

#include <bsd/string.h>
#include <inttypes.h>
#include <stdckdint.h>

#include "lib/settings/units.h"

static int explain_no_table(const struct managed_drive *mdrive, struct bioq_error *error)
{
	const char *path = mdrive->drive.settings.path;
	int code = mdrive->layout.table_code;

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

static int find_partition(const struct managed_drive *mdrive, uint64_t number, struct range *range,
			  struct bioq_error *error)
{
	const struct layout *layout = &mdrive->layout;
	char others[256] = "";

	if (layout->table_code)
		return explain_no_table(mdrive, error);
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
			 mdrive->drive.settings.path, number, *others ? others : "none");
}

static int check_bounds(const struct drive *drive, const struct range *range,
			struct bioq_error *error)
{
	const struct backend_info *info = &drive->info;
	uint64_t end;

	if (range->offset_bytes >= info->size_bytes ||
	    ckd_add(&end, range->offset_bytes, range->size_bytes) || end > info->size_bytes)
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
		     const struct managed_drive *mdrive, struct range *range,
		     struct bioq_error *error)
{
	const struct bioq_export_settings *export = &section->values.export;
	const char *key = export->partition ? "partition" : export->size_bytes ? "size" : "offset";

	*range = (struct range){ export->offset_bytes, export->size_bytes };
	if ((export->partition && find_partition(mdrive, export->partition, range, error)) ||
	    check_bounds(&mdrive->drive, range, error))
		return bioq_config_locate_error(config, section, key, error);
	if (!range->size_bytes)
		range->size_bytes = mdrive->drive.info.size_bytes - range->offset_bytes;
	return 0;
}

struct export *placement_current_export(const struct daemon *daemon,
					const struct bioq_section *section)
{
	struct export *export = daemon_find_export(daemon, section->name);

	if (export &&
	    bioq_find_non_live_change(BIOQ_SCOPE_EXPORT, &export->settings, &section->values))
		return nullptr;
	return export;
}

/* A running export keeps its range, even if the partition table has changed. */
static bool find_other_range(const struct bioq_config *config, const struct bioq_section *section,
			     const struct managed_drive *mdrive, struct range *range)
{
	const struct export *export = placement_current_export(mdrive->daemon, section);
	struct bioq_error unused;

	if (!export || export->drive != &mdrive->drive)
		return placement_locate(config, section, mdrive, range, &unused) == 0;
	*range = (struct range){ export->spec.offset_bytes, export->spec.size_bytes };
	return true;
}

int placement_choose(const struct bioq_config *config, const struct bioq_section *section,
		     const struct managed_drive *mdrive, struct range *range,
		     struct bioq_error *error)
{
	if (placement_locate(config, section, mdrive, range, error))
		return -EINVAL;
	BIOQ_SECTION_FOREACH(other, config, BIOQ_SCOPE_EXPORT) {
		struct range taken;

		if (other != section && bioq_export_is_on(other, section->values.export.drive) &&
		    bioq_config_check_overlap(config, section, other, error) &&
		    find_other_range(config, other, mdrive, &taken) &&
		    ranges_overlap(*range, taken))
			return -EINVAL;
	}
	return 0;
}
