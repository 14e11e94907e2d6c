#include "lib/stats/health.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "lib/stats/format.h"

constexpr uint64_t DAY_NS = NS_PER_S * 24 * 3600;

/* Below this a disk is not in trouble, however quick the others are. */
constexpr uint64_t HARMLESS_NS = 15 * NS_PER_MS;

constexpr int RAISE_FACTOR = 3;
constexpr int CLEAR_FACTOR = 2;
constexpr int STRIKES_TO_FLAG = 3;
constexpr int SAMPLES_MIN = 16;	      /* new seeks, for a reading to count */
constexpr int PAST_READINGS_MIN = 12; /* a minute of work */
constexpr int NEIGHBOURS_MIN = 2;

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

static bool stands_out(const struct bioq_comparison *comparison)
{
	return comparison->strikes == STRIKES_TO_FLAG;
}

static void compare(struct bioq_comparison *comparison, uint64_t ns, uint64_t usual_ns)
{
	unsigned factor = stands_out(comparison) ? CLEAR_FACTOR : RAISE_FACTOR;
	bool slow = usual_ns && ns > MAX(factor * usual_ns, HARMLESS_NS);

	comparison->usual_ns = usual_ns;
	comparison->strikes = slow ? MIN(comparison->strikes + 1, STRIKES_TO_FLAG) : 0;
}

/* The past is the mean of about a day of work, leaving out what stood out. */
static void compare_with_past(struct bioq_health *health)
{
	bool known = health->past_readings >= PAST_READINGS_MIN;

	compare(&health->with_past, health->positioning_ns, known ? (uint64_t)health->past_ns : 0);
	if (health->with_past.strikes)
		return;
	health->past_readings = MIN(health->past_readings + 1, DAY_NS / BIOQ_HEALTH_PERIOD_NS);
	health->past_ns +=
		((double)health->positioning_ns - health->past_ns) / (double)health->past_readings;
}

void bioq_health_update(struct bioq_health *health, const struct bioq_health_sample *reading,
			uint64_t *neighbours_ns, size_t neighbour_count, uint64_t now_ns)
{
	if (reading->errors > health->errors_seen) {
		if (now_ns >= health->errors_until_ns)
			health->recent_errors = 0;
		health->recent_errors += reading->errors - health->errors_seen;
		health->errors_seen = reading->errors;
		health->errors_until_ns = now_ns + DAY_NS;
	}

	if (!reading->positioning_ns ||
	    reading->positioning_samples - health->samples_seen < SAMPLES_MIN)
		return;
	health->samples_seen = reading->positioning_samples;
	health->positioning_ns = reading->positioning_ns;
	compare_with_past(health);
	compare(&health->with_neighbours, health->positioning_ns,
		neighbour_count >= NEIGHBOURS_MIN ? median(neighbours_ns, neighbour_count) : 0);
}

static const struct bioq_comparison *comparison_of(const struct bioq_health *health,
						   enum bioq_health_flag flag)
{
	return flag == BIOQ_HEALTH_SLOWER_THAN_BEFORE ? &health->with_past
						      : &health->with_neighbours;
}

bool bioq_health_flagged(const struct bioq_health *health, enum bioq_health_flag flag,
			 uint64_t now_ns)
{
	if (flag == BIOQ_HEALTH_ERRORS)
		return now_ns < health->errors_until_ns;
	return stands_out(comparison_of(health, flag));
}

struct bioq_health_text bioq_health_describe(const struct bioq_health *health,
					     enum bioq_health_flag flag)
{
	struct bioq_health_text words;

	if (flag == BIOQ_HEALTH_ERRORS)
		snprintf(words.text, sizeof(words.text), "%" PRIu64 " request%s failed recently",
			 health->recent_errors, health->recent_errors == 1 ? "" : "s");
	else
		snprintf(words.text, sizeof(words.text), "positioning takes %s, against %s %s",
			 bioq_format_duration(health->positioning_ns).text,
			 bioq_format_duration(comparison_of(health, flag)->usual_ns).text,
			 flag == BIOQ_HEALTH_SLOWER_THAN_BEFORE ? "before" : "on the other drives");
	return words;
}
