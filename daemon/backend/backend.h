/* backend.h - where a drive's bytes are: a device or file, a remote NBD export, or an emulation. */
#pragma once

#include <sys/uio.h>

#include "daemon/backend/lost_writes.h"
#include "daemon/event/loop.h"
#include "daemon/event/worker.h"
#include "lib/sched/sched.h"
#include "os/identity.h"

constexpr unsigned SECTOR_BYTES_MIN = 512;
constexpr int SECTOR_BYTES_MAX = 4096;

struct range {
	uint64_t offset_bytes;
	uint64_t size_bytes;
};

static inline bool ranges_overlap(struct range one, struct range two)
{
	return one.offset_bytes < two.offset_bytes + two.size_bytes &&
	       two.offset_bytes < one.offset_bytes + one.size_bytes;
}

struct backend_info {
	uint64_t size_bytes;   /* a multiple of sector_bytes */
	uint32_t sector_bytes; /* 512 to 4096 */
	uint32_t physical_sector_bytes;
	uint32_t depth;
	uint64_t max_request_bytes;	 /* of one command; larger requests still work */
	uint64_t read_ahead_bytes;	 /* 0: unknown */
	uint64_t second_actuator_offset; /* 0: it has one set of heads */
	uint32_t trim_granularity_bytes;
	bool read_only;
	bool rotational;
	bool can_trim;
	bool can_fast_zero;
	bool has_extents;

	/* See os/identity.h. */
	char identity[IDENTITY_SIZE];
	struct attachment attachment;

	int fd; /* for reading the partition table on the worker; -1 if there is none */
};

struct backend_extent {
	uint64_t bytes;
	bool hole;
	bool zero;
};

/* The answer to BIOQ_OP_EXTENTS: at least one extent, from the start of the range and within it. */
struct backend_extents {
	uint64_t count;
	struct backend_extent extent[1023];
};

/* One operation, aligned to sectors and within the drive.  Every backend does read, write, flush,
 * zero and FUA; trim and extents come only if its info offers them. */
struct backend_io {
	enum bioq_op op;
	unsigned flags; /* enum bioq_req_flag */
	uint64_t offset;
	uint64_t bytes;
	struct iovec *iov; /* the backend may change it.  For extents, one struct backend_extents */
	unsigned iov_count;
	unsigned slot; /* below BIOQ_DRIVE_DEPTH_MAX, and unique among those outstanding */

	/* Called once, on the drive's thread, perhaps from inside submit().  0 means all of it. */
	void (*done)(struct backend_io *io, int error);
};

/* What the engine provides to a backend, on the drive's thread. */
struct backend_host {
	const char *name; /* the drive's, for the log */
	struct loop *loop;
	struct worker *worker;
	struct lost_writes *lost_writes;

	/* The device has gone for good.  Outstanding operations must still be finished. */
	void (*removed)(struct backend_host *host, const char *why);
};

struct backend {
	const struct backend_ops *ops;
	struct backend_info info;
	struct backend_host *host;
};

struct backend_ops {
	/* Optional.  On the drive's thread, before the first submit(). */
	void (*start)(struct backend *backend);

	/* Required.  On the drive's thread; never waits. */
	void (*submit)(struct backend *backend, struct backend_io *io);

	/* Optional.  On the drive's thread: calls removed() if the device is no longer there. */
	void (*check_present)(struct backend *backend);

	/* Optional.  On the drive's thread, with no operation outstanding: leaves the loop, and
	 * then posts `stopped` to the loop's mailbox. */
	void (*stop)(struct backend *backend, struct message *stopped);

	/* Required.  On the worker: lets go of the device, and frees the backend. */
	void (*close)(struct backend *backend);
};

bool backend_is_remote(const char *path);

/* Opens whichever kind `path` names, exclusively, waiting a little for the writes of an earlier
 * daemon to land.  On the worker.  A device that cannot be written opens as read-only. */
[[nodiscard]] int backend_open(struct backend **backend, const char *path, bool read_only,
			       struct backend_host *host, struct bioq_error *error);
