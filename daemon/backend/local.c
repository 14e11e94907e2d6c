/* local.c - a block device or a file, through io_uring.
 *
 * Reads, writes and flushes go on the drive's ring; trims, zeroes and extents block, and go to the
 * worker.  A file in memory is served on the spot, since io_uring would hand every request to a
 * thread of its own.
 */
#include <fcntl.h>
#include <linux/magic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "daemon/backend/blockdev.h"
#include "daemon/backend/file.h"
#include "daemon/backend/kinds.h"
#include "daemon/event/log.h"

/* How stale a file's size may be when it is written to. */
static constexpr uint64_t SIZE_CHECK_INTERVAL_NS = NS_PER_MS;

struct local_slot {
	struct local *local;
	struct backend_io *io;
	struct loop_op op;
	struct job job;
	int job_result;
	TAILQ_ENTRY(local_slot) link;
};

struct local {
	struct backend backend;
	int fd;
	bool in_memory;
	bool is_device;
	struct blockdev device;
	bool removed;
	uint64_t intact_bytes; /* the shortest that a file has been seen to be */
	uint64_t size_checked_ns;

	TAILQ_HEAD(, local_slot) syncing, awaiting_sync;
	struct loop_op sync_op;
	int sync_error; /* sticky */

	struct local_slot slots[BIOQ_DRIVE_DEPTH_MAX];
};

static struct local *local_of(struct backend *backend)
{
	return container_of(backend, struct local, backend);
}

static void check_present(struct backend *backend)
{
	struct local *local = local_of(backend);

	if (!local->is_device || local->removed)
		return;

	const char *why = blockdev_removal_reason(&local->device, local->backend.info.size_bytes);

	if (why) {
		local->removed = true;
		local->backend.host->removed(local->backend.host, why);
	}
}

static void finish(struct local_slot *slot, int error)
{
	if (error < 0)
		check_present(&slot->local->backend);
	slot->io->done(slot->io, error);
}

static void start_sync(struct local *local)
{
	if (!TAILQ_EMPTY(&local->syncing) || TAILQ_EMPTY(&local->awaiting_sync))
		return;
	TAILQ_CONCAT(&local->syncing, &local->awaiting_sync, link);
	io_uring_prep_fsync(loop_sqe(local->backend.host->loop, &local->sync_op), local->fd,
			    IORING_FSYNC_DATASYNC);
}

static void synced(struct loop_op *op, int result, unsigned cqe_flags)
{
	struct local *local = container_of(op, struct local, sync_op);
	struct local_slot *slot = TAILQ_FIRST(&local->syncing), *next;

	if (result < 0) {
		local->sync_error = result;
		lost_writes_end_flush(local->backend.host->lost_writes, 0, result);
	}
	TAILQ_INIT(&local->syncing);
	for (; slot; slot = next) {
		next = TAILQ_NEXT(slot, link);
		finish(slot, local->sync_error);
	}
	start_sync(local);
}

/* The kernel reports a writeback error to only one fsync.  So they run one at a time, each on
 * behalf of all the requests that are waiting. */
static void start_flush(struct local_slot *slot)
{
	TAILQ_INSERT_TAIL(&slot->local->awaiting_sync, slot, link);
	start_sync(slot->local);
}

static bool uses_native_fua(const struct local_slot *slot)
{
	return (slot->io->flags & BIOQ_REQ_FUA) && slot->io->op == BIOQ_OP_WRITE &&
	       slot->local->device.has_fua;
}

static void performed(struct local_slot *slot, int error)
{
	if (error == 0 && (slot->io->flags & BIOQ_REQ_FUA) && bioq_op_modifies(slot->io->op) &&
	    !uses_native_fua(slot))
		start_flush(slot);
	else
		finish(slot, error);
}

static void start_transfer(struct local_slot *slot);

static void transferred(struct loop_op *op, int result, unsigned cqe_flags)
{
	struct local_slot *slot = container_of(op, struct local_slot, op);

	if (result == -EAGAIN || result == -EINTR) {
		start_transfer(slot);
	} else if (result <= 0) {
		performed(slot, result < 0 ? result : -EIO);
	} else if ((uint64_t)result < slot->io->bytes) {
		io_advance(slot->io, result);
		start_transfer(slot);
	} else {
		performed(slot, 0);
	}
}

static void start_transfer(struct local_slot *slot)
{
	struct io_uring_sqe *sqe = loop_sqe(slot->local->backend.host->loop, &slot->op);
	struct backend_io *io = slot->io;
	bool reads = io->op == BIOQ_OP_READ;

	slot->op.done = transferred;
	if (io->iov_count == 1)
		io_uring_prep_rw(reads ? IORING_OP_READ : IORING_OP_WRITE, sqe, slot->local->fd,
				 io->iov->iov_base, io->bytes, io->offset);
	else
		io_uring_prep_rw(reads ? IORING_OP_READV : IORING_OP_WRITEV, sqe, slot->local->fd,
				 io->iov, io->iov_count, io->offset);
	if (uses_native_fua(slot))
		sqe->rw_flags = RWF_DSYNC;
}

static void do_job(struct job *job)
{
	struct local_slot *slot = container_of(job, struct local_slot, job);
	struct local *local = slot->local;

	if (local->is_device && slot->io->op == BIOQ_OP_TRIM)
		slot->job_result = blockdev_trim(local->fd, slot->io);
	else
		slot->job_result = file_perform(local->fd, slot->io);
}

static void job_done(struct job *job)
{
	struct local_slot *slot = container_of(job, struct local_slot, job);

	performed(slot, slot->job_result);
}

static void check_file_size(struct local *local)
{
	struct statx status;

	if (statx(local->fd, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_SIZE, &status) < 0 ||
	    status.stx_size >= local->intact_bytes)
		return;
	local->intact_bytes = status.stx_size;
	log_line(LOG_ERR, "drive \"%s\": its file was cut to %llu bytes; requests beyond that fail",
		 local->backend.host->name, status.stx_size);
}

/* A write past the end of a truncated file would succeed, and turn what was lost into zeroes. */
static bool is_truncated(struct local *local, const struct backend_io *io)
{
	uint64_t now_ns = local->backend.host->loop->now_ns;

	if (!local->is_device && now_ns - local->size_checked_ns >= SIZE_CHECK_INTERVAL_NS) {
		local->size_checked_ns = now_ns;
		check_file_size(local);
	}
	return io->offset + io->bytes > local->intact_bytes && io->op != BIOQ_OP_FLUSH;
}

static void submit(struct backend *backend, struct backend_io *io)
{
	struct local *local = local_of(backend);

	if (is_truncated(local, io)) {
		io->done(io, -EIO);
		return;
	}
	if (local->in_memory) {
		io->done(io, file_perform(local->fd, io));
		return;
	}

	struct local_slot *slot = &local->slots[io->slot];

	slot->local = local;
	slot->io = io;
	if (bioq_op_moves_data(io->op)) {
		start_transfer(slot);
	} else if (io->op == BIOQ_OP_FLUSH) {
		start_flush(slot);
	} else {
		slot->job = (struct job){ .work = do_job, .done = job_done };
		job_post(&backend->host->worker->mailbox, &slot->job,
			 &backend->host->loop->mailbox);
	}
}

static void close_local(struct backend *backend)
{
	struct local *local = local_of(backend);

	if (local->is_device)
		blockdev_release(&local->device);

	close(local->fd);
	free(local);
}

static const struct backend_ops local_ops = { .submit = submit,
					      .check_present = check_present,
					      .close = close_local };

static int set_up_device(struct local *local, const char *path, struct bioq_error *error)
{
	local->is_device = true;

	int code = blockdev_describe(&local->device, local->fd, &local->backend.info, error);

	if (code < 0)
		return code;
	if (fcntl(local->fd, F_SETFL, O_DIRECT) < 0)
		return bioq_fail(error, -EIO, "refuses direct I/O: %s", strerror(errno));
	blockdev_disable_scheduler(&local->device, path);

	return 0;
}

/* Turns direct I/O on if the file system has it, and returns the sector size to use. */
static uint32_t enable_direct_io(int fd, const struct statx *status)
{
	alignas(SECTOR_BYTES_MAX) char sector[SECTOR_BYTES_MIN];
	bool reported = status->stx_mask & STATX_DIOALIGN;
	uint32_t alignment = status->stx_dio_offset_align;

	if ((reported && (alignment == 0 || alignment > SECTOR_BYTES_MAX)) ||
	    fcntl(fd, F_SETFL, O_DIRECT) < 0)
		return SECTOR_BYTES_MIN;
	if (reported)
		return MAX(alignment, SECTOR_BYTES_MIN);
	return pread(fd, sector, sizeof(sector), 0) < 0 ? SECTOR_BYTES_MAX : SECTOR_BYTES_MIN;
}

static int set_up(struct local *local, const char *path, struct bioq_error *error)
{
	struct backend_info *info = &local->backend.info;
	struct statfs file_system;
	struct statx status;

	if (statx(local->fd, "", AT_EMPTY_PATH, STATX_TYPE | STATX_DIOALIGN, &status) < 0 ||
	    fstatfs(local->fd, &file_system) < 0)
		return bioq_fail(error, -EIO, "cannot examine it: %s", strerror(errno));
	if (S_ISBLK(status.stx_mode))
		return set_up_device(local, path, error);
	if (file_system.f_type == TMPFS_MAGIC) {
		local->in_memory = true;
		fcntl(local->fd, F_SETFL, O_NOATIME); /* 3% of a read; only its owner may */
		return file_describe(local->fd, SECTOR_BYTES_MIN, info, error);
	}
	info->rotational =
		blockdev_is_rotational(makedev(status.stx_dev_major, status.stx_dev_minor));
	return file_describe(local->fd, enable_direct_io(local->fd, &status), info, error);
}

int local_open(struct backend **backend, const char *path, bool read_only, struct bioq_error *error)
{
	int fd = file_open_exclusive(path, &read_only, error);

	if (fd < 0)
		return fd;

	struct local *local = calloc(1, sizeof(*local));

	if (!local) {
		close(fd);
		return bioq_fail(error, -ENOMEM, "out of memory");
	}
	local->backend = (struct backend){ .ops = &local_ops, .info.read_only = read_only };
	local->fd = fd;
	local->sync_op.done = synced;
	TAILQ_INIT(&local->syncing);
	TAILQ_INIT(&local->awaiting_sync);

	int code = set_up(local, path, error);

	if (code < 0) {
		close_local(&local->backend);
		return code;
	}
	local->intact_bytes = local->backend.info.size_bytes;
	*backend = &local->backend;
	return 0;
}
