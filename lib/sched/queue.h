/* queue.h - the batched-sort queue, after FreeBSD's bioq.
 *
 * - Requests are ordered by the unsigned difference offset - position; equal keys keep arrival
 *   order.  That is a one-way elevator, which starts again from the lowest offset.
 * - Taking the first request moves `position` to its end, but only while no barrier is queued.  If
 *   the next request starts inside it, `position` stops there, which keeps the order sorted.
 * - A barrier goes to the tail, sets `position` to its own offset and resets the count.  Later
 *   requests sort only behind the newest barrier.
 * - Each sorted insertion adds one to the count, which also resets when the queue empties.  Closing
 *   a batch by its count is the policy's business.
 *
 * All requests are on one list, in order.  Those behind the newest barrier are in a tree as well,
 * which finds the place for an insertion in O(log n).
 */
#pragma once

#include "lib/sched/request.h"

struct bioq_queue {
	struct bioq_req_list order;
	RB_HEAD(bioq_batch, bioq_req) open_batch;
	struct bioq_req *barrier; /* the newest, while it is queued */
	uint64_t position;
	uint64_t batch_number;
	uint64_t batch_count;
	uint64_t length;
	bool lowest_first; /* `position` stays at 0, so that a straggler goes next */
};

void bioq_queue_init(struct bioq_queue *queue, bool lowest_first);
void bioq_queue_sort_in(struct bioq_queue *queue, struct bioq_req *req);
void bioq_queue_append_barrier(struct bioq_queue *queue, struct bioq_req *req);

/* Takes the first request, to be served. */
struct bioq_req *bioq_queue_take(struct bioq_queue *queue);

/* Takes any request out, leaving `position` and the order of the others alone. */
void bioq_queue_remove(struct bioq_queue *queue, struct bioq_req *req);

static inline struct bioq_req *bioq_queue_first(const struct bioq_queue *queue)
{
	return TAILQ_FIRST(&queue->order);
}
