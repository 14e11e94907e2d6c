/* bay.h - the place of one configured drive, which keeps the drive and its exports as the
 * configuration wants them.  Main thread.
 *
 * A caller says what it wants and returns.  The bay then takes whichever of these steps it needs,
 * each when all earlier ones have been answered, so a drive that hangs holds up only its own bay:
 *
 *   exports leave -> open the drive -> survey it -> exports arrive
 *                `-> close it, if retired
 */
#pragma once

#include "daemon/daemon.h"
#include "daemon/layout.h"
#include "lib/settings/config.h"

/* How long a start or a reload waits for one step.  The bay then goes on unwatched. */
#define BAY_PATIENCE_NS (10 * NS_PER_S)

enum bay_role {
	BAY_ON_TRIAL, /* for a reload that may yet be refused: opens, but shows and serves nothing
		       */
	BAY_SERVING,
	BAY_RETIRED,
};

struct bay {
	struct daemon *daemon;
	char name[BIOQ_NAME_SIZE];
	struct drive *drive; /* nullptr while it is being closed */
	enum bay_role role;
	bool read_only;	    /* as every export is */
	bool needs_table;   /* some export is a partition */
	bool was_open;	    /* so only the same disk may come back */
	bool surveyed;	    /* `layout` is of the open drive, and up to date */
	bool told_of_twin;  /* another drive on the same disk */
	bool failed_paused; /* the devices that an earlier daemon left for a missing drive */
	unsigned failed_opens;
	struct layout layout;
	TAILQ_HEAD(, outlet) outlets;

	bool wants_open, wants_survey, wants_exports, wants_places_checked;
	bool awaited; /* by a start or a reload */
	unsigned steps_under_way;
	uint64_t step_began_ns;
	struct outcome outcome;
	struct bioq_error problem_told;
	ev_timer retry;
	TAILQ_ENTRY(bay) link;
};

/* For a drive of `config`; on trial, and not yet open.  nullptr on failure. */
struct bay *bay_create(struct daemon *daemon, const struct bioq_config *config,
		       const struct bioq_section *section, struct bioq_error *error);

struct bay *bay_find(const struct daemon *daemon, const char *name, enum bay_role role);

/* What `config` changes that an open drive cannot change; nullptr if the bay can go on under it. */
const char *bay_misfit(const struct bay *bay, const struct bioq_config *config);

/* Opens and surveys the drive, unless it is online. */
void bay_try(struct bay *bay);

/* Reads the partition table afresh. */
void bay_read_table(struct bay *bay);

/* Serves daemon->config: tries the drive if it is not online, and adds the exports that lack. */
void bay_serve(struct bay *bay);

/* Serves a drive of daemon->config from a new bay. */
void bay_serve_new(struct daemon *daemon, const struct bioq_section *section);

/* Takes the drive and its exports off the daemon's lists now, and frees all in due course. */
void bay_retire(struct bay *bay);

/* Whether every bay has done what was asked of it, or has outlasted BAY_PATIENCE_NS. */
bool bays_settled(struct daemon *daemon);

/* Reports those that have outlasted it. */
void bays_stop_waiting(struct daemon *daemon);

/* For outlets, whose steps the bay waits for as for its own. */
void bay_step_begins(struct bay *bay);
void bay_step_ends(struct bay *bay);
