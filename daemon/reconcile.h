/* reconcile.h - takes the daemon from the configuration in force to another.  Main thread.
 *
 * A start only commits, to a daemon that has nothing yet.  A reload first finds out all that it
 * can without changing anything:
 *
 *   scout -> (the bays settle) -> check -> commit -> (the bays settle)
 *                                      `-> abandon
 *
 * A drive that is missing, busy or hung is no error of the configuration: it is reported, as it
 * would be at a start, and the rest goes ahead.
 */
#pragma once

#include "daemon/daemon.h"
#include "lib/settings/config.h"

/* Opens the new drives on trial, and reads the partition tables that new exports need. */
int reconcile_scout(struct daemon *daemon, const struct bioq_config *config,
		    struct bioq_error *error);

/* -EBUSY if it would remove or remake an export that is in use. */
int reconcile_check(struct daemon *daemon, const struct bioq_config *config,
		    struct bioq_error *error);

void reconcile_abandon(struct daemon *daemon);

/* Takes over `config`, unless there is no memory for that. */
int reconcile_commit(struct daemon *daemon, struct bioq_config *config, struct bioq_error *error);

/* Hands a section's values to its running drive or export, and tells what changed. */
void reconcile_values(struct daemon *daemon, const struct bioq_section *section);
