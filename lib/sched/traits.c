#include "lib/sched/traits.h"

#include <string.h>

#define TYPICAL_POSITIONING_NS (12 * NS_PER_MS)
#define TYPICAL_BYTES_PER_S UINT64_C(200000000)
#define SLOW_BUS_BYTES_PER_S UINT64_C(400000000)

/* The fastest disks average twice this, even with a full queue to choose from. */
#define SHORTEST_POSITIONING_NS NS_PER_MS

/* No disk keeps up either of these for longer than its cache lasts. */
#define FASTEST_DISK_BYTES_PER_S UINT64_C(560000000)
#define FASTEST_SCATTERED_NS (250 * NS_PER_US)
#define LEAD_TO_JUDGE_NS (100 * NS_PER_MS)
#define LEAD_TO_OVERRULE_NS NS_PER_S /* if it has seemed to seek */

#define REGION_BYTES (4 * MIB) /* more than a drive reads ahead */
#define RUN_BYTES (4 * MIB)    /* for one sample of the transfer rate */

enum {
	JUMPS_TO_JUDGE = 4,
	CHOICES_TO_JUDGE = 64,
};

void bioq_traits_init(struct bioq_traits *traits)
{
	*traits = (struct bioq_traits){ .positioning_ns = TYPICAL_POSITIONING_NS,
					.bytes_per_s = TYPICAL_BYTES_PER_S };
	memset(traits->recent_regions, 0x7f, sizeof(traits->recent_regions));
}

static uint64_t *entry_for(struct bioq_traits *traits, uint64_t region)
{
	return &traits->recent_regions[(region * 0x9e3779b97f4a7c15 >> 32) % BIOQ_RECENT_REGIONS];
}

bool bioq_traits_visit(struct bioq_traits *traits, uint64_t offset)
{
	uint64_t region = offset / REGION_BYTES;
	bool far = *entry_for(traits, region) != region &&
		   *entry_for(traits, region - 1) != region - 1;

	*entry_for(traits, region) = region;
	return far;
}

bool bioq_traits_shows_seek(uint64_t bytes, uint64_t busy_ns)
{
	return busy_ns > SHORTEST_POSITIONING_NS + bytes * (NS_PER_S / TYPICAL_BYTES_PER_S);
}

/* Taking a disk for an SSD costs seconds of latency, and the reverse only some throughput.  So a
 * few slow jumps are enough to change our mind, but it takes a long run of fast ones. */
static void judge(struct bioq_traits *traits, bool slow)
{
	traits->slow_jumps = traits->slow_jumps << 1 | slow;
	if (!(traits->slow_jumps & 0xffff) &&
	    traits->jumps_seen + traits->hints_seen >= JUMPS_TO_JUDGE)
		traits->seekless = true;
	else if (slow && !traits->lead_ns && __builtin_popcount(traits->slow_jumps & 0xff) >= 3)
		traits->seekless = false;
}

void bioq_traits_saw_jump(struct bioq_traits *traits, bool slow)
{
	traits->jumps_seen++;
	judge(traits, slow);
}

void bioq_traits_saw_hint(struct bioq_traits *traits, bool slow)
{
	if (traits->jumps_seen >= JUMPS_TO_JUDGE)
		return;
	traits->hints_seen++;
	judge(traits, slow);
}

void bioq_traits_saw_work(struct bioq_traits *traits, uint64_t bytes, bool scattered,
			  uint64_t elapsed_ns)
{
	uint64_t disk_ns = bytes * NS_PER_S / FASTEST_DISK_BYTES_PER_S +
			   (scattered ? FASTEST_SCATTERED_NS : 0);
	uint64_t enough_ns = traits->slow_jumps ? LEAD_TO_OVERRULE_NS : LEAD_TO_JUDGE_NS;

	traits->lead_ns = MIN(saturating_sub(traits->lead_ns + disk_ns, elapsed_ns), enough_ns);
	if (traits->lead_ns == enough_ns) {
		traits->seekless = true;
		traits->slow_jumps = 0;
	}
}

void bioq_traits_saw_starvation(struct bioq_traits *traits)
{
	traits->lead_ns = 0;
	traits->slow_jumps = UINT32_MAX;
	traits->seekless = false;
}

/* The plain mean at first, with the starting guess as one sample; then a moving one. */
static void average_in(uint64_t *mean, uint64_t *samples, uint64_t sample, uint64_t memory)
{
	uint64_t weight = ++*samples + 1;

	weight = MIN(weight, memory);
	*mean = (*mean * (weight - 1) + sample) / weight;
}

void bioq_traits_saw_positioning(struct bioq_traits *traits, uint64_t bytes, uint64_t busy_ns)
{
	uint64_t sample_ns = saturating_sub(busy_ns, bioq_traits_transfer_ns(traits, bytes));
	uint64_t outlier_ns = 3 * MAX(traits->positioning_ns, TYPICAL_POSITIONING_NS);

	if (busy_ns < BIOQ_STALL_NS)
		average_in(&traits->positioning_ns, &traits->positioning_samples,
			   MIN(sample_ns, outlier_ns), 32);
}

void bioq_traits_saw_transfer(struct bioq_traits *traits, uint64_t bytes, uint64_t ns)
{
	if (ns >= BIOQ_STALL_NS)
		return;
	traits->run_bytes += bytes;
	traits->run_ns += ns;
	if (traits->run_bytes < RUN_BYTES || !traits->run_ns)
		return;
	average_in(&traits->bytes_per_s, &traits->rate_samples,
		   1 + (uint64_t)((double)traits->run_bytes * NS_PER_S / (double)traits->run_ns),
		   8);
	bioq_traits_drop_transfer(traits);
}

void bioq_traits_saw_write(struct bioq_traits *traits, uint64_t bytes, uint64_t ns)
{
	bool quick = ns < traits->positioning_ns / 4 + bytes * (NS_PER_S / SLOW_BUS_BYTES_PER_S);

	traits->quick_writes = (uint8_t)(traits->quick_writes << 1 | quick);
}

void bioq_traits_saw_choice(struct bioq_traits *traits, uint32_t rank)
{
	traits->deepest_choice = MAX(traits->deepest_choice, rank);
	if (++traits->choices_seen < CHOICES_TO_JUDGE)
		return;
	traits->useful_depth = traits->deepest_choice;
	traits->choices_seen = traits->deepest_choice = 0;
}
