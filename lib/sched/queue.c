#include "lib/sched/queue.h"

/* `position` never passes a request of the open batch, so moving it leaves their order alone. */
static int compare_in_batch(const struct bioq_req *a, const struct bioq_req *b)
{
	uint64_t position = a->inner.queue->position;

	return a->offset != b->offset ? compare_u64(a->offset - position, b->offset - position)
				      : compare_u64(a->inner.serial, b->inner.serial);
}

BIOQ_TREE(bioq_batch, bioq_req, inner.batch_node, compare_in_batch)

void bioq_queue_init(struct bioq_queue *queue, bool lowest_first)
{
	*queue = (struct bioq_queue){ .lowest_first = lowest_first, .batch_number = 1 };
	TAILQ_INIT(&queue->order);
}

static void move_position(struct bioq_queue *queue, uint64_t offset)
{
	queue->position = queue->lowest_first ? 0 : offset;
}

void bioq_queue_sort_in(struct bioq_queue *queue, struct bioq_req *req)
{
	req->inner.queue = queue;
	req->inner.batch_number = queue->batch_number;
	RB_INSERT(bioq_batch, &queue->open_batch, req);

	struct bioq_req *next = RB_NEXT(bioq_batch, &queue->open_batch, req);

	if (next)
		TAILQ_INSERT_BEFORE(next, req, inner.link);
	else
		TAILQ_INSERT_TAIL(&queue->order, req, inner.link);
	queue->batch_count++;
	queue->length++;
}

void bioq_queue_append_barrier(struct bioq_queue *queue, struct bioq_req *req)
{
	req->inner.queue = queue;
	req->inner.batch_number = queue->batch_number++;
	TAILQ_INSERT_TAIL(&queue->order, req, inner.link);
	RB_INIT(&queue->open_batch);
	queue->barrier = req;
	move_position(queue, req->offset);
	queue->batch_count = 0;
	queue->length++;
}

void bioq_queue_remove(struct bioq_queue *queue, struct bioq_req *req)
{
	if (req == queue->barrier)
		queue->barrier = TAILQ_PREV(req, bioq_req_list, inner.link);
	if (req->inner.batch_number == queue->batch_number)
		RB_REMOVE(bioq_batch, &queue->open_batch, req);
	TAILQ_REMOVE(&queue->order, req, inner.link);
	req->inner.queue = nullptr;
	if (--queue->length == 0)
		queue->batch_count = 0;
}

struct bioq_req *bioq_queue_take(struct bioq_queue *queue)
{
	struct bioq_req *req = bioq_queue_first(queue);
	bool moves = !queue->barrier;

	bioq_queue_remove(queue, req);
	if (moves) {
		const struct bioq_req *next = bioq_queue_first(queue);

		move_position(queue,
			      req->offset + (next ? MIN(next->offset - req->offset, req->bytes)
						  : req->bytes));
	}
	return req;
}
