/* engine.h - what joins a drive's clients, scheduler and backend.  Private to this folder. */
#pragma once

#include "daemon/drive/client.h"

enum {
	SECTOR_BYTES_MAX = 4096
};

/* A command of the scheduler's while the backend works on it. */
struct slot {
	struct backend_io io;
	struct engine *engine;
	struct bioq_cmd *cmd;
	unsigned step;	       /* of an unaligned command */
	uint64_t writes_begun; /* of a flush: writes_answered when it began */
	struct iovec iov[BIOQ_CMD_SEGMENTS_MAX];
};

enum device_state {
	DEVICE_CLOSED,
	DEVICE_OPENING,
	DEVICE_OPEN,
	DEVICE_DRAINING, /* waits for the commands outstanding, and is then closed */
	DEVICE_CLOSING,
};

struct engine {
	struct drive *drive;
	pthread_t thread;
	atomic_uint abandoned_calls; /* by drive_call(), and still in the mailbox */
	struct outcome *destroyed;
	struct message farewell;

	/* device.c */
	enum device_state state;
	struct backend_host host;
	struct backend *backend;
	struct opening *opening;
	bool retiring;
	bool owes_last_flush;
	struct message transition;
	struct worker_job close_job;

	/* Writes whose durability a flush still has to answer for, and how often some were lost. */
	uint64_t writes_answered;
	uint64_t writes_flushed;
	uint64_t losses;
	uint64_t losses_reported; /* to a client of any export */

	/* buffers.c */
	struct pool *pool;
	TAILQ_HEAD(, client) waiting;
	unsigned waiting_count;
	struct loop_task share_task;
	struct loop_timer squeeze_timer;

	/* engine.c */
	struct loop_task pump_task;
	struct loop_timer pump_timer;
	struct io_list refused; /* to be failed without the scheduler */
	unsigned outstanding;
	uint64_t moved_bytes;
	struct slot slots[BIOQ_DRIVE_DEPTH_MAX];

	/* unaligned.c: the first and last sector of each slot's command */
	char (*edges)[2][SECTOR_BYTES_MAX];
};

static inline struct engine *engine_of(const struct client *client)
{
	return client->export->drive->engine;
}

static inline struct io *io_of(struct bioq_req *req)
{
	return container_of(req, struct io, req);
}

/* engine.c.  Making and freeing happen on the main thread; the rest on the drive's. */
int engine_init(struct drive *drive);
void engine_free(struct drive *drive);
void engine_kick(struct engine *engine); /* the scheduler may have something new to send */
void engine_cancel(struct client *client, int error);
void engine_note_written(struct slot *slot); /* the drive has acknowledged it, or a step of it */
void engine_finish(struct slot *slot, int error);

/* buffers.c */
void buffers_init(struct engine *engine);
int buffers_prepare(struct io *io); /* as the scheduler's prepare hook */
void buffers_unpark(struct io *io);
void buffers_forget(struct client *client);

/* unaligned.c */
void unaligned_start(struct slot *slot);

/* device.c */
void device_init(struct engine *engine);
void device_advance(struct engine *engine); /* after the last outstanding command */
void device_retire(struct engine *engine);  /* flushes, closes, and ends the loop */
