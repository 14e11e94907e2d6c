/* engine.h - a drive's thread, as the main thread controls it.
 *
 * An engine owns one drive's io_uring, backend, scheduler, buffers, clients and statistics, and
 * has a worker thread for what must block.  The calls below are for the main thread.  None waits:
 * each posts a message, and the engine runs them in order.
 */
#pragma once

#include "daemon/backend/backend.h"
#include "daemon/stats/stats.h"

struct engine;
struct engine_export;

/* How an engine reaches the main thread. */
struct engine_owner {
	struct mailbox *mailbox;
	struct health_channel *health;
	void (*device_removed)(void *context, void *reason); /* the reason is a string */
	void *context;
};

/* Starts the threads.  Until the device is open, requests fail at once with EIO. */
[[nodiscard]] int engine_create(struct engine **created, const char *name,
				const struct bioq_drive_settings *settings,
				const struct engine_owner *owner, struct bioq_error *error);

/* With no export left and no open under way: flushes, closes, and frees the engine.  The
 * completion has the result of the flush, and never comes if the device hangs. */
void engine_destroy(struct engine *engine, struct completion *completion);

/* Applies the settings that can change live. */
void engine_configure(struct engine *engine, const struct bioq_drive_settings *settings);

/* Where to post jobs that block on the device. */
struct mailbox *engine_worker(struct engine *engine);

struct open_request {
	char path[BIOQ_TEXT_SIZE];
	char identity[IDENTITY_SIZE]; /* unless empty, any other disk is refused with -ESTALE */
	bool read_only;

	struct completion completion;
	struct backend_info info; /* after success */

	/* The engine's. */
	struct message message;
	struct engine *engine;
	struct backend *backend;
};

/* Opens a device that is closed or removed; one request at a time. */
void engine_open(struct engine *engine, struct open_request *request);

/* What never changes in an export.  Each thread that needs it has a copy. */
struct export_spec {
	char name[BIOQ_NAME_SIZE];
	uint32_t id;		  /* never 0, and never reused: see bioq_timing.behind_id */
	struct backend_info info; /* the drive's, when the export was created */
	uint64_t offset_bytes;	  /* this and the size are aligned to sectors */
	uint64_t size_bytes;
	bool read_only;
};

/* The engine keeps *client_count up to date.  nullptr without memory. */
[[nodiscard]] struct engine_export *
engine_export_create(struct engine *engine, const struct export_spec *spec,
		     const struct bioq_export_settings *settings, atomic_uint *client_count);

/* Stops the export's clients, waits for the requests that they had accepted, and frees it. */
void engine_export_destroy(struct engine_export *export, struct completion *completion);

void engine_export_configure(struct engine_export *export,
			     const struct bioq_export_settings *settings);

/* The device is open again, and the export's range and sector size are known to be unchanged. */
void engine_export_resume(struct engine_export *export);

/* The export holds a reference to the ring until the trace is stopped or the export is freed.
 * False without memory. */
[[nodiscard]] bool engine_export_start_trace(struct engine_export *export, struct trace_ring *ring);
void engine_export_stop_trace(struct engine_export *export, struct trace_ring *ring);

enum sample_part {
	SAMPLE_STREAMS = 1 << 0,
	SAMPLE_SLOWEST = 1 << 1,
	SAMPLE_COUNTERS = 1 << 2,
};

struct export_sample {
	/* Set by the caller. */
	const struct engine_export *source;
	const struct export *export; /* not used by the engine */
	uint32_t id;

	uint64_t since_ns; /* when the export was created */
	struct bioq_load load;
	unsigned stream_count;
	unsigned slow_count;
	struct bioq_stream_report streams[BIOQ_STREAMS_MAX];
	struct bioq_record slow[BIOQ_SLOWEST_MAX];
	struct bioq_counters counters;
};

/* A drive and some of its exports at one instant. */
struct drive_sample {
	/* Set by the caller. */
	struct job job;	   /* only done() */
	unsigned parts;	   /* enum sample_part */
	bool check_device; /* also look whether the device has been removed */
	size_t export_count;
	struct export_sample *exports; /* otherwise zeroed */

	struct engine *engine;
	uint64_t now_ns;
	bool flush_failed;
	struct bioq_sched_report report;
};

void engine_sample(struct engine *engine, struct drive_sample *sample);
