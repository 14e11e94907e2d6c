/* command.h - a command, from the requests that it is made of until the drive has answered. */
#pragma once

#include "lib/sched/flow.h"
#include "lib/sched/sched.h"

/* What a command's time in the drive says about its cost. */
enum bioq_command_kind {
	BIOQ_DIRECT,  /* a read or trim: all of it */
	BIOQ_CACHED,  /* a write: little, since the platter gets it later */
	BIOQ_DURABLE, /* a flush, or a write with FUA: it may include others' cached writes */
	BIOQ_COMMAND_KIND_COUNT,
};

struct bioq_command {
	TAILQ_ENTRY(bioq_command) link;
	struct bioq_req *first;
	struct bioq_flow *flow;
	enum bioq_command_kind kind;
	bool express;
	bool sorted;	    /* it was chosen among others, so its seek is short */
	bool follows_write; /* the head is likely to be at the cache's business */
	uint64_t sent_ns, completions_before;
	uint64_t budget_ns; /* what it takes of the in-flight budget */
	struct bioq_cmd public;
};

TAILQ_HEAD(bioq_command_list, bioq_command);

struct bioq_inflight {
	struct bioq_command_list commands; /* oldest first */
	unsigned count, express_count, count_of[BIOQ_COMMAND_KIND_COUNT];
	uint64_t budget_ns;
	uint64_t completion_count;
};

/* A command is one piece of one request, or whole requests end to end. */
void bioq_command_begin(struct bioq_command *command, struct bioq_req *req, uint64_t bytes);
bool bioq_command_can_merge(const struct bioq_command *command, const struct bioq_req *req,
			    uint32_t sector_bytes, uint64_t limit_bytes);
void bioq_command_append(struct bioq_command *command, struct bioq_req *req, uint64_t bytes);

void bioq_inflight_add(struct bioq_inflight *inflight, struct bioq_command *command);
void bioq_inflight_remove(struct bioq_inflight *inflight, struct bioq_command *command);

/* A read or write that is not aligned goes whole and alone. */
static inline bool bioq_req_is_aligned(const struct bioq_req *req, uint32_t sector_bytes)
{
	return !((req->offset | req->bytes) & (sector_bytes - 1));
}
