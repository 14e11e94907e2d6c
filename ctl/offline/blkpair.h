/* blkpair.h - joins blkparse's events into requests.
 *
 * A request starts with a Q event.  It is dispatched at the first D event in its range, and
 * complete when C events have covered the range.  Matching by range handles merges and splits
 * without their events: one C may finish several requests, and one request may take several Cs.
 */
#pragma once

#include "ctl/offline/blkevent.h"

struct blk_pairer;

/* Returns 0 or a negative errno, which blk_pairer_add() passes on. */
typedef int blk_finished_fn(void *context, const char *device, const char *process,
			    const struct bioq_record *record);

struct blk_pairer *blk_pairer_new(blk_finished_fn *finished, void *context);
void blk_pairer_free(struct blk_pairer *pairer);

[[nodiscard]] int blk_pairer_add(struct blk_pairer *pairer, const struct blk_event *event);

/* How many requests have begun and not ended. */
uint64_t blk_pairer_unfinished(const struct blk_pairer *pairer);
