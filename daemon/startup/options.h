/* options.h - bioqd's command line. */
#pragma once

#include "lib/settings/config.h"

constexpr int EXIT_USAGE = 2;
constexpr int EXIT_CONFIG = 78; /* as in sysexits.h; systemd does not try again */
constexpr int RUN_DAEMON = -1;

struct options {
	struct bioq_config *config;
	bool ublk_also_by_nbd;
};

/* Returns RUN_DAEMON with a configuration to run.  Otherwise it has printed its output or its
 * error, and returns the exit status. */
[[nodiscard]] int options_read(struct options *options, int argc, char **argv);
