/* pacer.h - feeds a drive's write cache no faster than the platter empties it.
 *
 * A cached write is acknowledged at once and paid for later, by whoever meets the full cache.  No
 * drive says how full it is, so the pacer keeps a model: each write adds its estimated platter
 * time to a backlog, which runs down while the drive has nothing else to do.
 *
 * The estimate is checked every second or two.  Writes stop until the backlog should be gone, and
 * a flush is sent.  If that takes time, the estimate was short by so much, and is raised.  If not,
 * it may be generous, and is lowered: by 1% at first, and by more, more often, while that holds.
 */
#pragma once

#include "lib/base.h"

struct bioq_pacer {
	bool engaged;
	uint64_t backlog_ns;
	uint64_t seek_back_ns; /* passes before the backlog starts to run down */
	uint64_t unpaced_ns;   /* what was written while it stood aside */

	double ns_per_byte, ns_per_jump;
	double probe_step;
	uint64_t quickest_flush_ns[2]; /* with nothing left to write; by `strayed` */
	unsigned detours;	       /* reads that the head has left the backlog for, in a row */

	/* Since the last flush. */
	uint64_t byte_work_ns, jump_work_ns;
	bool held_back; /* the estimate limited a writer */
	bool strayed;	/* the writes went to more than one place, which some drives log */
	bool tainted;	/* the cache may hold unpaced writes */
};

void bioq_pacer_init(struct bioq_pacer *pacer);
void bioq_pacer_engage(struct bioq_pacer *pacer, bool engaged);

/* How long the drive must be left to itself before a write may go; 0 if not at all. */
uint64_t bioq_pacer_delay_ns(struct bioq_pacer *pacer, uint64_t backlog_max_ns);

/* Whether a flush must go before the next write. */
bool bioq_pacer_wants_flush(const struct bioq_pacer *pacer);

/* Each returns the drive time that it adds to what is owed, for somebody to be charged. */
uint64_t bioq_pacer_write(struct bioq_pacer *pacer, uint64_t bytes, bool jumps);
uint64_t bioq_pacer_seek_back(struct bioq_pacer *pacer, uint64_t positioning_ns);

/* The drive has finished its last read, and turns to its cache unless another comes at once. */
void bioq_pacer_note_detour(struct bioq_pacer *pacer);

/* The drive had this long for its cache.  Returns the part that was not needed for it. */
uint64_t bioq_pacer_drain(struct bioq_pacer *pacer, uint64_t ns, bool idle);

/* A flush took `total_ns`, which was `unforeseen_ns` more than the backlog.  `trusted` is false if
 * other work got in between. */
void bioq_pacer_flushed(struct bioq_pacer *pacer, uint64_t total_ns, uint64_t unforeseen_ns,
			bool trusted);

static inline uint64_t bioq_pacer_owed_ns(const struct bioq_pacer *pacer)
{
	return pacer->seek_back_ns + pacer->backlog_ns;
}
