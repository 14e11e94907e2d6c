/* regret.h - where `adaptive` does worse than it promises, measured against `fifo`. */
#pragma once

#include "tests/sim/loads.h"

constexpr unsigned REGRET_JOBS_MAX = 8;

enum rule {
	RULE_WORK,	 /* no light user: 95% of fifo's work */
	RULE_GREEDY_SUM, /* several greedy jobs: 0.85 of fifo's sum */
	RULE_STARVED,
	RULE_TARGET,	    /* a light user's p99 is within latency_target ... */
	RULE_NO_WORSE,	    /* ... and no worse than under fifo */
	RULE_NEEDLESS_COST, /* fifo meets the target: bulk jobs keep 90% */
	RULE_COST,	    /* it does not: they keep 60% of what the light users leave */
	RULE_FLOOR,	    /* bulk jobs keep stream_floor against a greedy user */
	RULE_DRIFT,
	RULE_OWN_FLUSH,
	RULE_NONROT,	  /* no disk is taken for an SSD */
	RULE_SOLID_STATE, /* an SSD or a file in memory runs at fifo's rate */
	RULE_COUNT,
};

/* The runs under fifo.  Figures are indexed like the scenario's jobs. */
struct baseline {
	struct figures together[REGRET_JOBS_MAX];
	struct figures alone[REGRET_JOBS_MAX];
	double alone_busy[REGRET_JOBS_MAX]; /* the part of the time that the heads then worked */

	/* Only if there is a light user. */
	struct figures without_light[REGRET_JOBS_MAX];
	struct figures beside_trickle[REGRET_JOBS_MAX];
};

struct verdict {
	bool applies;
	double regret; /* the factor by which the bound is missed, after tolerance; up to 1 is kept
			*/
	char figures[112];
};

const char *rule_name(enum rule rule);

void baseline_measure(struct baseline *baseline, const struct scenario *scenario);

/* Checks a scenario that has been run. */
void regret_judge(struct verdict verdicts[RULE_COUNT], const struct scenario *scenario,
		  const struct baseline *baseline);

/* One line: the rule, the regret, the seed, the figures, the loads, the host and the drive. */
void regret_print(const struct drawn *drawn, enum rule rule, const struct verdict *verdict);
