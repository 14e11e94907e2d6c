/* client.h - how an NBD connection or a ublk device uses a drive.  On the drive's thread.
 *
 * Buffers come from the drive's pool, and count against the client that holds them.  A request
 * submitted without one gets it only as it goes to the drive, so a deep queue costs no memory.
 */
#pragma once

#include "daemon/drive/drive.h"
#include "daemon/drive/pool.h"

/* The most that one read or write may span, after rounding out to sectors. */
#define IO_BYTES_MAX MIB

#define NO_PART_YET UINT64_MAX

struct io {
	struct bioq_req req; /* the client sets op, flags, offset (on the drive) and bytes */

	/* nullptr, or from io_reserve().  The byte at req.offset; for extents, a struct
	 * backend_extents. Once set, the client must io_release() it.  After an error it holds
	 * stale bytes. */
	void *data;

	/* Valid once it is done: how often the drive had lost its cache when that took the first of
	 * this write.  The parts of one write must agree in it, or an earlier one may be gone. */
	uint64_t losses_at_first_part;

	/* The engine's. */
	struct client *client;
	void *buffer;
	uint32_t buffer_bytes;
	enum pool_use buffer_use;
	bool parked;
	uint64_t losses_seen;
	TAILQ_ENTRY(io) link;
	TAILQ_ENTRY(io) parked_link;
};

TAILQ_HEAD(io_list, io);

struct client_ops {
	/* Required.  The client has arrived on the drive's thread. */
	void (*start)(struct client *client);

	/* Optional.  A write submitted without a buffer has one now: copy the payload to io->data.
	 * Returns 0, or the error to fail it with. */
	int (*fill)(struct io *io);

	/* Required.  Finished, with req.error and req.timing set.  Never called inside io_submit().
	 */
	void (*done)(struct io *io);

	/* Optional.  A refused io_reserve() is worth trying again. */
	void (*room)(struct client *client);

	/* Optional.  Others have long been waiting for buffers, and this client holds some.  If
	 * that is because its peer has stopped reading or sending, it should hang up. */
	void (*squeezed)(struct client *client);

	/* Required.  Take no new request, finish the rest, then call client_detach(). */
	void (*stop)(struct client *client);
};

/* Zero it before client_attach(). */
struct client {
	const struct client_ops *ops;
	struct export *export;

	/* The engine's. */
	struct message arrival;
	TAILQ_ENTRY(client) link;
	struct io_list submitted;
	struct io_list parked;
	uint64_t held_bytes[POOL_USE_COUNT];
	uint64_t losses_seen;
	bool wants_room;
	bool waiting;
	TAILQ_ENTRY(client) waiting_link;
};

/* On the main thread: hands the client over to the drive's thread. */
void client_attach(struct client *client, const struct client_ops *ops, struct export *export);

/* With every request done and every buffer released.  The client may then be freed. */
void client_detach(struct client *client);

/* For a peer that has died: what has not reached the drive never will.  It is done soon after this
 * call, with ECANCELED. */
void client_cancel(struct client *client);

/* Gives a read or write whose range is set its buffer now, as a payload on a socket needs.  False
 * if the client has its share of the pool; room() follows. */
bool io_reserve(struct client *client, struct io *io);

/* Moves the buffer of `from` to `to`, whose range is set and spans no more.  Cannot be refused. */
void io_pass_buffer(struct io *from, struct io *to);

/* Gives the buffer back, if there is one. */
void io_release(struct io *io);

/* Queues a request that the client has checked: within the export, allowed, and not empty unless
 * it is a flush.  It need not be aligned. */
void io_submit(struct client *client, struct io *io);
