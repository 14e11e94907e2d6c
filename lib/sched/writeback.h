/* writeback.h - what cached writes cost.
 *
 * A cached write is acknowledged at once and paid for later, by whoever meets a full cache.  So
 * each is charged an estimate in advance.  The estimates add up to a backlog, which runs down while
 * the drive has time for its cache.
 *
 * Costs are measured only while writes keep the drive busy and nothing holds them back, and only
 * between two moments at which the cache was equally full.  They are then what this load really
 * achieves on this drive, whatever its firmware does.
 */
#pragma once

#include "lib/sched/flow.h"

/* A write costs its bytes, and a jump whose price depends on its flow's locality. */
constexpr unsigned BIOQ_BYTE_COST = BIOQ_STREAM + 1;
constexpr unsigned BIOQ_COST_COUNT = BIOQ_BYTE_COST + 1;

enum bioq_cache_level {
	BIOQ_CACHE_EMPTY, /* after a flush or a rest */
	BIOQ_CACHE_LOW,	  /* after a stall, when the firmware turns to reads again */
	BIOQ_CACHE_FULL,
};

struct bioq_writeback {
	double cost_ns[BIOQ_COST_COUNT];
	double last_error;
	bool measured;
	int64_t backlog_ns; /* negative if the writers were kept from time that was theirs */

	uint64_t unflushed_ns; /* the cost of the writes since the last flush */
	uint64_t last_cost_ns;
	bool holding; /* a write waits for the backlog */

	struct bioq_write_sample {
		enum bioq_cache_level level; /* at its start */
		double estimated_ns[BIOQ_COST_COUNT], total_ns;
		int64_t busy_ns;
	} sample;
};

void bioq_writeback_init(struct bioq_writeback *writeback);

/* A write goes to the drive.  Returns its cost.  The backlog grows by that, times `slowdown` and a
 * margin unless that is 0. */
uint64_t bioq_writeback_add(struct bioq_writeback *writeback, enum bioq_locality locality,
			    bool jumps, uint64_t bytes, double slowdown);
void bioq_writeback_completed(struct bioq_writeback *writeback);

/* The head has to come back from a read. */
void bioq_writeback_return(struct bioq_writeback *writeback, uint64_t seek_ns);

/* The drive spent this time on writes, or had it free for them. */
void bioq_writeback_busy(struct bioq_writeback *writeback, uint64_t ns);
void bioq_writeback_idle(struct bioq_writeback *writeback, uint64_t ns);

/* It spent this time on its cache while a read or a flush waited, which left it at `level`. */
void bioq_writeback_drained(struct bioq_writeback *writeback, uint64_t ns,
			    enum bioq_cache_level level);
