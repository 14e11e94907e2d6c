#include "ctl/offline/blkpair.h"

#include <stdio.h>

#include "ctl/alloc.h"

/* Far above any kernel's queues.  Past it the oldest is dropped: its C event was lost. */
static constexpr uint32_t PENDING_MAX = 1 << 17;

struct pending {
	RB_ENTRY(pending) by_offset;
	TAILQ_ENTRY(pending) by_age;
	uint64_t device;
	enum bioq_op op;
	uint64_t offset;
	uint64_t serial;

	/* A flush counts as one byte at offset 0. */
	uint64_t bytes;
	uint64_t undispatched_bytes;
	uint64_t unfinished_bytes;

	uint64_t arrived_ns;
	uint64_t dispatched_ns;
	int error;
	bool fua;
	char process[BIOQ_NAME_SIZE];
};

struct blk_pairer {
	blk_finished_fn *finished;
	void *context;
	RB_HEAD(tree, pending) tree;
	TAILQ_HEAD(, pending) list;
	uint64_t begun, ended, dropped;
	uint64_t longest_bytes[BIOQ_OP_COUNT];
	bool has_queue_events;
};

static int compare_offsets(const struct pending *a, const struct pending *b)
{
	return compare_u64(a->device, b->device) ?: compare_u64(a->op, b->op) ?: compare_u64(a->offset, b->offset) ?: compare_u64(a->serial, b->serial);
}

BIOQ_TREE(tree, pending, by_offset, compare_offsets)

struct blk_pairer *blk_pairer_new(blk_finished_fn *finished, void *context)
{
	struct blk_pairer *pairer = xcalloc(1, sizeof(*pairer));

	pairer->finished = finished;
	pairer->context = context;
	TAILQ_INIT(&pairer->list);
	return pairer;
}

void blk_pairer_free(struct blk_pairer *pairer)
{
	struct pending *pending, *next;

	TAILQ_FOREACH_SAFE(pending, &pairer->list, by_age, next)
		free(pending);
	free(pairer);
}

uint64_t blk_pairer_unfinished(const struct blk_pairer *pairer)
{
	return pairer->begun - pairer->ended;
}

static uint64_t device_of(const struct blk_event *event)
{
	return (uint64_t)event->major << 32 | event->minor;
}

static void remove_pending(struct blk_pairer *pairer, struct pending *pending)
{
	RB_REMOVE(tree, &pairer->tree, pending);
	TAILQ_REMOVE(&pairer->list, pending, by_age);
	free(pending);
}

static void begin(struct blk_pairer *pairer, const struct blk_event *event, enum bioq_op op)
{
	struct pending *pending = xcalloc(1, sizeof(*pending));
	bool is_flush = op == BIOQ_OP_FLUSH;
	uint64_t bytes = is_flush ? 1 : event->bytes;

	*pending = (struct pending){
		.device = device_of(event),
		.op = op,
		.offset = is_flush ? 0 : event->offset,
		.serial = ++pairer->begun,
		.bytes = bytes,
		.undispatched_bytes = bytes,
		.unfinished_bytes = bytes,
		.arrived_ns = event->time_ns,
		.dispatched_ns = event->time_ns,
		.fua = event->fua && !is_flush,
	};
	memcpy(pending->process, event->process, sizeof(pending->process));
	RB_INSERT(tree, &pairer->tree, pending);
	TAILQ_INSERT_TAIL(&pairer->list, pending, by_age);
	pairer->longest_bytes[op] = MAX(pairer->longest_bytes[op], bytes);

	if (blk_pairer_unfinished(pairer) - pairer->dropped > PENDING_MAX) {
		remove_pending(pairer, TAILQ_FIRST(&pairer->list));
		pairer->dropped++;
	}
}

static int finish(struct blk_pairer *pairer, struct pending *pending, const struct blk_event *event)
{
	uint64_t completed_ns = MAX(event->time_ns, pending->dispatched_ns);
	struct bioq_record record = {
		.op = pending->op,
		.error = pending->error,
		.offset = pending->offset,
		.bytes = pending->op == BIOQ_OP_FLUSH ? 0 : pending->bytes,
		.timing = { pending->arrived_ns, pending->dispatched_ns,
			    .completed_ns = completed_ns },
		.flags = pending->fua ? BIOQ_REQ_FUA : 0,
	};
	char device[24];

	snprintf(device, sizeof(device), "%u,%u", event->major, event->minor);

	int code = pairer->finished(pairer->context, device, pending->process, &record);

	remove_pending(pairer, pending);
	pairer->ended++;
	return code;
}

/* A D or a C covers `bytes` of the request. */
static int cover(struct blk_pairer *pairer, struct pending *pending, const struct blk_event *event,
		 uint64_t bytes)
{
	if (event->action == 'D') {
		if (pending->undispatched_bytes == pending->bytes)
			pending->dispatched_ns = MAX(event->time_ns, pending->arrived_ns);
		pending->undispatched_bytes -= MIN(bytes, pending->undispatched_bytes);
		return 0;
	}
	pending->error = pending->error ?: event->error;
	pending->unfinished_bytes -= MIN(bytes, pending->unfinished_bytes);
	return pending->unfinished_bytes ? 0 : finish(pairer, pending, event);
}

static struct pending *find_first_from(struct blk_pairer *pairer, const struct blk_event *event,
				       enum bioq_op op, uint64_t offset)
{
	struct pending key = { .device = device_of(event), .op = op, .offset = offset };

	return RB_NFIND(tree, &pairer->tree, &key);
}

static bool is_same_device_and_op(const struct pending *pending, const struct blk_event *event,
				  enum bioq_op op)
{
	return pending && pending->device == device_of(event) && pending->op == op;
}

/* A request with the event's exact offset and size is the best match. */
static struct pending *find_exact(struct blk_pairer *pairer, const struct blk_event *event)
{
	struct pending *each = find_first_from(pairer, event, event->op, event->offset);

	for (; is_same_device_and_op(each, event, event->op) && each->offset == event->offset;
	     each = RB_NEXT(tree, &pairer->tree, each))
		if (each->bytes == event->bytes &&
		    (event->action == 'C' || each->undispatched_bytes))
			return each;
	return nullptr;
}

/* Each byte of the event counts for one request, though several may have asked for it. */
static int cover_range(struct blk_pairer *pairer, const struct blk_event *event)
{
	uint64_t from = event->offset, end = event->offset + event->bytes;
	uint64_t back_bytes = MIN(from, pairer->longest_bytes[event->op]);
	struct pending *each = find_exact(pairer, event), *next;
	int code = 0;

	if (each)
		return cover(pairer, each, event, event->bytes);
	for (each = find_first_from(pairer, event, event->op, from - back_bytes);
	     !code && from < end && is_same_device_and_op(each, event, event->op) &&
	     each->offset < end;
	     each = next) {
		uint64_t to = MIN(end, each->offset + each->bytes);

		next = RB_NEXT(tree, &pairer->tree, each);
		if (to <= from || (event->action == 'D' && !each->undispatched_bytes))
			continue;
		code = cover(pairer, each, event, to - MAX(from, each->offset));
		from = to;
	}
	return code;
}

/* One flush completes all that were queued when it was dispatched.  md and dm trace no flush of
 * their own: there the write completes with its preflush flag still set. */
static int cover_flushes(struct blk_pairer *pairer, const struct blk_event *event)
{
	struct pending *each = find_first_from(pairer, event, BIOQ_OP_FLUSH, 0), *next;
	int code = 0;

	if (event->action == 'C' && event->op == BIOQ_OP_WRITE &&
	    is_same_device_and_op(each, event, BIOQ_OP_FLUSH))
		return cover(pairer, each, event, 1);
	for (; !code && is_same_device_and_op(each, event, BIOQ_OP_FLUSH); each = next) {
		next = RB_NEXT(tree, &pairer->tree, each);
		if (event->action == 'D' || !each->undispatched_bytes)
			code = cover(pairer, each, event, 1);
	}
	return code;
}

int blk_pairer_add(struct blk_pairer *pairer, const struct blk_event *event)
{
	/* A trace may have been recorded without Q events: then requests begin at D. */
	pairer->has_queue_events |= event->action == 'Q';
	if (event->action == (pairer->has_queue_events ? 'Q' : 'D')) {
		if (event->preflush)
			begin(pairer, event, BIOQ_OP_FLUSH);
		if (event->bytes)
			begin(pairer, event, event->op);
	}
	if (event->action == 'Q')
		return 0;

	int code = event->preflush ? cover_flushes(pairer, event) : 0;

	return code || !event->bytes ? code : cover_range(pairer, event);
}
