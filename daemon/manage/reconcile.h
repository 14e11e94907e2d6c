/* reconcile.h - takes the daemon from the configuration in force to another.  Main thread.
 *
 * A start only commits, to a daemon that has nothing yet.  A reload first finds out all that it
 * can without changing anything:
 *
 *   look up -> prepare -> (wait for the drives) -> check -> commit -> (wait for the drives)
 *                                                       `-> abort
 *
 * A drive that is missing, busy or hung is no error of the configuration: it is reported, as it
 * would be at a start, and the rest goes ahead.
 */
#pragma once

#include "daemon/core/daemon.h"
#include "daemon/listen/endpoint.h"
#include "lib/settings/config.h"

/* A configuration that a reload may commit, and what had to be looked up for it. */
struct candidate {
	struct bioq_config *config;
	struct endpoint *endpoints; /* one for each export that has a socket; to be freed */
	int ublk_code;		    /* from ublk_probe() */
	struct bioq_error ublk_error;
};

/* Fills in the rest from `config`.  It blocks, and is not for the main thread. */
[[nodiscard]] int reconcile_look_up(struct candidate *candidate, struct bioq_error *error);

/* Opens the new drives as candidates, and reads the partition tables that new exports need. */
[[nodiscard]] int reconcile_prepare(struct daemon *daemon, const struct bioq_config *config,
				    struct bioq_error *error);

/* -EBUSY if it would remove or recreate an export that is in use, and -EINPROGRESS while that is
 * still being checked.  Pass the time of the first call to every call. */
[[nodiscard]] int reconcile_check(struct daemon *daemon, const struct candidate *candidate,
				  uint64_t since_ns, struct bioq_error *error);

void reconcile_abort(struct daemon *daemon);

/* Takes over `config`, unless there is no memory for that. */
[[nodiscard]] int reconcile_commit(struct daemon *daemon, struct bioq_config *config,
				   struct bioq_error *error);

/* Hands a section's values to its running drive or export, and reports what changed. */
void reconcile_values(struct daemon *daemon, const struct bioq_section *section);
