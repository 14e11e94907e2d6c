/* managed_drive.h - keeps one configured drive, and its exports, as the configuration wants them.
 * Main thread.
 *
 * A caller says what it wants, and returns.  The managed drive then takes whichever of these steps
 * it needs, each once the earlier ones have completed, so a drive that hangs delays no other:
 *
 *   remove exports -> open the drive -> read its layout -> add exports
 *                 `-> close it, if it was removed
 */
#pragma once

#include "daemon/core/daemon.h"
#include "daemon/manage/layout.h"
#include "lib/settings/config.h"

/* How long a start or a reload waits for one step.  The drive then goes on in the background. */
constexpr uint64_t STEP_TIMEOUT_NS = 10 * NS_PER_S;

enum managed_state {
	MANAGED_CANDIDATE, /* for a reload that may yet be refused: open, but not listed or served
			    */
	MANAGED_ACTIVE,
	MANAGED_REMOVED,
};

struct managed_drive {
	struct daemon *daemon;
	struct drive drive;
	enum managed_state state;
	bool read_only;	   /* because every export is */
	bool needs_table;  /* some export is a partition */
	bool was_open;	   /* so only the same disk may come back */
	bool layout_valid; /* `layout` is of the open drive, and up to date */
	bool warned_of_shared_disk;
	bool failed_paused; /* has failed the devices that an earlier daemon left for it */
	unsigned failed_opens;
	struct layout layout;
	TAILQ_HEAD(, managed_export) exports;

	bool wants_open, wants_layout, wants_exports, wants_revalidation, wants_hold;
	bool awaited; /* by a start or a reload */
	unsigned pending_steps;
	uint64_t step_began_ns;
	struct open_request open;
	struct completion closed;
	struct job job;
	struct layout new_layout; /* the worker's during that job */
	struct bioq_error reported_problem;
	ev_timer retry;
	TAILQ_ENTRY(managed_drive) link;
};

/* A candidate for a drive of `config`, not yet open.  nullptr on failure. */
[[nodiscard]] struct managed_drive *managed_drive_create(struct daemon *daemon,
							 const struct bioq_config *config,
							 const struct bioq_section *section,
							 struct bioq_error *error);

struct managed_drive *managed_drive_find(const struct daemon *daemon, const char *name,
					 enum managed_state state);

/* Names what `config` changes that an open drive cannot change; nullptr if there is nothing. */
const char *managed_drive_needs_reopen(const struct managed_drive *mdrive,
				       const struct bioq_config *config);

/* Opens the drive and reads its layout, unless it is online. */
void managed_drive_open(struct managed_drive *mdrive);

/* Reads the partition table again. */
void managed_drive_read_table(struct managed_drive *mdrive);

/* After a device event: notices a removal, and keeps the kernel's scheduler off the disk. */
void managed_drive_check_device(struct managed_drive *mdrive);

/* Serves daemon->config: opens the drive if it is not online, and adds the missing exports. */
void managed_drive_activate(struct managed_drive *mdrive);

/* Creates and activates a drive of daemon->config. */
void managed_drive_add(struct daemon *daemon, const struct bioq_section *section);

/* Takes the drive and its exports off the daemon's lists now, and frees them when they are idle. */
void managed_drive_remove(struct managed_drive *mdrive);

/* Whether every drive has done what was asked of it, or has exceeded STEP_TIMEOUT_NS. */
bool managed_drives_idle(struct daemon *daemon);

/* Reports those that have exceeded it. */
void managed_drives_stop_waiting(struct daemon *daemon);

/* For its exports, whose steps the drive waits for as for its own. */
void managed_drive_begin_step(struct managed_drive *mdrive);
void managed_drive_end_step(struct managed_drive *mdrive);
