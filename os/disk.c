#include "os/disk.h"

#include <bsd/string.h>
#include <libgen.h>
#include <mntent.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

#define SYS_BLOCK "/sys/class/block"

static constexpr int VPD_HEADER_BYTES = 4;

struct use_walk {
	disk_use_visitor *visit;
	void *context;
	const char *held; /* the device whose holders are being visited */
};

static struct disk_text resolved_basename(const char *link)
{
	struct disk_text name = {};
	char path[PATH_MAX];

	if (realpath(link, path))
		strlcpy(name.text, basename(path), sizeof(name.text));
	return name;
}

static struct disk_text name_of_number(dev_t number)
{
	return resolved_basename(sysfs_block_path(number).text);
}

struct disk_text disk_name(const char *path)
{
	struct stat status;

	if (stat(path, &status) != 0 || !S_ISBLK(status.st_mode))
		return (struct disk_text){};
	return name_of_number(status.st_rdev);
}

struct sysfs_text disk_attribute(const char *name, const char *attribute)
{
	return sysfs_read(AT_FDCWD, sysfs_path(SYS_BLOCK "/%s/%s", name, attribute).text);
}

struct disk_text disk_whole(const char *name)
{
	bool is_partition = *disk_attribute(name, "partition").text;

	return resolved_basename(
		sysfs_path(SYS_BLOCK "/%s/%s", name, is_partition ? ".." : ".").text);
}

uint64_t disk_sequence(const char *path)
{
	const struct disk_text whole = disk_whole(disk_name(path).text);

	return strtoull(disk_attribute(whole.text, "diskseq").text, nullptr, 10);
}

bool disk_is_attached(uint64_t diskseq)
{
	GLOB(files, "/sys/block/*/diskseq");

	for (size_t i = 0; i < files.gl_pathc && diskseq; i++)
		if (sysfs_read_number(AT_FDCWD, files.gl_pathv[i], 0) == diskseq)
			return true;
	return false;
}

struct sysfs_text disk_serial(const char *name)
{
	struct sysfs_text serial = sysfs_read_from(
		AT_FDCWD, sysfs_path(SYS_BLOCK "/%s/device/vpd_pg80", name).text, VPD_HEADER_BYTES);

	if (!*serial.text)
		serial = disk_attribute(name, "device/serial"); /* NVMe */
	if (!*serial.text)
		serial = disk_attribute(name, "serial"); /* virtio */
	return serial;
}

/* Visits the block devices that match `pattern` in the device's folder.  False if there is none. */
static bool visit_matches(const char *name, const char *pattern, disk_visitor *visit, void *context)
{
	GLOB(matches, sysfs_path(SYS_BLOCK "/%s/%s", name, pattern).text);

	for (size_t i = 0; i < matches.gl_pathc; i++)
		visit(context, resolved_basename(matches.gl_pathv[i]).text);
	return matches.gl_pathc > 0;
}

void disk_visit_partitions(const char *name, disk_visitor *visit, void *context)
{
	visit_matches(name, sysfs_path("%s*", name).text, visit, context);
}

struct leaf_walk {
	disk_visitor *visit;
	void *context;
};

static void walk_down(void *context, const char *name)
{
	const struct leaf_walk *walk = context;
	const struct disk_text whole = disk_whole(name);

	if (*whole.text && !visit_matches(whole.text, "slaves/*", walk_down, context))
		walk->visit(walk->context, whole.text);
}

void disk_visit_leaves(dev_t number, disk_visitor *visit, void *context)
{
	const struct disk_text name = name_of_number(number);

	if (*name.text)
		walk_down(&(struct leaf_walk){ visit, context }, name.text);
}

/* A btrfs on several devices names only one of them as its source. */
static bool share_btrfs(const char *name, const char *other)
{
	GLOB(matches, sysfs_path("/sys/fs/btrfs/*/devices/%s", name).text);

	return matches.gl_pathc &&
	       access(sysfs_path("%s/%s", dirname(matches.gl_pathv[0]), other).text, F_OK) == 0;
}

static bool is_source_of(const char *name, const struct mntent *mount)
{
	struct stat root;

	/* Without an initramfs, the source of the root is a name that does not exist. */
	if (strcmp(mount->mnt_dir, "/") == 0 && stat("/", &root) == 0 &&
	    strcmp(name_of_number(root.st_dev).text, name) == 0)
		return true;
	if (strncmp(mount->mnt_fsname, "/dev/", strlen("/dev/")) != 0)
		return false;

	struct disk_text source = disk_name(mount->mnt_fsname);
	return *source.text && (strcmp(source.text, name) == 0 || share_btrfs(name, source.text));
}

/* /proc/swaps has the form of a mount table, as far as its first column. */
static void visit_table(const struct use_walk *walk, const char *name, const char *table,
			enum disk_use_kind kind)
{
	FILE *file = setmntent(table, "re");

	if (!file)
		return;
	for (const struct mntent *entry; (entry = getmntent(file));) {
		if (is_source_of(name, entry))
			walk->visit(walk->context,
				    &(struct disk_use){ kind, name, entry->mnt_dir });
	}
	endmntent(file);
}

static void walk_uses(void *context, const char *name);

static void visit_holder(void *context, const char *holder)
{
	const struct use_walk *walk = context;

	walk->visit(walk->context, &(struct disk_use){ DISK_HELD, walk->held, holder });
	walk_uses(context, holder);
}

static void walk_uses(void *context, const char *name)
{
	struct use_walk walk = *(const struct use_walk *)context;

	walk.held = name;
	visit_table(&walk, name, "/proc/self/mounts", DISK_MOUNTED);
	visit_table(&walk, name, "/proc/swaps", DISK_SWAP);
	visit_matches(name, "holders/*", visit_holder, &walk);
	disk_visit_partitions(name, walk_uses, &walk);
}

void disk_visit_uses(const char *name, disk_use_visitor *visit, void *context)
{
	walk_uses(&(struct use_walk){ visit, context, name }, name);
}

static void note_any_use(void *found, const struct disk_use *use)
{
	*(bool *)found = true;
}

bool disk_in_use(const char *name)
{
	bool found = false;

	disk_visit_uses(name, note_any_use, &found);
	return found;
}

static void note_system_use(void *found, const struct disk_use *use)
{
	static const char *const system_mounts[] = { "/", "/usr", "/boot", "/boot/efi", "/efi" };

	*(bool *)found |= use->kind == DISK_SWAP;
	for (size_t i = 0; i < ARRAY_SIZE(system_mounts); i++)
		*(bool *)found |= strcmp(use->by, system_mounts[i]) == 0;
}

bool disk_holds_system(const char *name)
{
	bool found = false;

	disk_visit_uses(name, note_system_use, &found);
	return found;
}
