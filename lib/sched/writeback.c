#include "lib/sched/writeback.h"

#include <assert.h>

#include "lib/sched/constants.h"

/* From a fast bus to USB 2; and from a neighbouring sector to a whole seek. */
static constexpr double BYTE_NS_MIN = 0.5;
static constexpr double BYTE_NS_MAX = 40;
static constexpr double JUMP_NS_MIN = 20 * NS_PER_US;
static constexpr double JUMP_NS_MAX = TYPICAL_POSITIONING_NS;

void bioq_writeback_init(struct bioq_writeback *writeback)
{
	*writeback = (struct bioq_writeback){};
	for (unsigned locality = 0; locality <= BIOQ_STREAM; locality++)
		writeback->cost_ns[locality] = (double)(TYPICAL_POSITIONING_NS / 4 >> locality);
	writeback->cost_ns[BIOQ_BYTE_COST] = (double)NS_PER_S / TYPICAL_BYTES_PER_S;
}

static void change_backlog(struct bioq_writeback *writeback, int64_t ns)
{
	writeback->backlog_ns =
		CLAMP(writeback->backlog_ns + ns, -WRITE_SAMPLE_NS, WRITE_BACKLOG_MAX_NS);
}

uint64_t bioq_writeback_add(struct bioq_writeback *writeback, enum bioq_locality locality,
			    bool jumps, uint64_t bytes, double slowdown)
{
	double byte_ns = (double)bytes * writeback->cost_ns[BIOQ_BYTE_COST];
	double jump_ns = jumps ? writeback->cost_ns[locality] : 0;
	double paced_ns = (byte_ns * BYTE_MARGIN + jump_ns * JUMP_MARGIN) * slowdown;

	writeback->sample.estimated_ns[BIOQ_BYTE_COST] += byte_ns;
	writeback->sample.estimated_ns[locality] += jump_ns;
	writeback->sample.total_ns += byte_ns + jump_ns;
	writeback->last_cost_ns = (uint64_t)(byte_ns + jump_ns);
	writeback->unflushed_ns += writeback->last_cost_ns;
	change_backlog(writeback, (int64_t)MAX(paced_ns, byte_ns + jump_ns));

	return writeback->last_cost_ns;
}

/* Each cost takes the part of the error that it had of the estimate.  One slow sample may be a
 * hiccup of the drive's, so a large rise takes two. */
static void learn(struct bioq_writeback *writeback)
{
	const struct bioq_write_sample *sample = &writeback->sample;
	double seen = CLAMP((double)sample->busy_ns / (sample->total_ns + 1), 0.25, 3.0) - 1;
	double error =
		writeback->measured ? MIN(seen, MAX(writeback->last_error, 0.0) + 0.1) * 0.7 : seen;

	writeback->last_error = seen;
	writeback->measured = true;
	for (unsigned i = 0; i < BIOQ_COST_COUNT; i++) {
		double ns = writeback->cost_ns[i] *
			    (1 + error * sample->estimated_ns[i] / (sample->total_ns + 1));

		assert(ns > 0);
		writeback->cost_ns[i] = i == BIOQ_BYTE_COST ? CLAMP(ns, BYTE_NS_MIN, BYTE_NS_MAX)
							    : CLAMP(ns, JUMP_NS_MIN, JUMP_NS_MAX);
	}
}

static void restart_sample(struct bioq_writeback *writeback, enum bioq_cache_level level)
{
	if (level == writeback->sample.level && writeback->sample.busy_ns >= WRITE_SAMPLE_NS)
		learn(writeback);
	writeback->sample = (struct bioq_write_sample){ .level = level };
}

void bioq_writeback_completed(struct bioq_writeback *writeback)
{
	const struct bioq_write_sample *sample = &writeback->sample;

	if (sample->busy_ns >= (sample->level == BIOQ_CACHE_FULL ? WRITE_SAMPLE_NS : CACHE_FILL_NS))
		restart_sample(writeback, BIOQ_CACHE_FULL);
}

void bioq_writeback_drained(struct bioq_writeback *writeback, uint64_t ns,
			    enum bioq_cache_level level)
{
	struct bioq_write_sample *sample = &writeback->sample;

	/* The writers get no credit for it, or they would fill the cache again. */
	writeback->backlog_ns =
		level == BIOQ_CACHE_EMPTY ? 0 : MAX(writeback->backlog_ns - (int64_t)ns, 0);

	writeback->unflushed_ns *= level != BIOQ_CACHE_EMPTY;
	sample->busy_ns += (int64_t)ns;

	/* A read that gets through cuts one stall in two, with hardly a write between. */
	if (level != sample->level || (sample->busy_ns >= WRITE_SAMPLE_NS &&
				       (sample->total_ns > (double)sample->busy_ns / 4 ||
					sample->busy_ns > 2 * CACHE_FILL_NS)))
		restart_sample(writeback, level);
}

void bioq_writeback_return(struct bioq_writeback *writeback, uint64_t seek_ns)
{
	writeback->sample.busy_ns -= (int64_t)seek_ns;
	change_backlog(writeback, (int64_t)seek_ns);
}

void bioq_writeback_busy(struct bioq_writeback *writeback, uint64_t ns)
{
	writeback->sample.busy_ns += (int64_t)ns;
	change_backlog(writeback, -(int64_t)ns);
}

/* Writers keep the time that a late wake-up took from them, but not what they did not want. */
void bioq_writeback_idle(struct bioq_writeback *writeback, uint64_t ns)
{
	int64_t idle_ns = (int64_t)MIN(ns, NS_PER_S);

	change_backlog(writeback, writeback->holding
					  ? -idle_ns
					  : -CLAMP(writeback->backlog_ns, -idle_ns, idle_ns));

	if (writeback->holding || ns > TYPICAL_POSITIONING_NS)
		writeback->sample = (struct bioq_write_sample){};
}
