#include "ctl/setup/disk.h"

#include <bsd/string.h>
#include <ctype.h>
#include <fcntl.h>
#include <glob.h>
#include <libgen.h>
#include <mntent.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#define SYS_BLOCK "/sys/class/block"

enum {
	VPD_HEADER_BYTES = 4
};

struct use_walk {
	void (*visit)(void *context, const struct disk_use *use);
	void *context;
};

static struct disk_text resolved_basename(const char *link)
{
	struct disk_text name = { "" };
	char path[PATH_MAX];

	if (realpath(link, path))
		strlcpy(name.text, basename(path), sizeof(name.text));
	return name;
}

static struct disk_text name_of_number(dev_t number)
{
	char link[64];

	snprintf(link, sizeof(link), "/sys/dev/block/%u:%u", major(number), minor(number));
	return resolved_basename(link);
}

struct disk_text disk_name(const char *path)
{
	struct stat status;

	if (stat(path, &status) != 0 || !S_ISBLK(status.st_mode))
		return (struct disk_text){ "" };
	return name_of_number(status.st_rdev);
}

static struct disk_text read_attribute(const char *name, const char *attribute, off_t skip_bytes)
{
	struct disk_text raw = { "" }, value;
	char path[PATH_MAX];

	snprintf(path, sizeof(path), SYS_BLOCK "/%s/%s", name, attribute);
	int fd = open(path, O_RDONLY | O_CLOEXEC);
	if (fd < 0)
		return raw;
	ssize_t length = pread(fd, raw.text, sizeof(raw.text) - 1, skip_bytes);
	close(fd);

	while (length > 0 && !isgraph((unsigned char)raw.text[length - 1]))
		raw.text[--length] = '\0';
	strlcpy(value.text, raw.text + strspn(raw.text, " "), sizeof(value.text));
	return value;
}

struct disk_text disk_attribute(const char *name, const char *attribute)
{
	return read_attribute(name, attribute, 0);
}

struct disk_text disk_whole(const char *name)
{
	char link[PATH_MAX];

	snprintf(link, sizeof(link), SYS_BLOCK "/%s/%s", name,
		 *disk_attribute(name, "partition").text ? ".." : ".");
	return resolved_basename(link);
}

struct disk_text disk_serial(const char *name)
{
	struct disk_text serial = read_attribute(name, "device/vpd_pg80", VPD_HEADER_BYTES);

	if (!*serial.text)
		serial = disk_attribute(name, "device/serial"); /* NVMe */
	if (!*serial.text)
		serial = disk_attribute(name, "serial"); /* virtio */
	return serial;
}

/* Visits the block devices that `prefix`, `name` and `suffix` together match. */
static void visit_matches(const char *prefix, const char *name, const char *suffix,
			  void (*visit)(void *context, const char *device), void *context)
{
	char pattern[PATH_MAX];
	glob_t matches;

	snprintf(pattern, sizeof(pattern), "%s/%s/%s", prefix, name, suffix);
	if (glob(pattern, 0, nullptr, &matches) != 0)
		return;
	for (size_t i = 0; i < matches.gl_pathc; i++)
		visit(context, resolved_basename(matches.gl_pathv[i]).text);
	globfree(&matches);
}

void disk_visit_partitions(const char *name, void (*visit)(void *context, const char *partition),
			   void *context)
{
	char children[NAME_MAX + 2];

	snprintf(children, sizeof(children), "%s*", name);
	visit_matches(SYS_BLOCK, name, children, visit, context);
}

/* A btrfs on several devices names only one of them as its source. */
static bool share_btrfs(const char *name, const char *other)
{
	char pattern[PATH_MAX], path[PATH_MAX];
	glob_t matches;

	snprintf(pattern, sizeof(pattern), "/sys/fs/btrfs/*/devices/%s", name);
	if (glob(pattern, 0, nullptr, &matches) != 0)
		return false;
	snprintf(path, sizeof(path), "%s/%s", dirname(matches.gl_pathv[0]), other);
	globfree(&matches);
	return access(path, F_OK) == 0;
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

struct held_device {
	struct use_walk *walk;
	const char *name;
};

static void walk_uses(void *context, const char *name);

static void visit_holder(void *context, const char *holder)
{
	const struct held_device *held = context;

	held->walk->visit(held->walk->context, &(struct disk_use){ DISK_HELD, held->name, holder });
	walk_uses(held->walk, holder);
}

static void walk_uses(void *context, const char *name)
{
	struct held_device held = { context, name };

	visit_table(context, name, "/proc/self/mounts", DISK_MOUNTED);
	visit_table(context, name, "/proc/swaps", DISK_SWAP);
	visit_matches(SYS_BLOCK, name, "holders/*", visit_holder, &held);
	disk_visit_partitions(name, walk_uses, context);
}

void disk_visit_uses(const char *name, void (*visit)(void *context, const struct disk_use *use),
		     void *context)
{
	walk_uses(&(struct use_walk){ visit, context }, name);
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
