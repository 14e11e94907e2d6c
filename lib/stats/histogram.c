#include "lib/stats/histogram.h"

#include <math.h>
#include <string.h>

uint64_t bioq_histogram_bucket_ns(unsigned bucket)
{
	unsigned shift = MAX(bucket >> BIOQ_HISTOGRAM_STEP_BITS, 1) - 1;
	uint64_t start_ns = (uint64_t)(bucket - (shift << BIOQ_HISTOGRAM_STEP_BITS)) << shift;

	return start_ns + (UINT64_C(1) << shift) / 2;
}

/* Buckets from this one on are empty. */
static unsigned used_buckets(const struct bioq_histogram *histogram)
{
	return histogram->count ? bioq_histogram_bucket(histogram->max_ns) + 1 : 0;
}

void bioq_histogram_merge(struct bioq_histogram *into, const struct bioq_histogram *from)
{
	unsigned used = used_buckets(from);

	for (unsigned bucket = 0; bucket < used; bucket++)
		into->buckets[bucket] += from->buckets[bucket];
	into->count += from->count;
	into->sum_ns += from->sum_ns;
	into->max_ns = MAX(into->max_ns, from->max_ns);
}

void bioq_histogram_subtract(struct bioq_histogram *histogram, const struct bioq_histogram *earlier)
{
	unsigned used = used_buckets(earlier);
	uint64_t highest_ns = 0;

	for (unsigned bucket = 0; bucket < used; bucket++) {
		histogram->buckets[bucket] -= earlier->buckets[bucket];
		if (histogram->buckets[bucket])
			highest_ns = bioq_histogram_bucket_ns(bucket);
	}
	histogram->count -= earlier->count;
	histogram->sum_ns -= earlier->sum_ns;

	/* A maximum that has grown is still exact. */
	if (histogram->max_ns == earlier->max_ns)
		histogram->max_ns =
			MAX(MIN(highest_ns, histogram->max_ns), bioq_histogram_mean(histogram));
}

uint64_t bioq_histogram_mean(const struct bioq_histogram *histogram)
{
	return histogram->count ? histogram->sum_ns / histogram->count : 0;
}

uint64_t bioq_histogram_percentile(const struct bioq_histogram *histogram, double percent)
{
	uint64_t rank = (uint64_t)fmax(ceil(percent * (double)histogram->count / 100), 1);
	uint64_t seen = 0;

	if (rank >= histogram->count)
		return histogram->max_ns;
	for (unsigned bucket = 0; bucket < BIOQ_HISTOGRAM_BUCKETS; bucket++) {
		seen += histogram->buckets[bucket];
		if (seen >= rank)
			return MIN(bioq_histogram_bucket_ns(bucket), histogram->max_ns);
	}
	return histogram->max_ns;
}

uint64_t bioq_band_end_ns(unsigned band)
{
	static const uint64_t first_ends_us[] = { 10, 20, 50 };
	uint64_t end_ns = first_ends_us[band % 3] * NS_PER_US;

	if (band >= BIOQ_BANDS - 1)
		return BIOQ_NEVER;
	for (unsigned decade = 0; decade < band / 3; decade++)
		end_ns *= 10;
	return end_ns;
}

void bioq_histogram_bands(const struct bioq_histogram *histogram, uint64_t counts[BIOQ_BANDS])
{
	unsigned used = used_buckets(histogram), band = 0;
	uint64_t end_ns = bioq_band_end_ns(band);

	memset(counts, 0, BIOQ_BANDS * sizeof(counts[0]));
	for (unsigned bucket = 0; bucket < used; bucket++) {
		if (bioq_histogram_bucket_ns(bucket) > end_ns)
			end_ns = bioq_band_end_ns(++band);
		counts[band] += histogram->buckets[bucket];
	}
}
