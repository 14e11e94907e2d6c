#include "daemon/backend/blockdev.h"

#include <bsd/string.h>
#include <inttypes.h>
#include <linux/fs.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "daemon/backend/kinds.h"
#include "daemon/event/log.h"

bool blockdev_is_rotational(dev_t number)
{
	const struct sysfs_block block = sysfs_block_open(number);
	bool rotational = sysfs_read_number(block.disk_dir, "queue/rotational", 0);

	sysfs_block_close(&block);
	return rotational;
}

static void read_queue_limits(struct blockdev *device, struct backend_info *info)
{
	int disk = device->sysfs.disk_dir;
	uint64_t depth = sysfs_read_number(disk, "device/queue_depth", DEFAULT_DEPTH);

	info->depth = CLAMP(depth, 1U, (unsigned)BIOQ_DRIVE_DEPTH_MAX);
	info->max_request_bytes =
		KIB * sysfs_read_number(disk, "queue/max_sectors_kb", DEFAULT_REQUEST_BYTES / KIB);
	info->read_ahead_bytes = KIB * sysfs_read_number(disk, "queue/read_ahead_kb", 0);
	info->trim_granularity_bytes =
		MAX(sysfs_read_number(disk, "queue/discard_granularity", 0), info->sector_bytes);
	info->rotational = sysfs_read_number(disk, "queue/rotational", 1);
	info->can_trim = sysfs_read_number(disk, "queue/discard_max_bytes", 0);

	/* A disk that cannot unmap zeroes no faster than it writes. */
	info->can_fast_zero =
		info->can_trim && sysfs_read_number(disk, "queue/write_zeroes_max_bytes", 0);
	device->has_fua = sysfs_read_number(disk, "queue/fua", 0);
}

int blockdev_describe(struct blockdev *device, int fd, struct backend_info *info,
		      struct bioq_error *error)
{
	struct stat status;
	int read_only;

	*device = (struct blockdev){ .sysfs = { .dir = -1, .disk_dir = -1 } };
	if (fstat(fd, &status) < 0 || ioctl(fd, BLKGETSIZE64, &info->size_bytes) < 0 ||
	    ioctl(fd, BLKSSZGET, &info->sector_bytes) < 0 ||
	    ioctl(fd, BLKPBSZGET, &info->physical_sector_bytes) < 0 ||
	    ioctl(fd, BLKROGET, &read_only) < 0)
		return bioq_fail(error, -EIO, "cannot read its geometry: %s", strerror(errno));
	device->sysfs = sysfs_block_open(status.st_rdev);

	/* The kernel cannot reach part of a sector either. */
	info->size_bytes = round_down(info->size_bytes, info->sector_bytes);
	if (info->size_bytes == 0)
		return bioq_fail(error, -ENOMEDIUM, "has a size of 0; attach or insert its medium");
	if (info->sector_bytes > SECTOR_BYTES_MAX)
		return bioq_fail(error, -EINVAL, "has sectors of %u bytes; bioqd takes %u to %u",
				 info->sector_bytes, SECTOR_BYTES_MIN, SECTOR_BYTES_MAX);
	if (strcmp(sysfs_read(device->sysfs.disk_dir, "queue/zoned").text, "host-managed") == 0)
		return bioq_fail(error, -EINVAL,
				 "is a zoned disk, whose writes may not be reordered; "
				 "put dm-zoned over it, and name that");
	info->fd = fd;
	info->read_only |= read_only;
	read_queue_limits(device, info);
	info->attachment = block_identify(&device->sysfs, status.st_rdev, info->identity);
	device->diskseq = info->attachment.diskseq;
	return 0;
}

/* The scheduler to restore is also saved as a symbolic link, for the successor of a daemon that
 * is killed.  A disk's sequence number is never reused, and /run is emptied at a reboot. */
static struct sysfs_text saved_scheduler_path(const struct blockdev *device)
{
	return sysfs_path(BIOQ_RUN_DIR "/scheduler-of-disk-%" PRIu64,
			  sysfs_read_number(device->sysfs.disk_dir, "diskseq", 0));
}

void blockdev_disable_scheduler(struct blockdev *device, const char *path)
{
	struct sysfs_text choices = sysfs_read(device->sysfs.disk_dir, "queue/scheduler");
	char *chosen = strchr(choices.text, '[');

	/* The rest of a partition's disk has other users, who need the kernel's scheduler. */
	if (!chosen || device->sysfs.is_partition)
		return;
	chosen++;
	chosen[strcspn(chosen, "]")] = '\0';
	const struct sysfs_text saved = saved_scheduler_path(device);

	if (strcmp(chosen, "none") == 0) {
		if (readlink(saved.text, device->scheduler, sizeof(device->scheduler) - 1) < 0)
			*device->scheduler = '\0';
		return;
	}

	int code = sysfs_write(device->sysfs.dir, "queue/scheduler", "none");

	if (code < 0) {
		log_line(LOG_WARNING,
			 "%s: the kernel's %s scheduler stays on (%s), and may add latency; "
			 "write none to the disk's queue/scheduler in /sys/block",
			 path, chosen, strerror(-code));
		return;
	}
	strlcpy(device->scheduler, chosen, sizeof(device->scheduler));
	mkdir(BIOQ_RUN_DIR, 0755);
	unlink(saved.text);
	if (symlink(chosen, saved.text) < 0)
		log_line(LOG_INFO, "%s: %s; after a crash, %s will keep the scheduler none",
			 saved.text, strerror(errno), path);
}

void blockdev_release(struct blockdev *device)
{
	if (*device->scheduler &&
	    sysfs_write(device->sysfs.dir, "queue/scheduler", device->scheduler) == 0)
		unlink(saved_scheduler_path(device).text);
	sysfs_block_close(&device->sysfs);
}

const char *blockdev_removal_reason(const struct blockdev *device, uint64_t size_bytes)
{
	if (device->sysfs.dir < 0)
		return nullptr;
	if (faccessat(device->sysfs.dir, "dev", F_OK, 0) < 0 && errno == ENOENT)
		return "the device was removed";
	if (strcmp(sysfs_read(device->sysfs.disk_dir, "device/state").text, "offline") == 0)
		return "the kernel has taken the device offline";
	if (sysfs_read_number(device->sysfs.disk_dir, "diskseq", device->diskseq) !=
	    device->diskseq)
		return "its medium was changed";
	if (sysfs_read_number(device->sysfs.dir, "size", UINT64_MAX) <
	    size_bytes / SYSFS_SECTOR_BYTES)
		return "the device has shrunk, or lost its medium";
	return nullptr;
}

int blockdev_trim(int fd, const struct backend_io *io)
{
	uint64_t range[2] = { io->offset, io->bytes };

	return ioctl(fd, BLKDISCARD, range) < 0 && errno != EOPNOTSUPP ? -errno : 0;
}
