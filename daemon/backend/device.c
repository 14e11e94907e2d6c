#include "daemon/backend/device.h"

#include <bsd/string.h>
#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <linux/fs.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "daemon/backend/file.h"
#include "daemon/backend/kinds.h"
#include "daemon/log.h"

#define SYSFS_SECTOR_BYTES 512

/* One attribute, with all that is not printable taken for spaces and those trimmed. */
struct attribute {
	char text[PATH_MAX];
};

static struct attribute read_attribute(int folder, const char *name)
{
	struct attribute value = { "" };
	int fd = openat(folder, name, O_RDONLY | O_CLOEXEC);

	if (fd < 0)
		return value;

	ssize_t length = read(fd, value.text, sizeof(value.text) - 1);
	size_t kept = 0;

	close(fd);
	for (ssize_t i = 0; i < length; i++)
		if (kept > 0 || isgraph((unsigned char)value.text[i]))
			value.text[kept++] =
				iscntrl((unsigned char)value.text[i]) ? ' ' : value.text[i];
	while (kept > 0 && value.text[kept - 1] == ' ')
		kept--;
	value.text[kept] = '\0';
	return value;
}

/* An attribute of the whole disk, even if the device is one of its partitions. */
static struct attribute disk_text(const struct device *device, const char *name)
{
	char path[64];

	snprintf(path, sizeof(path), "%s/%s", device->is_partition ? ".." : ".", name);
	return read_attribute(device->folder, path);
}

static uint64_t disk_number(const struct device *device, const char *name, uint64_t otherwise)
{
	struct attribute value = disk_text(device, name);

	return *value.text ? strtoull(value.text, nullptr, 10) : otherwise;
}

static bool disk_says(const struct device *device, const char *name, const char *text)
{
	struct attribute value = disk_text(device, name);

	return strcmp(value.text, text) == 0;
}

static void find_in_sysfs(struct device *device, dev_t number)
{
	char path[64];

	snprintf(path, sizeof(path), "/sys/dev/block/%u:%u", major(number), minor(number));
	*device = (struct device){ .folder = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC) };
	device->is_partition = faccessat(device->folder, "partition", F_OK, 0) == 0;
}

bool device_is_rotational(dev_t number)
{
	struct device device;

	find_in_sysfs(&device, number);

	bool rotational = disk_number(&device, "queue/rotational", 0);

	device_release(&device);
	return rotational;
}

static void identify_disk(const struct device *device, char *identity, size_t size)
{
	static const char *const sources[] = { "wwid",		 "device/wwid", "dm/uuid",
					       "md/uuid",	 "serial",	"device/serial",
					       "device/vpd_pg80" };

	for (size_t i = 0; i < ARRAY_SIZE(sources); i++) {
		struct attribute value = disk_text(device, sources[i]);

		if (*value.text) {
			strlcpy(identity, value.text, size);
			return;
		}
	}

	struct attribute image = disk_text(device, "loop/backing_file");
	char file[96];

	if (*image.text && file_identify(AT_FDCWD, image.text, file, sizeof(file))) {
		snprintf(identity, size, "%s from %" PRIu64, file,
			 disk_number(device, "loop/offset", 0));
		return;
	}

	/* A disk with no name is the same only for as long as it stays attached. */
	struct attribute boot = read_attribute(AT_FDCWD, "/proc/sys/kernel/random/boot_id");

	snprintf(identity, size, "disk %" PRIu64 " of boot %.36s",
		 disk_number(device, "diskseq", 0), boot.text);
}

static void identify(const struct device *device, dev_t number, char *identity)
{
	char disk[BACKEND_IDENTITY_SIZE - 40];
	struct attribute start = read_attribute(device->folder, "start");

	identify_disk(device, disk, sizeof(disk));
	if (device->folder < 0)
		snprintf(identity, BACKEND_IDENTITY_SIZE, "%s at %u:%u", disk, major(number),
			 minor(number));
	else if (device->is_partition)
		snprintf(identity, BACKEND_IDENTITY_SIZE, "%s from sector %.20s", disk, start.text);
	else
		strlcpy(identity, disk, BACKEND_IDENTITY_SIZE);
}

static void read_queue_limits(struct device *device, struct backend_info *info)
{
	uint64_t depth = disk_number(device, "device/queue_depth", DEFAULT_DEPTH);

	info->depth = MIN(MAX(depth, 1), BIOQ_DRIVE_DEPTH_MAX);
	info->max_request_bytes =
		KIB * disk_number(device, "queue/max_sectors_kb", DEFAULT_REQUEST_BYTES / KIB);
	info->read_ahead_bytes = KIB * disk_number(device, "queue/read_ahead_kb", 0);
	info->trim_granularity_bytes =
		MAX(disk_number(device, "queue/discard_granularity", 0), info->sector_bytes);
	info->rotational = disk_number(device, "queue/rotational", 1);
	info->can_trim = disk_number(device, "queue/discard_max_bytes", 0);

	/* A disk that cannot unmap zeroes no faster than it writes. */
	info->can_fast_zero =
		info->can_trim && disk_number(device, "queue/write_zeroes_max_bytes", 0);
	device->has_fua = disk_number(device, "queue/fua", 0);
}

int device_describe(struct device *device, int fd, struct backend_info *info,
		    struct bioq_error *error)
{
	struct stat status;
	int read_only;

	*device = (struct device){ .folder = -1 };
	if (fstat(fd, &status) < 0 || ioctl(fd, BLKGETSIZE64, &info->size_bytes) < 0 ||
	    ioctl(fd, BLKSSZGET, &info->sector_bytes) < 0 ||
	    ioctl(fd, BLKPBSZGET, &info->physical_sector_bytes) < 0 ||
	    ioctl(fd, BLKROGET, &read_only) < 0)
		return bioq_fail(error, -EIO, "cannot read its geometry: %s", strerror(errno));
	find_in_sysfs(device, status.st_rdev);

	/* The kernel cannot reach part of a sector either. */
	info->size_bytes = round_down(info->size_bytes, info->sector_bytes);
	if (info->size_bytes == 0)
		return bioq_fail(error, -ENOMEDIUM, "has a size of 0; attach or insert its medium");
	if (info->sector_bytes > SECTOR_BYTES_MAX)
		return bioq_fail(error, -EINVAL, "has sectors of %u bytes; bioqd takes %u to %u",
				 info->sector_bytes, SECTOR_BYTES_MIN, SECTOR_BYTES_MAX);
	if (disk_says(device, "queue/zoned", "host-managed"))
		return bioq_fail(error, -EINVAL,
				 "is a zoned disk, whose writes may not be reordered; "
				 "put dm-zoned over it, and name that");
	info->fd = fd;
	info->read_only |= read_only;
	read_queue_limits(device, info);
	identify(device, status.st_rdev, info->identity);
	return 0;
}

static int set_scheduler(const struct device *device, const char *name)
{
	int fd = openat(device->folder, "queue/scheduler", O_WRONLY | O_CLOEXEC);

	if (fd < 0)
		return -errno;

	int code = write(fd, name, strlen(name)) < 0 ? -errno : 0;

	close(fd);
	return code;
}

/* The scheduler to put back is also noted as a symbolic link, for the successor of a daemon that
 * is killed.  A disk's sequence number is never given to another, and /run ends with the boot. */
#define NOTE_FOLDER "/run/bioqd"

static void note_path(const struct device *device, char *path, size_t size)
{
	snprintf(path, size, NOTE_FOLDER "/scheduler-of-disk-%" PRIu64,
		 disk_number(device, "diskseq", 0));
}

void device_take_over(struct device *device, const char *path)
{
	struct attribute choices = disk_text(device, "queue/scheduler");
	char *chosen = strchr(choices.text, '['), note[64];

	/* The rest of a partition's disk has other users, who need the kernel's scheduler. */
	if (!chosen || device->is_partition)
		return;
	chosen++;
	chosen[strcspn(chosen, "]")] = '\0';
	note_path(device, note, sizeof(note));
	if (strcmp(chosen, "none") == 0) {
		if (readlink(note, device->scheduler, sizeof(device->scheduler) - 1) < 0)
			*device->scheduler = '\0';
		return;
	}

	int code = set_scheduler(device, "none");

	if (code < 0) {
		log_line(LOG_WARNING,
			 "%s: the kernel's %s scheduler stays on (%s), and may add latency; "
			 "write none to the disk's queue/scheduler in /sys/block",
			 path, chosen, strerror(-code));
		return;
	}
	strlcpy(device->scheduler, chosen, sizeof(device->scheduler));
	mkdir(NOTE_FOLDER, 0755);
	unlink(note);
	if (symlink(chosen, note) < 0)
		log_line(LOG_INFO, "%s: %s; after a crash, %s will keep the scheduler none", note,
			 strerror(errno), path);
}

void device_release(struct device *device)
{
	if (*device->scheduler && set_scheduler(device, device->scheduler) == 0) {
		char note[64];

		note_path(device, note, sizeof(note));
		unlink(note);
	}
	if (device->folder >= 0)
		close(device->folder);
}

const char *device_absence(const struct device *device, uint64_t size_bytes)
{
	if (device->folder < 0)
		return nullptr;
	if (faccessat(device->folder, "dev", F_OK, 0) < 0 && errno == ENOENT)
		return "the device was removed";
	if (disk_says(device, "device/state", "offline"))
		return "the kernel has taken the device offline";

	struct attribute sectors = read_attribute(device->folder, "size");

	if (*sectors.text && strtoull(sectors.text, nullptr, 10) * SYSFS_SECTOR_BYTES < size_bytes)
		return "the device has shrunk, or lost its medium";
	return nullptr;
}

int device_trim(int fd, const struct backend_io *io)
{
	uint64_t range[2] = { io->offset, io->bytes };

	return ioctl(fd, BLKDISCARD, range) < 0 && errno != EOPNOTSUPP ? -errno : 0;
}
