/* health.h - whether a drive is an outlier, against its own history or the other drives.
 *
 * A failing disk retries, and that shows in its positioning time long before it shows as errors.
 * But the load moves that time too: seeks across the platter take about 2.5 times as long as
 * seeks within one file.  So a drive is flagged at three times the usual, and only if that lasts.
 * A sound disk has no errors, so any error is flagged.
 */
#pragma once

#include "lib/base.h"

enum bioq_health_flag {
	BIOQ_HEALTH_ERRORS,
	BIOQ_HEALTH_SLOWER_THAN_BEFORE,
	BIOQ_HEALTH_SLOWER_THAN_NEIGHBOURS,
	BIOQ_HEALTH_FLAG_COUNT,
};

/* The caller takes a sample this often while the drive is in use, and after an error. */
constexpr uint64_t BIOQ_HEALTH_PERIOD_NS = 5 * NS_PER_S;

struct bioq_health_sample {
	uint64_t errors;	      /* since the start */
	uint64_t positioning_ns;      /* 0: unknown, or the drive does not seek */
	uint64_t positioning_samples; /* since the start */
};

struct bioq_comparison {
	uint64_t reference_ns; /* 0: nothing to compare with */
	unsigned slow_count;   /* consecutive slow samples */
};

/* All zero is the initial state. */
struct bioq_health {
	uint64_t errors_seen;
	uint64_t recent_errors; /* since the last whole day without one */
	uint64_t errors_until_ns;

	uint64_t samples_seen;
	uint64_t positioning_ns;
	uint64_t baseline_samples;
	double baseline_ns;
	struct bioq_comparison with_baseline;
	struct bioq_comparison with_neighbours;
};

/* "errors", "slower_than_before", "slower_than_neighbours". */
const char *bioq_health_flag_name(enum bioq_health_flag flag);

/* `neighbours_ns` holds the known positioning times of the other drives, and is reordered. */
void bioq_health_update(struct bioq_health *health, const struct bioq_health_sample *sample,
			uint64_t *neighbours_ns, size_t neighbour_count, uint64_t now_ns);

bool bioq_health_flagged(const struct bioq_health *health, enum bioq_health_flag flag,
			 uint64_t now_ns);

struct bioq_health_text {
	char text[128];
};

/* Says why a flag is set, with the numbers. */
struct bioq_health_text bioq_health_describe(const struct bioq_health *health,
					     enum bioq_health_flag flag);
