#include "daemon/backend/blockdev.h"

#include <inttypes.h>
#include <linux/fs.h>
#include <string.h>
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
	info->second_actuator_offset = sysfs_second_actuator_offset(&device->sysfs);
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

/* The kernel must neither sort our commands again, nor merge those that we kept apart.  Even with
 * no scheduler, it merges any that are adjacent and submitted together. */
static const struct {
	const char *name, *value;
} held_settings[] = { { "scheduler", "none" }, { "nomerges", "2" } };

/* The value to restore is a symbolic link, so that it outlasts a daemon that is killed.  A disk's
 * sequence number is never reused, and /run is emptied at a reboot. */
static struct sysfs_text saved_path(const char *name, uint64_t diskseq)
{
	return sysfs_path(BIOQ_RUN_DIR "/%s-of-disk-%" PRIu64, name, diskseq);
}

static void hold_setting(int dir, const char *name, const char *value, uint64_t diskseq,
			 const char *path)
{
	const struct sysfs_text file = sysfs_path("queue/%s", name),
				saved = saved_path(name, diskseq);
	const struct sysfs_text found = sysfs_read_choice(dir, file.text);

	if (!*found.text || strcmp(found.text, value) == 0)
		return;
	mkdir(BIOQ_RUN_DIR, 0755);
	unlink(saved.text);

	int code =
		symlink(found.text, saved.text) < 0 ? -errno : sysfs_write(dir, file.text, value);

	if (code && path)
		log_line(
			LOG_WARNING,
			"%s: %s stays at %s, which may add latency (%s); let bioqd write to /sys and " BIOQ_RUN_DIR
			", or set it to %s yourself",
			path, file.text, found.text, strerror(-code), value);
}

/* The rest of a partition's disk has other users, and a partition has no queue of its own. */
static void hold_settings(int dir, uint64_t diskseq, const char *path)
{
	for (size_t i = 0; i < ARRAY_SIZE(held_settings); i++)
		hold_setting(dir, held_settings[i].name, held_settings[i].value, diskseq, path);
}

void blockdev_disable_scheduler(struct blockdev *device, const char *path)
{
	hold_settings(device->sysfs.dir, device->diskseq, path);
}

void blockdev_hold_queue(const struct attachment *attachment)
{
	const struct sysfs_block block = sysfs_block_open(attachment->number);

	if (sysfs_read_number(block.dir, "diskseq", 0) == attachment->diskseq)
		hold_settings(block.dir, attachment->diskseq, nullptr);
	sysfs_block_close(&block);
}

void blockdev_release(struct blockdev *device)
{
	for (size_t i = 0; i < ARRAY_SIZE(held_settings); i++) {
		const char *name = held_settings[i].name;
		const struct sysfs_text saved = saved_path(name, device->diskseq);
		char value[32] = "";

		if (readlink(saved.text, value, sizeof(value) - 1) > 0 &&
		    sysfs_write(device->sysfs.dir, sysfs_path("queue/%s", name).text, value) == 0)
			unlink(saved.text);
	}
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
