#include "os/identity.h"

#include <bsd/string.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

/* Device numbers can change at a reboot and inode numbers are reused, but a birth time stays. */
bool file_identify(int fd, const char *path, char *identity, size_t size)
{
	struct statx status;

	if (statx(fd, path, AT_EMPTY_PATH, STATX_TYPE | STATX_INO | STATX_BTIME, &status) < 0 ||
	    !S_ISREG(status.stx_mode))
		return false;
	if ((status.stx_mask & STATX_BTIME) && status.stx_btime.tv_sec != 0)
		snprintf(identity, size, "file %llu born %lld.%09u", status.stx_ino,
			 status.stx_btime.tv_sec, status.stx_btime.tv_nsec);
	else
		snprintf(identity, size, "file %llu on %u:%u", status.stx_ino, status.stx_dev_major,
			 status.stx_dev_minor);
	return true;
}

static void identify_disk(const struct sysfs_block *block, char *identity, size_t size)
{
	static const char *const sources[] = { "wwid",		 "device/wwid", "dm/uuid",
					       "md/uuid",	 "serial",	"device/serial",
					       "device/vpd_pg80" };

	for (size_t i = 0; i < ARRAY_SIZE(sources); i++) {
		struct sysfs_text value = sysfs_read(block->disk_dir, sources[i]);

		if (*value.text) {
			strlcpy(identity, value.text, size);
			return;
		}
	}

	struct sysfs_text image = sysfs_read(block->disk_dir, "loop/backing_file");
	char file[96];

	if (*image.text && file_identify(AT_FDCWD, image.text, file, sizeof(file))) {
		snprintf(identity, size, "%s from %" PRIu64, file,
			 sysfs_read_number(block->disk_dir, "loop/offset", 0));
		return;
	}

	/* A disk with no name is the same only for as long as it stays attached. */
	struct sysfs_text boot = sysfs_read(AT_FDCWD, "/proc/sys/kernel/random/boot_id");

	snprintf(identity, size, "disk %" PRIu64 " of boot %.36s",
		 sysfs_read_number(block->disk_dir, "diskseq", 0), boot.text);
}

void block_identify(const struct sysfs_block *block, dev_t number, char identity[IDENTITY_SIZE])
{
	char disk[IDENTITY_SIZE - 40];
	struct sysfs_text start = sysfs_read(block->dir, "start");

	identify_disk(block, disk, sizeof(disk));
	if (block->dir < 0)
		snprintf(identity, IDENTITY_SIZE, "%s at %u:%u", disk, major(number),
			 minor(number));
	else if (block->is_partition)
		snprintf(identity, IDENTITY_SIZE, "%s from sector %.20s", disk, start.text);
	else
		strlcpy(identity, disk, IDENTITY_SIZE);
}
