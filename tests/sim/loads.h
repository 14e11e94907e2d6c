/* loads.h - the kinds of load by name, and scenarios drawn from a seed. */
#pragma once

#include <stdio.h>

#include "tests/sim/scenario.h"

/* A load is one job, or neighbours whose names agree up to a dot: "database.log".  A job without a
 * name ends the list. */
extern const struct job load_jobs[];

/* Adds the loads in a comma-separated list.  False if it has an unknown name, or too many. */
[[nodiscard]] bool scenario_add_loads(struct scenario *scenario, const char *names);

/* "bulk", "busy", "paced" or "light". */
const char *role_name(enum role role);

/* One line with all that the job does. */
void job_print(const struct job *job, FILE *out);

/* A scenario with the words that describe it. */
struct drawn {
	struct scenario scenario;
	char drive[BIOQ_TEXT_SIZE]; /* as for `emulated:` */
	char drive_summary[128];
	const char *host;
};

/* Sets the host called "fast", "slow" or "late".  False for any other name. */
[[nodiscard]] bool scenario_set_host(struct scenario *scenario, const char *name);

/* Draws a drive, a host and a mix of loads.  That part of all seeds runs for 30 minutes. */
void scenario_draw(struct drawn *drawn, uint64_t seed, double long_share);
