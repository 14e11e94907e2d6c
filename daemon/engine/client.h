/* client.h - how an NBD connection or a ublk device uses a drive.  On the drive's thread.
 *
 * Buffers come from the drive's pool, and count against the client that holds them.  A request
 * submitted without one gets it only as it goes to the drive, so a deep queue costs no memory.
 */
#pragma once

#include "daemon/engine/engine.h"
#include "daemon/engine/pool.h"

/* The most that one read or write may span, after rounding out to sectors. */
constexpr uint64_t IO_BYTES_MAX = MIB;

struct engine_export {
	struct export_spec spec;
	struct loop *loop;

	/* The engine's. */
	struct engine *engine;
	struct bioq_tenant *tenant; /* nullptr if there was no memory for it */
	TAILQ_HEAD(, client) clients;
	atomic_uint *client_count;
	struct loss_cursor loss_cursor;
	bool suspended; /* its requests fail, from the device's removal until it is resumed */
	uint64_t created_ns;
	struct completion *destroyed;
	struct message destroy_message;
	struct loop_task free_task;
	TAILQ_ENTRY(engine_export) link;
	struct export_stats stats;
};

/* A request that its client submits as several ios.  The engine merges their errors and times, and
 * records it once: when it has been closed and the last of them is done. */
struct io_group {
	struct bioq_record record; /* the client sets op, flags, offset and bytes */
	uint64_t waiting_since_ns; /* set by the client if it had to wait to submit; else 0 */

	/* The engine's, zero at first. */
	uint32_t inflight;
	bool closed;
	bool has_timing;
	enum bioq_cause reserve_wait_cause;
	uint64_t reserve_wait_ns; /* in io_reserve_buffer(), with none of its ios under way */
	struct write_mark write_mark;
};

struct io {
	struct bioq_req req; /* the client sets op, flags, offset (on the drive) and bytes */

	struct io_group *group; /* nullptr if this is a whole request */

	/* nullptr, or from io_reserve_buffer(): the byte at req.offset or, for extents, a struct
	 * backend_extents.  Once it is set, the client must call io_release().  After an error it
	 * holds stale bytes. */
	void *data;

	/* The engine's. */
	struct client *client;
	void *buffer;
	uint32_t buffer_bytes;
	enum pool_use buffer_use;
	bool parked;
	uint64_t fenced_ns;		/* when it met a fence, or 0 */
	struct loss_cursor loss_cursor; /* the client's, at submission */
	struct write_mark write_mark;	/* unless it is in a group */
	TAILQ_ENTRY(io) link;
	TAILQ_ENTRY(io) parked_link;
};

TAILQ_HEAD(io_list, io);

struct client_ops {
	/* Required.  The client has arrived on the drive's thread. */
	void (*start)(struct client *client);

	/* Optional.  A write submitted without a buffer has one now: copy the payload to io->data.
	 * Returns 0, or the error to fail it with. */
	int (*copy_in)(struct io *io);

	/* Optional.  A read has succeeded: copy io->data to the reader.  Returns as copy_in(). */
	int (*copy_out)(struct io *io);

	/* Required.  req.error and req.timing are set.  Never called inside io_submit(). */
	void (*done)(struct io *io);

	/* Optional.  A refused io_reserve_buffer() is worth trying again. */
	void (*buffer_available)(struct client *client);

	/* Optional.  Others have long been waiting for this client's buffers or fence.  If
	 * that is because its peer has stopped reading or sending, it should hang up. */
	void (*reclaim)(struct client *client);

	/* Required.  Take no new request, finish the rest, then call client_detach(). */
	void (*stop)(struct client *client);
};

/* Zero it before client_attach(). */
struct client {
	const struct client_ops *ops;
	struct engine_export *export;

	/* The engine's. */
	struct message attach_message;
	TAILQ_ENTRY(client) link;
	struct io_list submitted;
	struct io_list parked;
	struct io_list fenced; /* the first is at another client's fence, and the rest follow it */
	struct range fence;
	bool fence_done;
	TAILQ_ENTRY(client) fencing_link;
	uint64_t held_bytes[POOL_USE_COUNT];
	struct loss_cursor loss_cursor;
	uint64_t refused_ns; /* since when io_reserve_buffer() has said no, or 0 */
	enum bioq_cause refused_cause;
	bool wants_buffer;
	bool waiting;
	TAILQ_ENTRY(client) waiting_link;
};

/* On the main thread: hands the client over to the drive's thread. */
void client_attach(struct client *client, const struct client_ops *ops,
		   struct engine_export *export);

/* With every request done and every buffer released.  The client may then be freed. */
void client_detach(struct client *client);

/* For a peer that has died: cancels what has not reached the drive.  Those ios are done soon
 * after this call, with ECANCELED. */
void client_cancel(struct client *client);

/* For a peer that has left writes to be finished: until the fence is lifted, other clients' writes
 * to this range of the drive wait.  Lift it when the last has been submitted. */
void client_raise_fence(struct client *client, struct range range);
void client_lift_fence(struct client *client);

/* Gives a read or write whose range is set its buffer now, as a payload on a socket needs.  False
 * if the client has its share of the pool, or is at a fence; buffer_available() follows. */
[[nodiscard]] bool io_reserve_buffer(struct client *client, struct io *io);

/* Gives the buffer back, if there is one. */
void io_release(struct io *io);

/* Queues a request that the client has checked: within the export, allowed, and not empty unless
 * it is a flush.  It need not be aligned. */
void io_submit(struct client *client, struct io *io);

/* No more ios will be submitted in the group. */
void io_group_close(struct client *client, struct io_group *group);
