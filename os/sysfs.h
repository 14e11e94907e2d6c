/* sysfs.h - reads and writes attributes in /sys, and the one-line files of /proc.
 *
 * `path` is absolute, or relative to the open folder `dir`, which may be AT_FDCWD.
 */
#pragma once

#include <fcntl.h>
#include <glob.h>
#include <limits.h>
#include <sys/types.h>

#include "lib/base.h"

/* The unit of sizes and offsets, whatever the disk's own. */
constexpr uint64_t SYSFS_SECTOR_BYTES = 512;

/* Returned by value, so that a call can be an argument of another. */
struct sysfs_text {
	char text[PATH_MAX];
};

struct sysfs_text sysfs_path(const char *format, ...) PRINTF_LIKE(1, 2);

/* The folder of the block device with this number. */
struct sysfs_text sysfs_block_path(dev_t number);

/* Whether the way to that device in /sys/devices has this part, such as "/usb". */
bool sysfs_is_attached_by(dev_t number, const char *part);

/* The attribute, trimmed, with spaces for control characters; empty if it cannot be read.  Disk
 * identities are made of this text, so its form must not change. */
struct sysfs_text sysfs_read(int dir, const char *path);

/* The same for a binary attribute that begins with a header. */
struct sysfs_text sysfs_read_from(int dir, const char *path, off_t offset);

/* The same, but of a list like "none [bfq] kyber", only the word in brackets. */
struct sysfs_text sysfs_read_choice(int dir, const char *path);

uint64_t sysfs_read_number(int dir, const char *path, uint64_t fallback);

/* Returns 0 or a negative errno. */
[[nodiscard]] int sysfs_write(int dir, const char *path, const char *value);

/* The paths that match a pattern, in order; none if it fails. */
glob_t sysfs_glob(const char *pattern);

/* Declares `paths`, which is freed at the end of its scope. */
#define GLOB(paths, pattern) [[gnu::cleanup(globfree)]] glob_t paths = sysfs_glob(pattern)

/* An open block device's folders.  Both are -1 if it has none. */
struct sysfs_block {
	int dir;
	int disk_dir; /* of the whole disk, even if the device is a partition */
	bool is_partition;
};

struct sysfs_block sysfs_block_open(dev_t number);
void sysfs_block_close(const struct sysfs_block *block);

/* Where the disk's second actuator begins, from the start of the device; 0 unless the device lies
 * on exactly two. */
uint64_t sysfs_second_actuator_offset(const struct sysfs_block *block);
