/* scenario.h - jobs in the manner of fio's, run against the scheduler and a drive in virtual time.
 */
#pragma once

#include "lib/sim/sim.h"
#include "lib/stats/histogram.h"
#include "tests/sim/job.h"

constexpr unsigned SCENARIO_JOBS_MAX = 48;
constexpr unsigned SCENARIO_EXPORTS_MAX = 4;
constexpr unsigned SCENARIO_MINUTES_MAX = 30;

/* Of all a job's workers together, over the measured time. */
struct figures {
	uint64_t count;
	double per_s, mb_per_s;
	double mean_ms, p99_ms, max_ms; /* with requests that are late and unanswered at the end */
	double p99_low_ms, p99_high_ms; /* 2.5 standard errors of its rank to either side */
	double longest_pause_ms;	/* with a request outstanding and no answer */
	uint64_t late_count;		/* beyond latency_target */
	uint64_t own_flush_late_count;	/* ... because of a flush that no job had asked for */
	uint64_t error_count;
	double cause_ms[BIOQ_CAUSE_COUNT]; /* the mean wait for each */
	double minute_mb_per_s[SCENARIO_MINUTES_MAX];
};

struct scenario {
	uint64_t seed;
	struct bioq_model_spec spec;
	struct bioq_drive_settings settings;
	struct bioq_export_settings exports[SCENARIO_EXPORTS_MAX];
	uint64_t warm_up_ns, measured_ns;
	uint64_t round_trip_ns; /* from an answer, through the client, to its next request */
	struct bioq_sim_host host;
	uint64_t log_from_ns, log_until_ns; /* requests and commands in this time are printed */
	uint64_t frozen_from_ns, frozen_for_ns;
	unsigned job_count;
	struct job jobs[SCENARIO_JOBS_MAX];

	/* Set by scenario_run(). */
	struct figures of_job[SCENARIO_JOBS_MAX];
	double share[SCENARIO_EXPORTS_MAX]; /* of the drive time used */
	struct bioq_sched_report report;    /* at the end */
	double drive_busy;		    /* the part of the time that the heads worked */
	uint64_t own_flush_count;
	bool seemed_nonrot;    /* at any of ten looks a second */
	unsigned stream_count; /* at the end */
};

/* BIOQ_SEED if that is set, or else a fixed one.  The first call prints it. */
uint64_t scenario_seed(void);

/* Default settings, no jobs, 10 s of warm-up and 60 s measured.  `drive` is as for `emulated:`. */
void scenario_init(struct scenario *scenario, const char *drive);

/* The same on a random hard disk, whose specification is printed if BIOQ_VERBOSE is set. */
void scenario_init_random(struct scenario *scenario, uint64_t seed);

/* Returns where the job's figures will be. */
const struct figures *scenario_add(struct scenario *scenario, struct job job);

void scenario_run(struct scenario *scenario);

/* The job's figures with the scenario's drive to itself, under `fifo`. */
struct figures scenario_alone(const struct scenario *scenario, struct job job);
