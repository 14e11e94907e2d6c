/* lifecycle.h - the daemon from its start to its stop. */
#pragma once

#include "daemon/startup/options.h"

/* Takes over the configuration, and returns the exit status.  If a thread hangs, it ends the
 * process itself. */
[[nodiscard]] int lifecycle_run(const struct options *options);
