/* file.h - exclusive opens of a file or a block device, and the operations on one that block. */
#pragma once

#include "daemon/backend/backend.h"

/* Opens `path` for this process alone, and returns the descriptor or a negative errno.  Sets
 * *read_only if it cannot be written.
 *
 * The lock also fences a dead daemon: its writes in flight pin its descriptor, and so its lock,
 * until they complete.  All I/O must therefore go through this descriptor. */
[[nodiscard]] int file_open_exclusive(const char *path, bool *read_only, struct bioq_error *error);

/* Fills in `info` for a regular file that is used in sectors of this size. */
[[nodiscard]] int file_describe(int fd, uint32_t sector_bytes, struct backend_info *info,
				struct bioq_error *error);

/* Takes bytes that have been transferred off the front of `io`. */
void io_advance(struct backend_io *io, uint64_t bytes);

/* Does all of a read or write, using `io` up.  Returns 0 or a negative errno, as do those below. */
[[nodiscard]] int file_transfer(int fd, struct backend_io *io);
[[nodiscard]] int file_transfer_buffer(int fd, enum bioq_op op, uint64_t offset, struct iovec iov);

/* Does any operation on a regular file, but leaves FUA to the caller. */
[[nodiscard]] int file_perform(int fd, struct backend_io *io);

/* Does a zero, on a regular file or a block device. */
[[nodiscard]] int file_zero(int fd, const struct backend_io *io);
