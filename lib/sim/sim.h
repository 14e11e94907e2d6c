/* sim.h - the real scheduler in front of the drive model, in virtual time. */
#pragma once

#include "lib/model/model.h"
#include "lib/sched/sched.h"

struct bioq_sim_hooks {
	/* Required.  The request is finished.  It may submit. */
	void (*done)(void *context, struct bioq_req *req);

	/* Optional.  As the scheduler's hook of this name. */
	int (*prepare)(void *context, struct bioq_req *req);

	/* Optional.  The command is about to go to the drive. */
	void (*issued)(void *context, const struct bioq_cmd *cmd, struct bioq_model_cmd *as);

	/* Optional.  The drive has finished the command; returns 0, or the error to give it. */
	int (*finished)(void *context, const struct bioq_cmd *cmd, struct bioq_model_cmd *as);

	void *context;
};

/* The machine that bioqd runs on.  All zero is a perfect one. */
struct bioq_sim_host {
	uint64_t path_ns;	 /* how long an answer takes to come back from the drive */
	uint64_t timer_slack_ns; /* the scheduler's timer fires up to this late */
	uint64_t preempted_ns;	 /* other programs have the processor for up to this long ... */
	uint64_t running_ns;	 /* ... each time that bioqd has had it for up to this long */
	uint64_t random;	 /* the seed of the timer */
};

struct bioq_sim {
	uint64_t now_ns;
	struct bioq_sched *sched; /* add tenants to it, and submit to it at now_ns */
	struct bioq_model *model;

	struct bioq_sim_host host; /* may be set before the first step */

	uint64_t timer_set_ns, timer_fires_ns;
	uint64_t preempted_from_ns, preempted_until_ns;
	struct bioq_sim_hooks hooks;
	TAILQ_HEAD(, bioq_sim_slot) returning;
	struct bioq_sim_slot {
		TAILQ_ENTRY(bioq_sim_slot) link;
		uint64_t back_ns;
		struct bioq_cmd *cmd;
		struct bioq_model_cmd as;
	} slots[BIOQ_DRIVE_DEPTH_MAX];
};

/* nullptr without memory.  Time starts at 0.  Free the tenants first. */
struct bioq_sim *bioq_sim_new(const struct bioq_model_spec *spec,
			      const struct bioq_drive_settings *settings,
			      const struct bioq_sim_hooks *hooks);
void bioq_sim_free(struct bioq_sim *sim);

/* Sends the drive what is due, then moves to the next event, or to limit_ns if that is sooner,
 * and finishes what is done by then.  False, with time unchanged, if there is neither.
 * A preempted host may overshoot limit_ns. */
bool bioq_sim_step(struct bioq_sim *sim, uint64_t limit_ns);
