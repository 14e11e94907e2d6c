#include "daemon/manage/layout.h"

#include <blkid.h>
#include <bsd/string.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "os/disk.h"

static constexpr int BLKID_SECTOR_BYTES = 512; /* whatever the drive's own */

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
	/* libblkid's reads are not aligned for O_DIRECT, so it gets a descriptor of its own. */
	blkid_probe probe =
		blkid_new_probe_from_filename(sysfs_path("/proc/self/fd/%d", direct_fd).text);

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

static void add_disk(void *context, const char *name)
{
	struct layout *layout = context;

	if (layout->disk_count < LAYOUT_DISKS_MAX && !has_disk(layout, name))
		strlcpy(layout->disks[layout->disk_count++], name, sizeof(*layout->disks));
}

void layout_read(struct layout *layout)
{
	int fd = layout->fd;
	struct stat status;

	if (layout->with_table)
		layout->table_code = fd < 0 ? -EOPNOTSUPP : read_partitions(layout, fd);
	if (fd >= 0 && fstat(fd, &status) == 0 && S_ISBLK(status.st_mode))
		disk_visit_leaves(status.st_rdev, add_disk, layout);
}

const char *layout_common_disk(const struct layout *layout, const struct layout *other)
{
	for (unsigned i = 0; i < layout->disk_count; i++)
		if (has_disk(other, layout->disks[i]))
			return layout->disks[i];
	return nullptr;
}
