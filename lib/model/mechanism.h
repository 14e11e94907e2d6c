/* mechanism.h - the state of a modelled drive, shared by its interface and its firmware. */
#pragma once

#include "lib/model/extents.h"

constexpr unsigned READ_SEGMENTS = 64;
constexpr unsigned ACTUATORS_MAX = 2;

TAILQ_HEAD(model_cmds, bioq_model_cmd);

/* A stretch of the platter that is in the read buffer. */
struct read_segment {
	uint64_t start;
	uint64_t end;
	uint64_t used_ns;
};

/* An arm with its head, and the work that waits for it. */
struct actuator {
	struct bioq_model *model;
	struct platter platter;
	struct model_cmds for_head; /* oldest first */
	struct extent_set dirty;

	uint64_t place;
	uint64_t started_ns;
	uint64_t busy_until_ns;		/* BIOQ_NEVER: it is free */
	struct bioq_model_cmd *serving; /* or nullptr */
	uint64_t destaging_bytes;
	bool destaged_last;
	uint64_t written_to; /* the place where its last write ended */

	/* Reading ahead: at filling_ns the head is at the end of `filling`, and reads on. */
	struct read_segment *filling; /* or nullptr */
	uint64_t filling_ns;
	uint64_t fill_limit;
	uint64_t linger_until_ns;
	uint64_t prefetch_until_ns;
	struct read_segment segments[READ_SEGMENTS];
};

struct bioq_model {
	struct bioq_model_spec spec;
	uint64_t now_ns;
	uint64_t frozen_until_ns;
	uint64_t rethink_ns; /* the end of a pause or of a head's work, or BIOQ_NEVER */
	uint64_t busy_ns;    /* summed over the actuators */

	/* The interface. */
	struct model_cmds outside;   /* not admitted yet */
	struct model_cmds answering; /* on the bus, in the order of done_ns */
	struct model_cmds finished;
	uint64_t inflight; /* admitted and not finished */
	bool flushing;
	uint64_t bus_free_ns;

	/* The heads. */
	struct actuator actuators[ACTUATORS_MAX];
	uint64_t actuator_bytes;
	uint64_t held_until_ns; /* by a stall or a flush: no head starts anything */
	uint64_t next_stall_ns;
	uint64_t stall_random, jitter_random;
	uint64_t smr_backlog_ns; /* the cleaning that would empty the media cache */

	/* The write cache. */
	struct model_cmds for_room; /* writes that it cannot take yet, oldest first */
	struct bioq_model_cmd *flush;
	uint64_t last_write_end;
	struct unflushed {
		uint64_t count, bytes;
		bool scattered;
	} unflushed;
	struct extent_pool pool;
	struct extent extents[]; /* spec.cache_extents of them */
};

/* How long a slow trim or zero takes; 0 for any other command. */
uint64_t bioq_model_erase_ns(const struct bioq_model *model, const struct bioq_model_cmd *cmd);

void bioq_firmware_init(struct bioq_model *model);

/* Finishes `cmd` once its data, which could start to move at from_ns, has crossed the bus. */
void bioq_model_answer(struct bioq_model *model, struct bioq_model_cmd *cmd, uint64_t from_ns);

/* Takes a command that has been admitted to a spinning drive. */
void bioq_firmware_accept(struct bioq_model *model, struct bioq_model_cmd *cmd);

/* Ends each head's work if that is due, and gives a free head more. */
void bioq_firmware_run(struct bioq_model *model);

/* Reads ahead up to the present, and frees the head if its work is done. */
void bioq_actuator_catch_up(struct actuator *arm);

/* Answers a read if the buffer has all of it, and says whether it did. */
bool bioq_actuator_read_buffer(struct actuator *arm, struct bioq_model_cmd *cmd);

/* The first of the waiting reads that continue what the head is reading, or nullptr. */
struct bioq_model_cmd *bioq_actuator_next_in_stream(const struct actuator *arm);

/* Give a free head a waiting command, or a piece of a cached write. */
void bioq_actuator_serve(struct actuator *arm, struct bioq_model_cmd *cmd);
void bioq_actuator_destage(struct actuator *arm, struct extent *extent);
