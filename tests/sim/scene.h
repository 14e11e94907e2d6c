/* scene.h - jobs in the manner of fio's, run against the scheduler and a drive in virtual time. */
#pragma once

#include "lib/sim/sim.h"
#include "lib/stats/histogram.h"

enum {
	SCENE_JOBS_MAX = 48,
	SCENE_EXPORTS_MAX = 4,
};

enum pattern {
	SEQUENTIAL,
	SCATTERED, /* over the whole drive */
	RAGGED,	   /* ascending, with gaps, and slightly out of order */
};

struct job {
	enum bioq_op op;
	enum pattern pattern;
	uint64_t bytes;
	unsigned depth; /* 0 means 1 */
	unsigned export;
	double from;	   /* where it starts, as a fraction of the drive */
	uint64_t think_ns; /* between an answer and the next request */
	double per_s;	   /* at random moments; 0: as fast as it can */
	bool steady;	   /* ... or at even intervals */
	bool flushes;	   /* after each request, which counts in its latency */
};

/* Over the measured time. */
struct figures {
	double per_s, mb_per_s;
	double mean_ms, p99_ms, max_ms;
	double longest_pause_ms; /* between two answers */
	uint64_t late_count;	 /* beyond latency_target */
	uint64_t error_count;
	double cause_ms[BIOQ_CAUSE_COUNT]; /* the mean wait for each */
};

struct scene {
	uint64_t seed;
	struct bioq_model_spec spec;
	struct bioq_drive_settings settings;
	struct bioq_export_settings exports[SCENE_EXPORTS_MAX];
	uint64_t warm_up_ns, measured_ns;
	uint64_t round_trip_ns; /* from an answer, through the client, to its next request */
	uint64_t path_ns;	/* from the drive to the scheduler */
	uint64_t frozen_from_ns, frozen_for_ns;
	unsigned job_count;
	struct job jobs[SCENE_JOBS_MAX];

	/* Set by scene_run(). */
	struct figures of_job[SCENE_JOBS_MAX];
	double share[SCENE_EXPORTS_MAX]; /* of the drive time used */
	struct bioq_sched_report report; /* at the end */
	unsigned stream_count;		 /* at the end */
};

/* BIOQ_SEED if that is set, or else a fixed one.  The first call prints it. */
uint64_t scene_seed(void);

/* Default settings, no jobs, 10 s of warm-up and 60 s measured.  `drive` is as for `emulated:`. */
void scene_init(struct scene *scene, const char *drive);

/* The same on a random hard disk, whose specification is printed if BIOQ_VERBOSE is set. */
void scene_init_random(struct scene *scene, uint64_t seed);

/* Returns where the job's figures will be. */
const struct figures *scene_add(struct scene *scene, struct job job);

void scene_run(struct scene *scene);

/* The job's figures with the scene's drive to itself, under `fifo`. */
struct figures scene_alone(const struct scene *scene, struct job job);
