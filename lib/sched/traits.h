/* traits.h - what is learned of a drive from its completions.  Nothing is sent to find it out. */
#pragma once

#include "lib/base.h"

/* A completion that took this long was a spin-up or an error recovery, and teaches nothing. */
#define BIOQ_STALL_NS (500 * NS_PER_MS)

enum {
	BIOQ_RECENT_REGIONS = 64
};

struct bioq_traits {
	/* These two start as a typical disk's. */
	uint64_t positioning_ns; /* seek and rotation, with nothing for the firmware to choose from
				  */
	uint64_t bytes_per_s;
	uint32_t useful_depth; /* how many commands the firmware chooses among; 0: unknown */
	bool seekless;

	uint64_t positioning_samples, rate_samples;
	uint64_t run_bytes, run_ns;
	uint32_t choices_seen, deepest_choice;
	uint32_t slow_jumps;  /* a bit for each of the last 32 */
	uint8_t quick_writes; /* likewise for the last 8 */
	uint64_t lead_ns;     /* over the fastest disk, doing the same work */
	uint64_t jumps_seen, hints_seen;
	uint64_t recent_regions[BIOQ_RECENT_REGIONS];
};

void bioq_traits_init(struct bioq_traits *traits);

/* Notes a visit, and says whether it is far from all recent ones: no cache would have held it. */
bool bioq_traits_visit(struct bioq_traits *traits, uint64_t offset);

/* Whether a command kept the drive busy for longer than it would have without positioning. */
bool bioq_traits_shows_seek(uint64_t bytes, uint64_t busy_ns);

/* A read that a disk would have had to move its head for. */
void bioq_traits_saw_jump(struct bioq_traits *traits, bool slow);

/* Weaker evidence, which counts only until reads have given theirs. */
void bioq_traits_saw_hint(struct bioq_traits *traits, bool slow);

/* Any read or write, done `elapsed_ns` after the one before.  This tells a fast drive also where
 * nothing is far: in a small file, or under a load of streams. */
void bioq_traits_saw_work(struct bioq_traits *traits, uint64_t bytes, bool scattered,
			  uint64_t elapsed_ns);

/* Only a drive that seeks has a reason to pass a command over, again and again. */
void bioq_traits_saw_starvation(struct bioq_traits *traits);

void bioq_traits_saw_positioning(struct bioq_traits *traits, uint64_t bytes, uint64_t busy_ns);
void bioq_traits_saw_transfer(struct bioq_traits *traits, uint64_t bytes, uint64_t ns);

/* Other work is mixed in with the transfer being timed. */
static inline void bioq_traits_drop_transfer(struct bioq_traits *traits)
{
	traits->run_bytes = traits->run_ns = 0;
}

/* With all the commands inside that it was allowed, the drive finished the `rank`th oldest. */
void bioq_traits_saw_choice(struct bioq_traits *traits, uint32_t rank);

/* A write without FUA, to a drive with no other command inside. */
void bioq_traits_saw_write(struct bioq_traits *traits, uint64_t bytes, uint64_t ns);

static inline bool bioq_traits_caches_writes(const struct bioq_traits *traits)
{
	return __builtin_popcount(traits->quick_writes) >= 6;
}

static inline uint64_t bioq_traits_transfer_ns(const struct bioq_traits *traits, uint64_t bytes)
{
	return (uint64_t)((double)bytes * NS_PER_S / (double)traits->bytes_per_s);
}

static inline uint64_t bioq_traits_bytes_in(const struct bioq_traits *traits, uint64_t ns)
{
	return (uint64_t)((double)ns * (double)traits->bytes_per_s / NS_PER_S);
}
