/* file.h - holding a file or a block device, and the operations on one that block. */
#pragma once

#include "daemon/backend/backend.h"

/* Opens `path` for this process alone, and returns the descriptor or a negative errno.  Sets
 * *read_only if it cannot be written.
 *
 * The hold is also the fence: a dead daemon's writes pin its descriptor until they have landed,
 * so all I/O must go through this one. */
int file_hold(const char *path, bool *read_only, struct bioq_error *error);

/* Fills in `info` for a regular file that is used in sectors of this size. */
int file_describe(int fd, uint32_t sector_bytes, struct backend_info *info,
		  struct bioq_error *error);

/* Names the regular file at `path`, or at `fd` if the path is empty.  False if there is none. */
bool file_identify(int fd, const char *path, char *identity, size_t size);

/* Takes bytes that have been transferred off the front of `io`. */
void io_advance(struct backend_io *io, uint64_t bytes);

/* Does all of a read or write, using `io` up.  Returns 0 or a negative errno, as do those below. */
int file_transfer(int fd, struct backend_io *io);

/* Does any operation on a regular file, but leaves FUA to the caller. */
int file_perform(int fd, struct backend_io *io);

/* Does a zero, on a regular file or a block device. */
int file_zero(int fd, const struct backend_io *io);
