/* unaligned.c - serves a command that starts or ends inside a sector.
 *
 * Such a command carries one whole request, whose buffer has room for the rounded range.  The
 * overlap gate rounds too, so nothing else touches the edge sectors between our read and write.
 *
 *   read, extents   the rounded range
 *   write           read the edges, copy what is kept of them around the payload, write it all
 *   zero, trim      read the edges, do the sectors between them, write the edges with zeros in
 */
#include <string.h>

#include "daemon/engine/internal.h"

enum step {
	READ_FIRST_EDGE,
	READ_LAST_EDGE,
	MAIN_OPERATION,
	WRITE_FIRST_EDGE,
	WRITE_LAST_EDGE,
	STEP_COUNT,
};

/* The command's range, and the same rounded out. */
struct span {
	uint64_t sector_bytes;
	uint64_t outer_start, start, end, outer_end;
	bool has_first_edge, has_last_edge; /* a single sector counts as the first */
	char *first_edge, *last_edge;
};

static struct span span_of(const struct slot *slot)
{
	const struct bioq_cmd *cmd = slot->cmd;
	struct span span = { .sector_bytes = slot->engine->backend->info.sector_bytes,
			     .start = cmd->offset,
			     .end = cmd->offset + cmd->bytes };

	span.outer_start = round_down(span.start, span.sector_bytes);
	span.outer_end = round_up(span.end, span.sector_bytes);
	bool single = span.outer_end - span.outer_start == span.sector_bytes;

	span.has_first_edge = single || span.start != span.outer_start;
	span.has_last_edge = !single && span.end != span.outer_end;
	span.first_edge = slot->engine->edges[cmd->slot][0];
	span.last_edge = slot->engine->edges[cmd->slot][single ? 0 : 1];
	return span;
}

/* Each of these sets slot->io up, or returns false if its step has nothing to do. */

static bool set_io(struct slot *slot, enum bioq_op op, uint64_t start, uint64_t end, void *data)
{
	/* The first extent of the rounded range may end before the range asked for begins. */
	unsigned flags = slot->cmd->flags & ~BIOQ_REQ_ONE_EXTENT;

	slot->io.op = op;
	slot->io.flags = op == slot->cmd->op   ? flags
			 : op == BIOQ_OP_WRITE ? flags & BIOQ_REQ_FUA
					       : 0;
	slot->io.offset = start;
	slot->io.bytes = end - start;
	slot->io.iov = slot->iov;
	slot->io.iov_count = data ? 1 : 0;
	slot->iov[0].iov_base = data;
	slot->iov[0].iov_len = op == BIOQ_OP_EXTENTS ? sizeof(struct backend_extents) : end - start;
	return start < end;
}

static bool set_first_edge(struct slot *slot, const struct span *span, enum bioq_op op)
{
	return span->has_first_edge &&
	       set_io(slot, op, span->outer_start, span->outer_start + span->sector_bytes,
		      span->first_edge);
}

static bool set_last_edge(struct slot *slot, const struct span *span, enum bioq_op op)
{
	return span->has_last_edge && set_io(slot, op, span->outer_end - span->sector_bytes,
					     span->outer_end, span->last_edge);
}

static bool set_clearing(struct slot *slot, const struct span *span)
{
	uint64_t sector_bytes = span->sector_bytes;
	uint64_t first_end = MIN(span->end, span->outer_start + sector_bytes);

	if (span->has_first_edge)
		memset(span->first_edge + span->start % sector_bytes, 0, first_end - span->start);
	if (span->has_last_edge)
		memset(span->last_edge, 0, span->end % sector_bytes);
	return set_io(slot, slot->cmd->op, round_up(span->start, sector_bytes),
		      round_down(span->end, sector_bytes), nullptr);
}

static bool set_transfer(struct slot *slot, const struct span *span)
{
	char *buffer = io_of(slot->cmd->segments[0].req)->buffer;

	if (slot->cmd->op == BIOQ_OP_WRITE) {
		memcpy(buffer, span->first_edge, span->start - span->outer_start);
		memcpy(buffer + (span->end - span->outer_start),
		       span->last_edge + span->end % span->sector_bytes,
		       span->outer_end - span->end);
	}
	return set_io(slot, slot->cmd->op, span->outer_start, span->outer_end, buffer);
}

static bool set_step(struct slot *slot, const struct span *span, enum step step)
{
	bool modifies = bioq_op_modifies(slot->cmd->op);
	bool clears = modifies && slot->cmd->op != BIOQ_OP_WRITE;

	switch (step) {
	case READ_FIRST_EDGE:
		return modifies && set_first_edge(slot, span, BIOQ_OP_READ);
	case READ_LAST_EDGE:
		return modifies && set_last_edge(slot, span, BIOQ_OP_READ);
	case MAIN_OPERATION:
		return clears ? set_clearing(slot, span) : set_transfer(slot, span);
	case WRITE_FIRST_EDGE:
		return clears && set_first_edge(slot, span, BIOQ_OP_WRITE);
	default:
		return clears && set_last_edge(slot, span, BIOQ_OP_WRITE);
	}
}

/* Cuts extents that describe the rounded range down to the range asked for. */
static void clip_extents(struct backend_extents *extents, const struct span *span)
{
	uint64_t at = span->outer_start, kept = 0;

	for (uint64_t i = 0; i < extents->count; i++) {
		uint64_t start = MAX(at, span->start);

		at += extents->extent[i].bytes;
		if (start < MIN(at, span->end)) {
			extents->extent[kept] = extents->extent[i];
			extents->extent[kept++].bytes = MIN(at, span->end) - start;
		}
	}
	extents->count = kept;
}

static void on_step_done(struct backend_io *io, int error)
{
	struct slot *slot = container_of(io, struct slot, io);
	struct backend *backend = slot->engine->backend;
	struct span span = span_of(slot);

	if (!error && slot->step > MAIN_OPERATION && bioq_op_modifies(io->op))
		engine_note_written(slot);
	while (!error && slot->step < STEP_COUNT) {
		if (set_step(slot, &span, slot->step++)) {
			backend->ops->submit(backend, &slot->io);
			return;
		}
	}
	if (!error && slot->cmd->op == BIOQ_OP_EXTENTS)
		clip_extents(io_of(slot->cmd->segments[0].req)->data, &span);
	engine_finish(slot, error);
}

void unaligned_start(struct slot *slot)
{
	slot->step = 0;
	slot->io.done = on_step_done;
	on_step_done(&slot->io, 0);
}
