/* lost_writes.h - makes sure that no flush succeeds over writes that may have been lost.
 *
 * A device acknowledges a write from its volatile cache.  If it then loses that cache, as a remote
 * server does in a restart, its next flush succeeds although the data is gone.  So each loss of
 * unflushed writes starts a new epoch, much as the kernel's errseq_t counts writeback errors:
 *
 *   - Every client's first flush in a new epoch fails, once.  So does that of a client that
 *     connects later, unless another client of its export has been reported already.
 *   - A write sent in several parts fails if the epoch changed after its first was acknowledged.
 *
 * A remote server may offer neither flush nor FUA.  Its writes then count as unflushed for good.
 *
 * A flush that the device itself fails is worse, since nobody can tell what was lost: every later
 * one fails too, until the device is opened again.  All calls come from the drive's thread.
 */
#pragma once

#include "lib/base.h"

/* One for each drive.  Zero it, and set the name. */
struct lost_writes {
	const char *drive_name; /* for the log */
	uint64_t acked;		/* counts writes acknowledged from the cache */
	uint64_t settled;	/* how many of them are flushed, or known to be lost */
	uint64_t epoch;
	uint64_t reported_epoch; /* to any client */
	bool flushed; /* at least once since the device was opened, or may have lost its cache */
	bool flush_failed;
	bool cannot_flush; /* set by the backend: neither a flush nor FUA empties the cache */
};

/* The last epoch that a client, or any client of an export, has been told of.  A new client
 * copies its export's. */
struct loss_cursor {
	uint64_t epoch;
};

/* One for each write request, zeroed. */
struct write_mark {
	bool acked;
	uint64_t first_epoch;
};

/* The device has acknowledged a write, or a part of it. */
static inline void lost_writes_note_write(struct lost_writes *lost, struct write_mark *mark,
					  bool fua)
{
	if (fua && !lost->cannot_flush)
		return;
	lost->acked++;
	if (!mark->acked)
		*mark = (struct write_mark){ true, lost->epoch };
}

/* Whether a write must fail although the device has acknowledged all its parts. */
static inline bool lost_writes_is_torn(const struct lost_writes *lost,
				       const struct write_mark *mark)
{
	return mark->acked && mark->first_epoch != lost->epoch;
}

/* Call it as a flush is sent, and give the result to lost_writes_end_flush(). */
static inline uint64_t lost_writes_begin_flush(const struct lost_writes *lost)
{
	return lost->acked;
}

void lost_writes_end_flush(struct lost_writes *lost, uint64_t covered, int error);

/* The device may have lost whatever it had not flushed. */
void lost_writes_note_cache_loss(struct lost_writes *lost);

/* The device has been opened. */
void lost_writes_note_open(struct lost_writes *lost);

/* The cursor of a new export, which has lost nothing. */
struct loss_cursor lost_writes_cursor(const struct lost_writes *lost);

/* The result of a client's flush that the device has done: 0 or -EIO.  `submitted` is the client's
 * cursor as it was when the flush arrived.  Advances the other two. */
[[nodiscard]] int lost_writes_check_flush(struct lost_writes *lost, struct loss_cursor submitted,
					  struct loss_cursor *client, struct loss_cursor *export);

/* Whether the cache may hold a write.  Until the first flush, that may be a crashed daemon's. */
bool lost_writes_needs_flush(const struct lost_writes *lost);

/* Whether a flush has failed, or writes were lost and no client has been told. */
bool lost_writes_unresolved(const struct lost_writes *lost);
