#include "daemon/layout.h"

#include <blkid.h>
#include <bsd/string.h>
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

enum {
	BLKID_SECTOR_BYTES = 512, /* whatever the drive's own */
	STACK_DEPTH_MAX = 16,
};

static int copy_partitions(struct layout *layout, blkid_partlist list)
{
	int count = list ? blkid_partlist_numof_partitions(list) : 0;

	if (count <= 0)
		return -ENOENT;
	layout->partitions = calloc((size_t)count, sizeof(*layout->partitions));
	if (!layout->partitions)
		return -ENOMEM;
	for (int i = 0; i < count; i++) {
		blkid_partition found = blkid_partlist_get_partition(list, i);

		layout->partitions[layout->partition_count++] = (struct partition){
			.number = (uint64_t)blkid_partition_get_partno(found),
			.range = { (uint64_t)blkid_partition_get_start(found) * BLKID_SECTOR_BYTES,
				   (uint64_t)blkid_partition_get_size(found) * BLKID_SECTOR_BYTES },
			.is_container = blkid_partition_is_extended(found),
		};
	}
	return 0;
}

static int read_partitions(struct layout *layout, int direct_fd)
{
	char path[32];

	/* libblkid's reads are not aligned for O_DIRECT, so it gets a descriptor of its own. */
	snprintf(path, sizeof(path), "/proc/self/fd/%d", direct_fd);

	blkid_probe probe = blkid_new_probe_from_filename(path);

	if (!probe)
		return errno ? -errno : -EIO;
	posix_fadvise(blkid_probe_get_fd(probe), 0, 0, POSIX_FADV_DONTNEED);
	errno = 0;

	blkid_partlist list = blkid_probe_get_partitions(probe);
	int code = !list && errno == EIO ? -EIO : copy_partitions(layout, list);

	blkid_free_probe(probe);
	return code;
}

static bool has_disk(const struct layout *layout, const char *name)
{
	for (unsigned i = 0; i < layout->disk_count; i++)
		if (strcmp(layout->disks[i], name) == 0)
			return true;
	return false;
}

static void add_disk(struct layout *layout, int folder)
{
	char link[32], path[PATH_MAX];

	snprintf(link, sizeof(link), "/proc/self/fd/%d", folder);
	if (realpath(link, path) && layout->disk_count < LAYOUT_DISKS_MAX &&
	    !has_disk(layout, basename(path)))
		strlcpy(layout->disks[layout->disk_count++], basename(path),
			sizeof(*layout->disks));
}

/* In sysfs a partition lies inside its disk's folder, and dm and md list their parts in slaves/. */
static void find_disks(struct layout *layout, int parent, const char *name, unsigned depth)
{
	int folder = depth < STACK_DEPTH_MAX ? openat(parent, name, O_PATH | O_CLOEXEC) : -1;

	if (folder < 0)
		return;

	int parts_fd = openat(folder, "slaves", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	DIR *parts = parts_fd < 0 ? nullptr : fdopendir(parts_fd);
	bool has_parts = false;

	for (const struct dirent *part; parts && (part = readdir(parts));) {
		if (part->d_name[0] != '.') {
			find_disks(layout, parts_fd, part->d_name, depth + 1);
			has_parts = true;
		}
	}
	if (faccessat(folder, "partition", F_OK, 0) == 0)
		find_disks(layout, folder, "..", depth + 1);
	else if (!has_parts)
		add_disk(layout, folder);
	if (parts)
		closedir(parts);
	close(folder);
}

void layout_read(struct layout *layout, int fd, bool read_table)
{
	struct stat status;
	char path[64];

	if (read_table)
		layout->table_code = fd < 0 ? -EOPNOTSUPP : read_partitions(layout, fd);
	if (fd < 0 || fstat(fd, &status) || !S_ISBLK(status.st_mode))
		return;
	snprintf(path, sizeof(path), "/sys/dev/block/%u:%u", major(status.st_rdev),
		 minor(status.st_rdev));
	find_disks(layout, AT_FDCWD, path, 0);
}

void layout_clear(struct layout *layout)
{
	free(layout->partitions);
	*layout = (struct layout){};
}

const char *layout_common_disk(const struct layout *layout, const struct layout *other)
{
	for (unsigned i = 0; i < layout->disk_count; i++)
		if (has_disk(other, layout->disks[i]))
			return layout->disks[i];
	return nullptr;
}
