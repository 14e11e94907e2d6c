/* blockdev.h - the limits and the queue settings of an open block device. */
#pragma once

#include <sys/types.h>

#include "daemon/backend/backend.h"

struct blockdev {
	struct sysfs_block sysfs;
	uint64_t diskseq;
	bool has_fua;
};

/* Fills in `info`.  Call blockdev_release() whether or not it fails. */
[[nodiscard]] int blockdev_describe(struct blockdev *device, int fd, struct backend_info *info,
				    struct bioq_error *error);

/* Turns the kernel's scheduler and its merging off, until blockdev_release(). */
void blockdev_disable_scheduler(struct blockdev *device, const char *path);
void blockdev_release(struct blockdev *device);

/* Turns them off again, if udev or anyone else has turned them on.  It blocks. */
void blockdev_hold_queue(const struct attachment *attachment);

/* Why the device is gone, or nullptr if it is still there.  It does not touch the device itself. */
const char *blockdev_removal_reason(const struct blockdev *device, uint64_t size_bytes);

/* Whether the kernel takes the disk with this number to be a spinning one. */
bool blockdev_is_rotational(dev_t number);

/* Does a trim.  It blocks. */
[[nodiscard]] int blockdev_trim(int fd, const struct backend_io *io);
