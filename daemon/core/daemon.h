/* daemon.h - the main thread's state, which all its parts share. */
#pragma once

#include <ev.h>

#include "daemon/core/drive.h"

enum daemon_phase {
	DAEMON_STARTING,
	DAEMON_RUNNING,
	DAEMON_RELOADING,
	DAEMON_STOPPING,
};

struct daemon;

struct daemon_wait {
	bool (*until)(struct daemon *daemon);
	void (*then)(struct daemon *daemon);
	ev_prepare before_sleep;
	ev_timer tick;
};

struct daemon {
	struct ev_loop *loop;
	struct mailbox mailbox; /* the main thread's */
	struct worker worker;
	struct bioq_daemon_settings settings;

	/* In the order of the configuration.  Entries come and go between iterations of the
	 * loop, so keep names or ids, not pointers. */
	TAILQ_HEAD(, drive) drives;
	TAILQ_HEAD(, export) exports;
	uint32_t last_drive_id, last_export_id;

	struct nbd_server *nbd;
	struct control_server *control;

	/* Optional.  The export has joined `exports`, and has no client yet. */
	void (*export_added)(struct daemon *daemon, struct export *export);

	enum daemon_phase phase;
	struct bioq_config *config;	   /* in force */
	struct bioq_config *loaded_config; /* the same, before any `bioqctl set` */
	bool ublk_also_by_nbd;		   /* for --ublk with --nbd */
	TAILQ_HEAD(, managed_drive) managed_drives;
	struct reload *reload;
	struct daemon_wait wait;
	struct json_object *changes, *problems; /* for the answer to a reload; else nullptr */
	unsigned refused_exports;
	bool flush_failed; /* the final flush of a drive */
};

/* Runs a job that may block, but not on a drive, on the main thread's worker. */
static inline void daemon_run_blocking(struct daemon *daemon, struct job *job)
{
	job_post(&daemon->worker.mailbox, job, &daemon->mailbox);
}

/* nullptr if there is none. */
struct drive *daemon_find_drive(const struct daemon *daemon, const char *name);
struct export *daemon_find_export(const struct daemon *daemon, const char *name);
struct export *daemon_find_export_by_id(const struct daemon *daemon, uint32_t id);

/* Puts the two lists in the order of the configuration. */
void daemon_sort(struct daemon *daemon);

/* Each goes to the log, and to whoever asked for the reload under way. */
void daemon_report_change(struct daemon *daemon, const char *format, ...) PRINTF_LIKE(2, 3);
void daemon_report_problem(struct daemon *daemon, int priority, const char *format, ...)
	PRINTF_LIKE(3, 4);

/* Reports the error of a "drive" or an "export", and returns the line.  The name comes first,
 * unless the error has it already or the command line defines the only drive. */
struct bioq_error daemon_report_failure(struct daemon *daemon, const char *kind, const char *name,
					const struct bioq_error *error);

/* Calls then() from the loop once until() holds, asking after every event and every tick.  It
 * replaces any earlier wait. */
void daemon_wait(struct daemon *daemon, bool (*until)(struct daemon *daemon),
		 void (*then)(struct daemon *daemon));

struct daemon_status {
	char text[96];
};

/* "35 of 36 drives online, 40 exports" */
struct daemon_status daemon_status(const struct daemon *daemon);
