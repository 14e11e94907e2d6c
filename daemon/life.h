/* life.h - the daemon from its start to its stop. */
#pragma once

#include "daemon/options.h"

/* Takes over the configuration, and returns the exit status.  If a drive hangs, it ends the
 * process itself, since that drive's threads can be neither joined nor left to run. */
int life_run(const struct options *options);
