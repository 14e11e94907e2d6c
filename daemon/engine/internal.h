/* internal.h - what joins a drive's clients, scheduler and backend.  Private to this folder. */
#pragma once

#include "daemon/engine/client.h"

/* A command from the scheduler, while the backend works on it. */
struct slot {
	struct backend_io io;
	struct engine *engine;
	struct bioq_cmd *cmd;
	unsigned step;		 /* of an unaligned command */
	uint64_t covered_writes; /* of a flush */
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
	/* Constant. */
	char name[BIOQ_NAME_SIZE];
	struct engine_owner owner;
	pthread_t thread;
	struct worker worker;

	struct loop loop;
	struct bioq_sched *sched;
	TAILQ_HEAD(, engine_export) exports;
	struct drive_stats stats;
	struct lost_writes lost_writes;
	struct message destroy_message;
	struct completion *destroyed;

	/* device.c */
	enum device_state state;
	struct backend_host host;
	struct backend *backend;
	struct open_request *open_request;
	struct message stopped_message;
	struct job open_job, close_job;
	bool shutting_down;
	bool needs_final_flush;

	/* buffers.c */
	struct pool *pool;
	uint64_t reserve_bytes;
	uint64_t first_bytes; /* what each client may take of the reserve, for each use */
	TAILQ_HEAD(, client) waiting;
	unsigned waiting_count;
	struct loop_task wake_task;
	struct loop_timer reclaim_timer;

	/* fence.c */
	TAILQ_HEAD(, client) fencing;

	/* dispatch.c */
	struct loop_task pump_task;
	struct loop_timer pump_timer;
	struct io_list refused; /* to be failed without the scheduler */
	unsigned inflight;
	uint64_t moved_bytes;
	struct slot slots[BIOQ_DRIVE_DEPTH_MAX];

	/* unaligned.c: the first and last sector of each slot's command */
	char (*edges)[2][SECTOR_BYTES_MAX];
};

static inline struct engine *engine_of(const struct client *client)
{
	return client->export->engine;
}

static inline struct io *io_of(struct bioq_req *req)
{
	return container_of(req, struct io, req);
}

/* dispatch.c */
[[nodiscard]] int dispatch_init(struct engine *engine, const struct bioq_drive_settings *settings);
void engine_kick(struct engine *engine);	  /* the scheduler may have something new to send */
void engine_submit_fenced(struct client *client); /* those that may go now */
void engine_cancel(struct client *client, int error);
void engine_note_written(struct slot *slot); /* the drive has acknowledged it, or a step of it */
void engine_finish(struct slot *slot, int error);

/* buffers.c */
void buffers_init(struct engine *engine, uint64_t limit_bytes);
[[nodiscard]] int buffers_prepare(struct io *io); /* as the scheduler's prepare hook */
void buffers_unpark(struct io *io);
void buffers_start_waiting(struct client *client);
void buffers_stop_waiting(struct client *client);

/* Adds the requests that have yet to reach the scheduler: one export's, or all if that is nullptr.
 */
void buffers_report(const struct engine *engine, const struct engine_export *export,
		    struct bioq_load *load);

/* fence.c */
void fence_lift_if_done(struct client *client);
bool fence_stops(const struct client *client, const struct bioq_req *req);

/* export.c */
void export_fill_sample(struct export_sample *sample, unsigned parts, uint64_t now_ns);

/* unaligned.c */
void unaligned_start(struct slot *slot);

/* device.c */
void device_init(struct engine *engine);
void device_advance(struct engine *engine); /* after the last command in flight */
void device_check_present(struct engine *engine);
void device_shut_down(struct engine *engine); /* flushes, closes, and ends the loop */
