#include "lib/sched/params.h"

#include <assert.h>

static constexpr uint64_t POSITIONING_NS_MIN = NS_PER_US;
static constexpr uint64_t POSITIONING_NS_MAX = 100 * NS_PER_MS;
static constexpr uint64_t BYTES_PER_S_MIN = 1'000'000;
static constexpr uint64_t BYTES_PER_S_MAX = 100'000'000'000;

static constexpr unsigned CHOICES_PER_SAMPLE = 64;

void bioq_params_init(struct bioq_params *params)
{
	*params = (struct bioq_params){ .positioning_ns = TYPICAL_POSITIONING_NS,
					.bytes_per_s = TYPICAL_BYTES_PER_S,
					.flush_ns = TYPICAL_POSITIONING_NS };
}

/* The plain mean at first, with the starting value as one sample; then a moving one. */
static void average_in(uint64_t *mean, uint64_t *samples, uint64_t memory, uint64_t sample,
		       uint64_t least, uint64_t most)
{
	uint64_t weight = MIN(++*samples + 1, memory);

	*mean = (*mean * (weight - 1) + CLAMP(sample, least, most)) / weight;
	assert(least <= *mean && *mean <= most);
}

void bioq_params_saw_positioning(struct bioq_params *params, uint64_t ns)
{
	uint64_t outlier_ns = 3 * MAX(params->positioning_ns, TYPICAL_POSITIONING_NS);

	if (ns < STALL_NS)
		average_in(&params->positioning_ns, &params->positioning_samples, 32,
			   MIN(ns, outlier_ns), POSITIONING_NS_MIN, POSITIONING_NS_MAX);
}

void bioq_params_saw_transfer(struct bioq_params *params, uint64_t bytes, uint64_t ns)
{
	params->sample_bytes += bytes;
	params->sample_ns += ns;
	if (params->sample_bytes < READ_AHEAD_BYTES_MAX)
		return;
	average_in(&params->bytes_per_s, &params->rate_samples, 8,
		   (uint64_t)((double)params->sample_bytes * NS_PER_S /
			      (double)(params->sample_ns + 1)),
		   BYTES_PER_S_MIN, BYTES_PER_S_MAX);
	params->sample_bytes = params->sample_ns = 0;
}

void bioq_params_saw_flush(struct bioq_params *params, uint64_t ns)
{
	average_in(&params->flush_ns, &params->flush_samples, 8, ns, 0, STALL_NS);
}

void bioq_params_saw_choice(struct bioq_params *params, uint32_t rank)
{
	params->deepest_choice = MAX(params->deepest_choice, rank);
	if (++params->choice_count < CHOICES_PER_SAMPLE)
		return;
	params->useful_depth = params->deepest_choice;
	params->choice_count = params->deepest_choice = 0;
}
