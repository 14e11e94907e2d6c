/* record.h - a client's finished request, as recorded in statistics and traces. */
#pragma once

#include <errno.h>
#include <string.h>

#include "lib/sched/request.h"

struct bioq_record {
	enum bioq_op op;
	int error;	 /* 0 or a negative errno */
	uint64_t offset; /* on the drive */
	uint64_t bytes;
	struct bioq_timing timing;
	unsigned flags; /* enum bioq_req_flag */
};

static inline struct bioq_record bioq_record_of(const struct bioq_req *req)
{
	return (struct bioq_record){
		.op = req->op,
		.error = req->error,
		.offset = req->offset,
		.bytes = req->bytes,
		.timing = req->timing,
		.flags = req->flags,
	};
}

static inline uint64_t bioq_queue_ns(const struct bioq_record *record)
{
	return record->timing.dispatched_ns - record->timing.arrived_ns;
}

static inline uint64_t bioq_drive_ns(const struct bioq_record *record)
{
	return record->timing.completed_ns - record->timing.dispatched_ns;
}

static inline uint64_t bioq_total_ns(const struct bioq_record *record)
{
	return record->timing.completed_ns - record->timing.arrived_ns;
}

/* Moves the record to a clock that is `offset_ns` ahead. */
static inline void bioq_record_shift(struct bioq_record *record, uint64_t offset_ns)
{
	record->timing.arrived_ns += offset_ns;
	record->timing.dispatched_ns += offset_ns;
	record->timing.completed_ns += offset_ns;
}

/* Declining a fast zero, or dropping the request of a client that has left, is not a failure. */
static inline bool bioq_record_failed(const struct bioq_record *record)
{
	return record->error && record->error != -ENOTSUP && record->error != -ECANCELED;
}

/* The reverse of bioq_op_name(); false if there is no such operation. */
static inline bool bioq_op_from_name(const char *name, enum bioq_op *op)
{
	for (*op = 0; *op < BIOQ_OP_COUNT; (*op)++)
		if (strcmp(name, bioq_op_name(*op)) == 0)
			return true;
	return false;
}
