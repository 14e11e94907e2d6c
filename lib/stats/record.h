/* record.h - a client's finished request, as statistics and traces know it. */
#pragma once

#include "lib/sched/request.h"

struct bioq_record {
	enum bioq_op op;
	int error;	 /* 0 or a negative errno */
	uint64_t offset; /* on the drive */
	uint64_t bytes;
	struct bioq_timing timing;
};

static inline struct bioq_record bioq_record_of(const struct bioq_req *req)
{
	return (struct bioq_record){ req->op, req->error, req->offset, req->bytes, req->timing };
}
