/* device.h - what the kernel knows of a block device that we hold, and its settings. */
#pragma once

#include <sys/types.h>

#include "daemon/backend/backend.h"

struct device {
	int folder; /* its own in sysfs, or -1 */
	bool is_partition;
	bool has_fua;
	char scheduler[32]; /* to put back, or empty */
};

/* Fills in `info`.  Call device_release() whether or not it fails. */
int device_describe(struct device *device, int fd, struct backend_info *info,
		    struct bioq_error *error);

/* Turns the kernel's scheduler off until device_release(), so that it does not sort again. */
void device_take_over(struct device *device, const char *path);
void device_release(struct device *device);

/* Why the device is gone, or nullptr if it is still there.  It does not touch the device itself. */
const char *device_absence(const struct device *device, uint64_t size_bytes);

/* Whether the kernel takes the disk with this number to be a spinning one. */
bool device_is_rotational(dev_t number);

/* Does a trim.  It blocks. */
int device_trim(int fd, const struct backend_io *io);
