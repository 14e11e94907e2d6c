#include "lib/stats/health.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "lib/stats/format.h"

static constexpr uint64_t DAY_NS = NS_PER_S * 24 * 3600;

/* A positioning time below this is never flagged, however quick the other drives are. */
static constexpr uint64_t FLAG_MIN_NS = 15 * NS_PER_MS;

static constexpr int RAISE_FACTOR = 3;
static constexpr int CLEAR_FACTOR = 2;
static constexpr int SLOW_SAMPLES_TO_FLAG = 3;
static constexpr int SEEKS_MIN = 16;		/* new seeks, for a sample to count */
static constexpr int BASELINE_SAMPLES_MIN = 12; /* a minute of work */
static constexpr int NEIGHBOURS_MIN = 2;

const char *bioq_health_flag_name(enum bioq_health_flag flag)
{
	static const char *const names[BIOQ_HEALTH_FLAG_COUNT] = {
		[BIOQ_HEALTH_ERRORS] = "errors",
		[BIOQ_HEALTH_SLOWER_THAN_BEFORE] = "slower_than_before",
		[BIOQ_HEALTH_SLOWER_THAN_NEIGHBOURS] = "slower_than_neighbours",
	};

	return names[flag];
}

static int ascending(const void *left, const void *right)
{
	return compare_u64(*(const uint64_t *)left, *(const uint64_t *)right);
}

static uint64_t median(uint64_t *values, size_t count)
{
	qsort(values, count, sizeof(*values), ascending);
	return values[(count - 1) / 2];
}

static bool is_outlier(const struct bioq_comparison *comparison)
{
	return comparison->slow_count == SLOW_SAMPLES_TO_FLAG;
}

static void compare(struct bioq_comparison *comparison, uint64_t ns, uint64_t reference_ns)
{
	unsigned factor = is_outlier(comparison) ? CLEAR_FACTOR : RAISE_FACTOR;
	bool slow = reference_ns && ns > MAX(factor * reference_ns, FLAG_MIN_NS);

	comparison->reference_ns = reference_ns;
	comparison->slow_count = slow ? MIN(comparison->slow_count + 1, SLOW_SAMPLES_TO_FLAG) : 0;
}

/* The baseline is the mean over about a day of work, without the slow samples. */
static void compare_with_baseline(struct bioq_health *health)
{
	bool known = health->baseline_samples >= BASELINE_SAMPLES_MIN;

	compare(&health->with_baseline, health->positioning_ns,
		known ? (uint64_t)health->baseline_ns : 0);
	if (health->with_baseline.slow_count)
		return;
	health->baseline_samples =
		MIN(health->baseline_samples + 1, DAY_NS / BIOQ_HEALTH_PERIOD_NS);
	health->baseline_ns += ((double)health->positioning_ns - health->baseline_ns) /
			       (double)health->baseline_samples;
}

void bioq_health_update(struct bioq_health *health, const struct bioq_health_sample *sample,
			uint64_t *neighbours_ns, size_t neighbour_count, uint64_t now_ns)
{
	if (sample->errors > health->errors_seen) {
		if (now_ns >= health->errors_until_ns)
			health->recent_errors = 0;
		health->recent_errors += sample->errors - health->errors_seen;
		health->errors_seen = sample->errors;
		health->errors_until_ns = now_ns + DAY_NS;
	}

	if (!sample->positioning_ns ||
	    sample->positioning_samples - health->samples_seen < SEEKS_MIN)
		return;
	health->samples_seen = sample->positioning_samples;
	health->positioning_ns = sample->positioning_ns;
	compare_with_baseline(health);
	compare(&health->with_neighbours, health->positioning_ns,
		neighbour_count >= NEIGHBOURS_MIN ? median(neighbours_ns, neighbour_count) : 0);
}

static const struct bioq_comparison *comparison_of(const struct bioq_health *health,
						   enum bioq_health_flag flag)
{
	return flag == BIOQ_HEALTH_SLOWER_THAN_BEFORE ? &health->with_baseline
						      : &health->with_neighbours;
}

bool bioq_health_flagged(const struct bioq_health *health, enum bioq_health_flag flag,
			 uint64_t now_ns)
{
	if (flag == BIOQ_HEALTH_ERRORS)
		return now_ns < health->errors_until_ns;
	return is_outlier(comparison_of(health, flag));
}

struct bioq_health_text bioq_health_describe(const struct bioq_health *health,
					     enum bioq_health_flag flag)
{
	struct bioq_health_text description;

	if (flag == BIOQ_HEALTH_ERRORS)
		snprintf(description.text, sizeof(description.text),
			 "%" PRIu64 " request%s failed recently", health->recent_errors,
			 health->recent_errors == 1 ? "" : "s");
	else
		snprintf(description.text, sizeof(description.text),
			 "positioning takes %s, against %s %s",
			 bioq_format_duration(health->positioning_ns).text,
			 bioq_format_duration(comparison_of(health, flag)->reference_ns).text,
			 flag == BIOQ_HEALTH_SLOWER_THAN_BEFORE ? "before" : "on the other drives");
	return description;
}
