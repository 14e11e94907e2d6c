/* histogram.h - a distribution of times, within 2%, in fixed memory.
 *
 * Each power of two is cut into 32 equal buckets, and a bucket stands for the time in its middle,
 * which is within 1/64 of all that it holds.  The mean and the maximum are exact.
 */
#pragma once

#include "lib/base.h"

constexpr int BIOQ_HISTOGRAM_STEP_BITS = 5;
constexpr int BIOQ_HISTOGRAM_RANGE_BITS = 42; /* 73 minutes; longer times share the last bucket */
constexpr int BIOQ_HISTOGRAM_BUCKETS = (BIOQ_HISTOGRAM_RANGE_BITS - BIOQ_HISTOGRAM_STEP_BITS + 1)
				       << BIOQ_HISTOGRAM_STEP_BITS;

/* All zero is empty. */
struct bioq_histogram {
	uint64_t count;
	uint64_t sum_ns;
	uint64_t max_ns;
	uint64_t buckets[BIOQ_HISTOGRAM_BUCKETS];
};

static inline unsigned bioq_histogram_bucket(uint64_t ns)
{
	uint64_t capped = MIN(ns, (UINT64_C(1) << BIOQ_HISTOGRAM_RANGE_BITS) - 1);
	unsigned top_bit = 63 - __builtin_clzll(capped | 1 << BIOQ_HISTOGRAM_STEP_BITS);
	unsigned shift = top_bit - BIOQ_HISTOGRAM_STEP_BITS;

	return (shift << BIOQ_HISTOGRAM_STEP_BITS) + (unsigned)(capped >> shift);
}

static inline void bioq_histogram_add(struct bioq_histogram *histogram, uint64_t ns)
{
	histogram->count++;
	histogram->sum_ns += ns;
	histogram->max_ns = MAX(histogram->max_ns, ns);
	histogram->buckets[bioq_histogram_bucket(ns)]++;
}

/* The time that a bucket stands for. */
uint64_t bioq_histogram_bucket_ns(unsigned bucket);

void bioq_histogram_merge(struct bioq_histogram *into, const struct bioq_histogram *from);

/* Leaves what was added since `earlier`, an older copy.  The maximum is then within 2%. */
void bioq_histogram_subtract(struct bioq_histogram *histogram,
			     const struct bioq_histogram *earlier);

/* Each is 0 for an empty histogram.  `percent` is from 0 to 100. */
uint64_t bioq_histogram_mean(const struct bioq_histogram *histogram);
uint64_t bioq_histogram_percentile(const struct bioq_histogram *histogram, double percent);

/* For charts and metrics there are wider buckets, called bands.  They end at 10, 20, 50, 100 us and
 * so on to 50 s, and the last is unbounded. */
constexpr int BIOQ_BANDS = 22;

uint64_t bioq_band_end_ns(unsigned band); /* BIOQ_NEVER for the last */
void bioq_histogram_bands(const struct bioq_histogram *histogram, uint64_t counts[BIOQ_BANDS]);
