/* outlet.h - an export from its arrival in a bay until it is freed, and the way it is reached.
 * Main thread. */
#pragma once

#include "daemon/bay.h"

struct outlet {
	struct bay *bay;
	struct export *export;
	bool listed;	 /* in daemon->exports; if not, it leaves as soon as it can */
	bool on_nbd;	 /* published there */
	bool publishing; /* on ublk, and not yet answered */
	bool misplaced;	 /* its range no longer holds what it did */
	struct outcome outcome;
	TAILQ_ENTRY(outlet) link;
};

/* Makes every export that daemon->config puts on the bay's open drive, or reports why not. */
void outlets_add_missing(struct bay *bay);

/* For the exports that were made before there was an NBD server. */
void outlets_publish_on_nbd(struct bay *bay);

/* For a drive that came back: a changed size or partition makes a different export. */
void outlets_resume_or_dismiss(struct bay *bay);

/* For a missing drive: the devices that an earlier daemon left paused must fail, not hang. */
void outlets_fail_paused(struct bay *bay);

/* Takes it off the daemon's list now; it finishes what it has accepted, and is freed later. */
void outlet_dismiss(struct outlet *outlet);

bool outlet_in_use(const struct outlet *outlet);

/* Says what the export is and where it is reached. */
void outlet_announce(const struct outlet *outlet);
