/* bounds.h - numeric checks on scenarios, and the jobs that several tests share. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>

#include "tests/sim/scenario.h"
/* It needs the ones above. */
#include <cmocka.h>

#define assert_at_most(value, limit) check_bound(value, 0, limit, #value, __FILE__, __LINE__)
#define assert_at_least(value, limit) check_bound(value, limit, 1e18, #value, __FILE__, __LINE__)
#define assert_near(value, expected, tolerance)                                                    \
	check_bound(value, (expected) * (1 - (tolerance)), (expected) * (1 + (tolerance)), #value, \
		    __FILE__, __LINE__)

static uint64_t drive_seed; /* of the random drive in use */

static inline void check_bound(double value, double least, double most, const char *what,
			       const char *file, int line)
{
	bool holds = value >= least && value <= most;

	if (!holds || getenv("BIOQ_VERBOSE"))
		print_message("%s:%d: drive %llu: %s is %.4g, %s %.4g to %.4g\n", file, line,
			      (unsigned long long)drive_seed, what, value,
			      holds ? "within" : "OUTSIDE", least, most);
	if (!holds)
		_fail(file, line);
}

/* BIOQ_DRIVES says on how many. */
static inline void on_random_drives(void (*trial)(struct scenario *scenario))
{
	const char *text = getenv("BIOQ_DRIVES");
	uint64_t count = text ? strtoull(text, nullptr, 0) : 12;
	static struct scenario scenario;

	for (uint64_t i = 0; i < count; i++) {
		drive_seed = scenario_seed() * 1000 + i;
		scenario_init_random(&scenario, drive_seed);
		trial(&scenario);
	}
	drive_seed = 0;
}

static const struct job scrub = { BIOQ_OP_READ, SEQUENTIAL, 128 * KIB, .depth = 16, .from = 0.05 };
static const struct job backup = { BIOQ_OP_WRITE, SEQUENTIAL, MIB, .depth = 16, .from = 0.05 };
static const struct job scan = { BIOQ_OP_READ, SEQUENTIAL, 128 * KIB, .from = 0.05,
				 .think_ns = 100 * NS_PER_US };
static const struct job browser = { BIOQ_OP_READ, SCATTERED, 4 * KIB, .depth = 2, .per_s = 10 };

static inline struct job job_from(struct job job, double from)
{
	job.from = from;
	return job;
}

static inline struct job job_in(struct job job, unsigned export)
{
	job.export = export;
	return job;
}

static inline struct job random_reader(unsigned depth)
{
	return (struct job){ BIOQ_OP_READ, SCATTERED, 4 * KIB, .depth = depth };
}
