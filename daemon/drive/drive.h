/* drive.h - a drive and its exports, as the main thread handles them.
 *
 * Each drive has a thread that owns its ring, scheduler, buffers, clients and statistics, and a
 * worker for what must block.  The main thread never waits for either, except in drive_call(),
 * which gives up.  Members are grouped by the thread that may touch them.
 */
#pragma once

#include "daemon/backend/backend.h"
#include "daemon/control/health.h"

enum drive_state {
	DRIVE_ABSENT, /* not opened yet, or the open failed */
	DRIVE_ONLINE,
	DRIVE_GONE, /* vanished, and closed */
};

/* Unless a drive is online, its requests fail at once with EIO. */
struct drive {
	/* Fixed. */
	char name[BIOQ_NAME_SIZE];
	struct mailbox *main_mailbox;
	struct worker worker;

	/* Shared, as its members say. */
	struct drive_health health;

	/* The main thread's. */
	TAILQ_ENTRY(drive) link;
	struct bioq_drive_settings settings;
	enum drive_state state;
	struct bioq_error problem; /* why it is not online, or lacks an export */
	struct backend_info info;  /* of the last open that succeeded */

	/* The drive thread's. */
	struct loop loop;
	struct bioq_sched *sched;
	uint64_t latency_target_ns;
	bool flush_failed; /* and so does every later one, until the drive is opened again */
	TAILQ_HEAD(, export) exports;
	struct drive_observer *observer;
	struct engine *engine;
};

struct export
{
	/* Fixed. */
	char name[BIOQ_NAME_SIZE];
	uint32_t id; /* never 0, and never reused: see bioq_timing.behind_id */
	struct drive *drive;
	struct backend_info info; /* the drive's, when the export was made */
	uint64_t offset_bytes;
	uint64_t size_bytes;
	bool read_only;

	/* Any thread's. */
	atomic_uint client_count;

	/* The main thread's. */
	TAILQ_ENTRY(export) link;
	struct bioq_export_settings settings;
	struct nbd_publication *nbd;
	struct ublk_device *ublk;
	char device_path[32]; /* "/dev/ublkb0", or empty */

	/* The drive thread's. */
	TAILQ_ENTRY(export) drive_link;
	struct bioq_tenant *tenant;
	TAILQ_HEAD(, client) clients;
	struct export_observer *observer;
	uint64_t nbd_writes; /* counts what NBD clients submit to change it */
	uint64_t losses_reported;
	bool suspended; /* from its drive's vanishing until export_resume() */
	struct loop_task leave_task;

	/* Of export_destroy(). */
	struct message farewell;
	struct outcome *destroyed;
};

/* Starts the drive's threads, leaving it absent. */
int drive_create(struct drive **created, const char *name,
		 const struct bioq_drive_settings *settings, struct mailbox *main_mailbox,
		 struct bioq_error *error);

/* Opens settings.path for a drive that is not online; one open at a time.  With `identity`, any
 * other disk is refused with -ESTALE.  If acknowledged writes may have been lost since the drive
 * was last open, each client's next flush fails. */
void drive_open(struct drive *drive, bool read_only, const char *identity, struct outcome *outcome);

/* With no export left and no open under way: flushes, closes, and frees the drive.  The outcome is
 * the flush's; it never comes if the device hangs. */
void drive_destroy(struct drive *drive, struct outcome *outcome);

/* Hands the thread the live values of drive->settings. */
void drive_reconfigure(struct drive *drive);

/* Runs `function` on the drive's thread while the caller waits, so it may touch what either thread
 * owns.  It must be brief.  False, without running it, if the thread is stuck. */
bool drive_call(struct drive *drive, void (*function)(struct drive *drive, void *argument),
		void *argument);

/* Adds an export of the given range, which is aligned to sectors, to the drive. */
int export_create(struct export **created, struct drive *drive, const char *name,
		  const struct bioq_export_settings *settings, uint64_t offset_bytes,
		  uint64_t size_bytes, struct bioq_error *error);

/* Stops the export's clients, waits for what they had accepted, and frees it. */
void export_destroy(struct export *export, struct outcome *outcome);

/* Its drive is back, and the export's range and sectors are known to be what they were. */
void export_resume(struct export *export);

/* Hands the thread the live values of export->settings. */
void export_reconfigure(struct export *export);
