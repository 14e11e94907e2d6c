/* identity.h - names a disk or an image file by text that survives reopening and reboots.
 *
 * A paused ublk device holds a hash of this text, so a change here can keep a later daemon from
 * resuming the devices of an earlier one.
 */
#pragma once

#include "os/sysfs.h"

constexpr size_t IDENTITY_SIZE = 256;

/* Names the regular file at `path`, or at `fd` if the path is empty.  False if there is none. */
[[nodiscard]] bool file_identify(int fd, const char *path, char *identity, size_t size);

void block_identify(const struct sysfs_block *block, dev_t number, char identity[IDENTITY_SIZE]);
