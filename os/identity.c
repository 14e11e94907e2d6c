#include "os/identity.h"

#include <bsd/string.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

static constexpr size_t DISK_NAME_SIZE = 216;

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

static bool has_twin(const struct sysfs_block *block, const char *source, const char *name)
{
	uint64_t diskseq = sysfs_read_number(block->disk_dir, "diskseq", 0);
	GLOB(disks, "/sys/block/*");

	for (size_t i = 0; i < disks.gl_pathc; i++) {
		const char *disk = disks.gl_pathv[i];

		/* A hidden disk is one of the paths to an NVMe namespace. */
		if (sysfs_read_number(AT_FDCWD, sysfs_path("%s/diskseq", disk).text, diskseq) !=
			    diskseq &&
		    !sysfs_read_number(AT_FDCWD, sysfs_path("%s/hidden", disk).text, 0) &&
		    strcmp(sysfs_read(AT_FDCWD, sysfs_path("%s/%s", disk, source).text).text,
			   name) == 0)
			return true;
	}
	return false;
}

static enum wwid_trust judge_name(const struct sysfs_block *block, dev_t number, const char *source,
				  const char *name)
{
	/* On SAS, Fibre Channel and iSCSI, one WWID seen twice is two paths to one disk. */
	if (sysfs_is_attached_by(number, "/end_device-") ||
	    sysfs_is_attached_by(number, "/rport-") || sysfs_is_attached_by(number, "/session"))
		return WWID_UNIQUE;
	if (has_twin(block, source, name))
		return WWID_DUPLICATED;
	return sysfs_is_attached_by(number, "/usb") ? WWID_BRIDGED : WWID_UNIQUE;
}

static enum wwid_trust identify_disk(const struct sysfs_block *block, dev_t number, char *identity,
				     size_t size)
{
	static const char *const sources[] = { "wwid",		 "device/wwid", "dm/uuid",
					       "md/uuid",	 "serial",	"device/serial",
					       "device/vpd_pg80" };

	for (size_t i = 0; i < ARRAY_SIZE(sources); i++) {
		struct sysfs_text value = sysfs_read(block->disk_dir, sources[i]);

		if (*value.text) {
			strlcpy(identity, value.text, size);
			return judge_name(block, number, sources[i], value.text);
		}
	}

	struct sysfs_text image = sysfs_read(block->disk_dir, "loop/backing_file");
	char file[96];

	if (*image.text && file_identify(AT_FDCWD, image.text, file, sizeof(file))) {
		snprintf(identity, size, "%s from %" PRIu64, file,
			 sysfs_read_number(block->disk_dir, "loop/offset", 0));
		return WWID_UNIQUE;
	}

	/* A disk with no name is the same only for as long as it stays attached. */
	struct sysfs_text boot = sysfs_read(AT_FDCWD, "/proc/sys/kernel/random/boot_id");

	snprintf(identity, size, "disk %" PRIu64 " of boot %.36s",
		 sysfs_read_number(block->disk_dir, "diskseq", 0), boot.text);
	return WWID_UNIQUE;
}

struct attachment block_identify(const struct sysfs_block *block, dev_t number,
				 char identity[IDENTITY_SIZE])
{
	char disk[DISK_NAME_SIZE], part[40] = "", second_line[32] = "";
	const struct attachment attachment = { sysfs_read_number(block->disk_dir, "diskseq", 0),
					       identify_disk(block, number, disk, sizeof(disk)),
					       number };

	if (block->dir < 0)
		snprintf(part, sizeof(part), " at %u:%u", major(number), minor(number));
	else if (block->is_partition)
		snprintf(part, sizeof(part), " from sector %" PRIu64,
			 sysfs_read_number(block->dir, "start", 0));
	if (attachment.trust != WWID_UNIQUE)
		snprintf(second_line, sizeof(second_line), "\ndisk %" PRIu64, attachment.diskseq);
	snprintf(identity, IDENTITY_SIZE, "%s%s%s", disk, part, second_line);
	return attachment;
}

/* Takes `words` and the number after them off the text.  0 if it has no such words. */
static uint64_t cut_number(char *text, const char *words)
{
	char *at = strstr(text, words);

	if (!at)
		return 0;
	*at = '\0';
	return strtoull(at + strlen(words), nullptr, 10);
}

struct whole_disk identity_whole_disk(const char *identity)
{
	struct whole_disk whole;

	strlcpy(whole.identity, identity, sizeof(whole.identity));
	whole.start_bytes = SYSFS_SECTOR_BYTES * cut_number(whole.identity, " from sector ");
	if (strncmp(identity, "file ", strlen("file ")) == 0)
		whole.start_bytes += cut_number(whole.identity, " from ");
	return whole;
}
