#include "daemon/backend/file.h"

#include <fcntl.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "daemon/backend/kinds.h"
#include "daemon/event/log.h"

/* Long enough for a full queue to drain from a hard disk. */
static constexpr uint64_t FENCE_WAIT_NS = 3 * NS_PER_S;
static constexpr int FENCE_RETRY_US = 10000;

/* QEMU marks an image in use with byte-range locks, which flock() does not see. */
static bool has_range_lock(int fd)
{
	struct flock lock = { .l_type = F_WRLCK };

	return fcntl(fd, F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
}

static int try_open_exclusive(const char *path, bool is_device, bool read_only)
{
	int fd = open(path, (read_only ? O_RDONLY : O_RDWR) | (is_device ? O_EXCL : 0) | O_CLOEXEC);

	if (fd < 0)
		return -errno;
	if (is_device)
		return fd;

	int code = flock(fd, (read_only ? LOCK_SH : LOCK_EX) | LOCK_NB) < 0 ? -errno : 0;

	if (code == 0 && (read_only || !has_range_lock(fd)))
		return fd;
	close(fd);
	return code == 0 || code == -EWOULDBLOCK ? -EBUSY : code;
}

static int open_with_retry(const char *path, bool is_device, bool read_only)
{
	uint64_t deadline_ns = monotonic_ns() + FENCE_WAIT_NS;
	int fd;

	while ((fd = try_open_exclusive(path, is_device, read_only)) == -EBUSY &&
	       monotonic_ns() < deadline_ns)
		usleep(FENCE_RETRY_US);
	return fd;
}

static int explain(int code, bool is_device, struct bioq_error *error)
{
	const char *text;

	if (code == -ENOENT)
		text = "no such file or device; check the path (lsblk lists the disks)";
	else if (code == -EACCES || code == -EPERM)
		text = "permission denied; run bioqd as root, or as a user who may open it";
	else if (code == -EBUSY && is_device)
		text = "in use: it or a partition is mounted, or held by md, LVM, ZFS, swap or "
		       "another bioqd; unmount or release it first (lsblk shows the holder)";
	else if (code == -EBUSY)
		text = "in use: another bioqd, drive or virtual machine has it locked; stop that "
		       "first (lslocks shows the holder)";
	else
		text = strerror(-code);
	return bioq_fail(error, code, "%s", text);
}

int file_open_exclusive(const char *path, bool *read_only, struct bioq_error *error)
{
	struct stat status;

	if (stat(path, &status) < 0)
		return explain(-errno, false, error);
	if (S_ISDIR(status.st_mode))
		return bioq_fail(error, -EISDIR,
				 "is a directory; name a block device or a disk image");
	if (S_ISSOCK(status.st_mode))
		return bioq_fail(error, -ENOTBLK,
				 "is a socket; for an NBD server, write nbd+unix:///?socket=%s",
				 path);

	bool is_device = S_ISBLK(status.st_mode);

	if (!is_device && !S_ISREG(status.st_mode))
		return bioq_fail(error, -ENOTBLK,
				 "is not a disk; name a block device or a disk image");

	int fd = open_with_retry(path, is_device, *read_only);

	if (!*read_only && (fd == -EROFS || fd == -EACCES || fd == -EPERM)) {
		const char *why = strerror(-fd);

		*read_only = true;
		fd = open_with_retry(path, is_device, true);
		if (fd >= 0)
			log_line(LOG_WARNING,
				 "%s cannot be written (%s), so it is served read-only", path, why);
	}
	return fd < 0 ? explain(fd, is_device, error) : fd;
}

int file_describe(int fd, uint32_t sector_bytes, struct backend_info *info,
		  struct bioq_error *error)
{
	struct stat status;

	if (fstat(fd, &status) < 0 ||
	    !file_identify(fd, "", info->identity, sizeof(info->identity)))
		return bioq_fail(error, -EINVAL, "is not a regular file");
	if (status.st_size == 0)
		return bioq_fail(error, -EINVAL,
				 "is empty; give it a size, as with truncate -s 10G");
	if (status.st_size % sector_bytes != 0)
		return bioq_fail(error, -EINVAL,
				 "its %jd bytes are not a whole number of %u-byte sectors; "
				 "pad it with truncate -s %%%u",
				 (intmax_t)status.st_size, sector_bytes, sector_bytes);

	info->fd = fd;
	info->size_bytes = status.st_size;
	info->sector_bytes = sector_bytes;
	info->physical_sector_bytes = sector_bytes;
	info->depth = DEFAULT_DEPTH;
	info->max_request_bytes = DEFAULT_REQUEST_BYTES;
	info->trim_granularity_bytes = SECTOR_BYTES_MAX;
	info->can_trim = true;
	info->can_fast_zero = true;
	info->has_extents = true;
	return 0;
}

void io_advance(struct backend_io *io, uint64_t bytes)
{
	io->offset += bytes;
	io->bytes -= bytes;
	for (; bytes >= io->iov->iov_len; io->iov++, io->iov_count--)
		bytes -= io->iov->iov_len;
	io->iov->iov_base = (char *)io->iov->iov_base + bytes;
	io->iov->iov_len -= bytes;
}

static ssize_t transfer_some(int fd, const struct backend_io *io)
{
	off_t offset = (off_t)io->offset;

	if (io->iov_count > 1)
		return (io->op == BIOQ_OP_READ ? preadv : pwritev)(fd, io->iov, (int)io->iov_count,
								   offset);
	if (io->op == BIOQ_OP_READ)
		return pread(fd, io->iov->iov_base, io->bytes, offset);
	return pwrite(fd, io->iov->iov_base, io->bytes, offset);
}

int file_transfer(int fd, struct backend_io *io)
{
	for (;;) {
		ssize_t moved = transfer_some(fd, io);

		if (moved <= 0)
			return moved < 0 ? -errno : -EIO;
		if ((uint64_t)moved == io->bytes)
			return 0;
		io_advance(io, moved);
	}
}

int file_transfer_buffer(int fd, enum bioq_op op, uint64_t offset, struct iovec iov)
{
	struct backend_io io = {
		.op = op, .offset = offset, .bytes = iov.iov_len, .iov = &iov, .iov_count = 1
	};

	return file_transfer(fd, &io);
}

static int allocate(int fd, int mode, const struct backend_io *io)
{
	if (fallocate(fd, mode | FALLOC_FL_KEEP_SIZE, (off_t)io->offset, (off_t)io->bytes) < 0)
		return -errno;
	return 0;
}

static int write_zeroes(int fd, uint64_t offset, uint64_t end)
{
	int code = 0;

	for (; code == 0 && offset < end; offset += sizeof(backend_zeroes))
		code = file_transfer_buffer(
			fd, BIOQ_OP_WRITE, offset,
			(struct iovec){ backend_zeroes,
					MIN(end - offset, sizeof(backend_zeroes)) });
	return code;
}

/* On a device, punching a hole is zeroing by the hardware, and ZERO_RANGE may write it all. */
int file_zero(int fd, const struct backend_io *io)
{
	int code = -EOPNOTSUPP;

	if (!(io->flags & BIOQ_REQ_NO_HOLE))
		code = allocate(fd, FALLOC_FL_PUNCH_HOLE, io);
	if (code != -EOPNOTSUPP)
		return code;

	struct stat status;
	bool must_be_fast = io->flags & BIOQ_REQ_FAST_ZERO;

	if (!must_be_fast || (fstat(fd, &status) == 0 && S_ISREG(status.st_mode)))
		code = allocate(fd, FALLOC_FL_ZERO_RANGE, io);
	if (code != -EOPNOTSUPP || must_be_fast)
		return code;
	return write_zeroes(fd, io->offset, io->offset + io->bytes);
}

/* Where the next data or hole begins, but no further than `end`. */
static off_t seek_within(int fd, off_t offset, int whence, off_t end)
{
	off_t found = lseek(fd, offset, whence);

	if (found < 0)
		return errno == ENXIO ? end : -errno;
	return MIN(found, end);
}

static int map_extents(int fd, const struct backend_io *io)
{
	struct backend_extents *map = io->iov->iov_base;
	off_t offset = (off_t)io->offset, end = offset + (off_t)io->bytes;
	uint64_t count_max = io->flags & BIOQ_REQ_ONE_EXTENT ? 1 : ARRAY_SIZE(map->extent);
	struct stat status;

	/* A range lost to truncation must not be reported as a hole. */
	if (fstat(fd, &status) < 0 || status.st_size < end)
		return -EIO;
	map->count = 0;
	for (bool hole = true; offset < end && map->count < count_max; hole = !hole) {
		off_t next = seek_within(fd, offset, hole ? SEEK_DATA : SEEK_HOLE, end);

		if (next < 0)
			return (int)next;
		if (next > offset)
			map->extent[map->count++] =
				(struct backend_extent){ next - offset, hole, hole };
		offset = next;
	}
	return 0;
}

int file_perform(int fd, struct backend_io *io)
{
	int code;

	switch (io->op) {
	case BIOQ_OP_FLUSH:
		return fdatasync(fd) < 0 ? -errno : 0;
	case BIOQ_OP_TRIM:
		code = allocate(fd, FALLOC_FL_PUNCH_HOLE, io);
		return code == -EOPNOTSUPP ? 0 : code; /* a trim is only advice */
	case BIOQ_OP_ZERO:
		return file_zero(fd, io);
	case BIOQ_OP_EXTENTS:
		return map_extents(fd, io);
	default:
		return file_transfer(fd, io);
	}
}
