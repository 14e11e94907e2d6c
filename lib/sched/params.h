/* params.h - a drive's parameters, estimated from its completions.  Nothing is sent to find them.
 */
#pragma once

#include "lib/sched/constants.h"

struct bioq_params {
	uint64_t positioning_ns; /* seek and rotation, with nothing to choose from */
	uint64_t bytes_per_s;
	uint64_t flush_ns;     /* of a flush with next to nothing to write */
	uint32_t useful_depth; /* how many commands the firmware chooses among; 0: unknown */

	uint64_t positioning_samples, rate_samples, flush_samples;
	uint64_t sample_bytes, sample_ns;
	uint32_t choice_count, deepest_choice;
};

void bioq_params_init(struct bioq_params *params);
void bioq_params_saw_positioning(struct bioq_params *params, uint64_t ns);
void bioq_params_saw_transfer(struct bioq_params *params, uint64_t bytes, uint64_t ns);
void bioq_params_saw_flush(struct bioq_params *params, uint64_t ns);

/* With a full queue, the drive finished the `rank`th oldest command. */
void bioq_params_saw_choice(struct bioq_params *params, uint32_t rank);

static inline bool bioq_params_nonrot(const struct bioq_params *params)
{
	return params->positioning_ns < NONROT_POSITIONING_NS;
}

static inline uint64_t bioq_params_transfer_ns(const struct bioq_params *params, uint64_t bytes)
{
	return (uint64_t)((double)bytes * NS_PER_S / (double)params->bytes_per_s);
}

static inline uint64_t bioq_params_bytes_in(const struct bioq_params *params, uint64_t ns)
{
	return (uint64_t)((double)ns * (double)params->bytes_per_s / NS_PER_S);
}
