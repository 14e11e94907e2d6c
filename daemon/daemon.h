/* daemon.h - what the main thread owns. */
#pragma once

#include <ev.h>

#include "daemon/drive/drive.h"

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
};

/* NULL if there is none of that name. */
struct drive *daemon_find_drive(const struct daemon *daemon, const char *name);
struct export *daemon_find_export(const struct daemon *daemon, const char *name);
