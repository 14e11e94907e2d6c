/* daemon.h - what the main thread owns. */
#pragma once

#include <ev.h>

#include "daemon/drive/drive.h"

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
	struct bioq_daemon_settings settings;

	/* In the order of the configuration.  Entries come and go between turns of the loop, so
	 * keep names, not pointers. */
	TAILQ_HEAD(, drive) drives;
	TAILQ_HEAD(, export) exports;

	struct nbd_server *nbd;
	struct control_server *control;

	enum daemon_phase phase;
	struct bioq_config *config;  /* in force */
	struct bioq_config *written; /* the same, before any `bioqctl set` */
	bool ublk_also_by_nbd;	     /* for --ublk with --nbd */
	TAILQ_HEAD(, bay) bays;
	struct reload *reload;
	struct daemon_wait wait;
	struct json_object *changes, *problems; /* for the answer to a reload; else nullptr */
	unsigned refused_exports;
	bool flush_failed; /* as a drive was closed */
};

/* nullptr if there is none of that name. */
struct drive *daemon_find_drive(const struct daemon *daemon, const char *name);
struct export *daemon_find_export(const struct daemon *daemon, const char *name);

/* Puts the two lists in the order of the configuration. */
void daemon_sort(struct daemon *daemon);

/* Each goes to the log, and to whoever asked for the reload under way. */
void daemon_tell_change(struct daemon *daemon, const char *format, ...) PRINTF_LIKE(2, 3);
void daemon_tell_problem(struct daemon *daemon, int priority, const char *format, ...)
	PRINTF_LIKE(3, 4);

/* A problem of a "drive" or an "export", named unless there is only the command line's, or the
 * error names it already.  Returns the line. */
struct bioq_error daemon_tell_failure(struct daemon *daemon, const char *kind, const char *name,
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
