/* request.h - one operation on a range of a drive, from its arrival to its answer. */
#pragma once

#include "lib/sched/index.h"

enum bioq_op {
	BIOQ_OP_READ,
	BIOQ_OP_WRITE,
	BIOQ_OP_FLUSH,
	BIOQ_OP_TRIM,
	BIOQ_OP_ZERO,
	BIOQ_OP_EXTENTS, /* asks which parts of the range are holes */
	BIOQ_OP_COUNT,
};

enum bioq_req_flag {
	BIOQ_REQ_FUA = 1 << 0,	      /* durable when answered */
	BIOQ_REQ_NO_HOLE = 1 << 1,    /* zero: keep the space allocated */
	BIOQ_REQ_FAST_ZERO = 1 << 2,  /* zero: ENOTSUP unless faster than writing */
	BIOQ_REQ_ONE_EXTENT = 1 << 3, /* extents: the first is enough */
};

/* What a request can wait for before it is sent to the drive. */
enum bioq_cause {
	BIOQ_CAUSE_OTHER_EXPORT, /* another export had the drive */
	BIOQ_CAUSE_STREAM,  /* a stream of its own export had it; for a stream, any other flow */
	BIOQ_CAUSE_BACKLOG, /* its own stream, or its export's scattered requests */
	BIOQ_CAUSE_ANTICIPATION, /* the drive was kept idle for another flow */
	BIOQ_CAUSE_FLUSH,
	BIOQ_CAUSE_OVERLAP,
	BIOQ_CAUSE_RATE_LIMIT,
	BIOQ_CAUSE_BUFFER, /* memory for its data */
	BIOQ_CAUSE_COUNT,
};

/* Where a request's time went.  wait_ns[] adds up to dispatched_ns - arrived_ns. */
struct bioq_timing {
	uint64_t arrived_ns;
	uint64_t dispatched_ns; /* when its first byte went to the drive */
	uint64_t completed_ns;
	uint64_t wait_ns[BIOQ_CAUSE_COUNT];
	uint32_t overtaken; /* by how many later arrivals */
	uint32_t behind_id; /* the other export that last had the drive as it waited; 0: none */
	bool behind_stream; /* ... and whether for a stream */
	bool in_stream;	    /* it was served as part of a stream */
};

struct bioq_tenant;
TAILQ_HEAD(bioq_req_list, bioq_req);

enum bioq_req_place {
	BIOQ_NOWHERE, /* in flight, or done */
	BIOQ_QUEUED,
	BIOQ_CAPPED,
	BIOQ_AT_GATE,
	BIOQ_PARKED,
};

/* The scheduler's own part of a request. */
struct bioq_req_inner {
	uint64_t serial;
	struct bioq_flow *flow;
	enum bioq_req_place place;
	struct bioq_req_list *list; /* that `link` is on, unless it is the gate's or a queue's */
	TAILQ_ENTRY(bioq_req) link, tenant_link, unsent_link;
	struct bioq_index_node arrival;
	bool cached;	  /* the drive may acknowledge it from its write cache */
	bool jumps;	  /* it does not begin where an earlier request ended */
	bool far;	  /* ... nor near there */
	bool provoked;	  /* it came right after an answer to another flow */
	bool light;	  /* its flow was light when it was queued */
	bool expedited;	  /* it is overdue, or another flow waits for it */
	bool started;	  /* its wait is over */
	bool unmergeable; /* it was in a merged command that failed */
	unsigned inflight_pieces;
	uint64_t sent_bytes;

	/* The gate's. */
	bool gated; /* it has entered */
	struct bioq_index_node range;
	struct bioq_req *blocker;
	struct bioq_req_list waiters;

	/* The queue's. */
	struct bioq_queue *queue;
	uint64_t batch_number;
	RB_ENTRY(bioq_req) batch_node;
};

struct bioq_req {
	/* Set by the submitter. */
	struct bioq_tenant *tenant;
	enum bioq_op op;
	unsigned flags;
	uint64_t offset; /* on the drive; a flush has no range */
	uint64_t bytes;

	/* Valid once it is done. */
	int error; /* 0 or a negative errno */
	struct bioq_timing timing;

	struct bioq_req_inner inner; /* need not be cleared */
};

/* Whether later requests that overlap this one are waiting for it. */
static inline bool bioq_req_blocks_others(const struct bioq_req *req)
{
	return !TAILQ_EMPTY(&req->inner.waiters);
}

/* "read", "write", "flush", "trim", "zero", "extents". */
const char *bioq_op_name(enum bioq_op op);

/* "other_export", "stream", "backlog", "anticipation", "flush", "overlap", "rate_limit",
 * "buffer". */
const char *bioq_cause_name(enum bioq_cause cause);

static inline bool bioq_op_modifies(enum bioq_op op)
{
	return op == BIOQ_OP_WRITE || op == BIOQ_OP_TRIM || op == BIOQ_OP_ZERO;
}

static inline bool bioq_op_moves_data(enum bioq_op op)
{
	return op == BIOQ_OP_READ || op == BIOQ_OP_WRITE;
}

static inline bool bioq_req_is_durable(const struct bioq_req *req)
{
	return req->op == BIOQ_OP_FLUSH || req->flags & BIOQ_REQ_FUA;
}

static inline void bioq_req_link(struct bioq_req *req, struct bioq_req_list *list, bool first)
{
	req->inner.list = list;
	if (first)
		TAILQ_INSERT_HEAD(list, req, inner.link);
	else
		TAILQ_INSERT_TAIL(list, req, inner.link);
}
