/* options.h - bioqd's command line. */
#pragma once

#include "lib/settings/config.h"

enum {
	EXIT_USAGE = 2,
	EXIT_CONFIG = 78, /* as in sysexits.h; systemd does not try again */
	GO_ON = -1,
};

struct options {
	struct bioq_config *config;
	bool ublk_also_by_nbd;
};

/* Returns GO_ON with a configuration to run.  Otherwise it has said all there is to say, and
 * returns the exit status. */
int options_read(struct options *options, int argc, char **argv);
