/* mechanism.h - the state of a modelled drive, shared by its interface and its firmware. */
#pragma once

#include "lib/model/platter.h"

enum {
	READ_SEGMENTS = 64,
	DIRTY_RUNS_MAX = 256,
};

TAILQ_HEAD(model_cmds, bioq_model_cmd);

/* A stretch of the platter that is in the read buffer. */
struct read_segment {
	uint64_t start;
	uint64_t end;
	uint64_t used_ns;
};

/* Adjacent bytes in the write cache. */
struct dirty_run {
	uint64_t start;
	uint64_t offset;
	uint64_t bytes;
};

struct bioq_model {
	struct bioq_model_spec spec;
	uint64_t now_ns;
	uint64_t frozen_until_ns;
	uint64_t rethink_ns; /* the end of a pause, or BIOQ_NEVER */

	/* The interface. */
	struct model_cmds outside;   /* not admitted yet */
	struct model_cmds answering; /* on the bus, in the order of done_ns */
	struct model_cmds finished;
	uint64_t inside; /* admitted and not finished */
	bool flushing;
	uint64_t bus_free_ns;

	/* The firmware's queues, oldest first. */
	struct model_cmds for_head;
	struct model_cmds for_room; /* writes that the cache cannot take yet */
	struct bioq_model_cmd *flush;

	/* The head. */
	struct platter platter;
	uint64_t place;
	uint64_t started_ns;
	uint64_t busy_until_ns;		/* BIOQ_NEVER: it is free */
	struct bioq_model_cmd *serving; /* or nullptr */
	uint64_t destaging_bytes;

	/* Reading ahead: at filling_ns the head is at the end of `filling`, and reads on. */
	struct read_segment *filling; /* or nullptr */
	uint64_t filling_ns;
	uint64_t fill_limit;
	uint64_t linger_until_ns;
	uint64_t prefetch_until_ns;
	struct read_segment segments[READ_SEGMENTS];

	/* The write cache. */
	uint64_t dirty_bytes;
	uint64_t last_write_end;
	bool wrote_scattered; /* since the last flush */
	unsigned run_count;
	struct dirty_run runs[DIRTY_RUNS_MAX];
};

/* Finishes `cmd` once its data, which could start to move at from_ns, has crossed the bus. */
void bioq_model_answer(struct bioq_model *model, struct bioq_model_cmd *cmd, uint64_t from_ns);

/* Takes a command that has been admitted to a spinning drive. */
void bioq_firmware_accept(struct bioq_model *model, struct bioq_model_cmd *cmd);

/* Ends the head's work if that is due, and gives a free head more. */
void bioq_firmware_run(struct bioq_model *model);
