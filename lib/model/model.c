/* model.c - a modelled drive as its host sees it: the queue, the bus, and the passing of time.
 *
 * The drive runs only when it is called, and then catches up event by event.  So one that is
 * destaging its cache with no command inside needs no wake-up.
 */
#include <stdlib.h>

#include "lib/model/mechanism.h"

struct bioq_model *bioq_model_new(const struct bioq_model_spec *spec)
{
	struct bioq_model *model =
		calloc(1, sizeof(*model) + spec->cache_extents * sizeof(*model->extents));

	if (!model)
		return nullptr;
	model->spec = *spec;
	model->rethink_ns = BIOQ_NEVER;
	TAILQ_INIT(&model->outside);
	TAILQ_INIT(&model->answering);
	TAILQ_INIT(&model->finished);
	if (spec->rpm)
		bioq_firmware_init(model);
	return model;
}

void bioq_model_free(struct bioq_model *model)
{
	free(model);
}

static uint64_t transfer_ns(const struct bioq_model_cmd *cmd, uint64_t bytes_per_s)
{
	if (!bioq_op_moves_data(cmd->step))
		return 0;
	return (uint64_t)((double)cmd->bytes * NS_PER_S / (double)bytes_per_s);
}

static uint64_t overhead_ns(const struct bioq_model *model, const struct bioq_model_cmd *cmd)
{
	uint64_t piece_bytes = model->spec.max_transfer_bytes;

	if (!piece_bytes || !bioq_op_moves_data(cmd->step))
		return model->spec.overhead_ns;
	return model->spec.overhead_ns * howmany(cmd->bytes, piece_bytes);
}

uint64_t bioq_model_erase_ns(const struct bioq_model *model, const struct bioq_model_cmd *cmd)
{
	if (cmd->step == BIOQ_OP_ZERO && model->spec.zero_bytes_per_s)
		return (uint64_t)((double)cmd->bytes * NS_PER_S /
				  (double)model->spec.zero_bytes_per_s);
	return cmd->step == BIOQ_OP_TRIM ? model->spec.trim_ns : 0;
}

void bioq_model_answer(struct bioq_model *model, struct bioq_model_cmd *cmd, uint64_t from_ns)
{
	uint64_t moved_ns =
		MAX(from_ns, model->bus_free_ns) + transfer_ns(cmd, model->spec.bus_bytes_per_s);

	model->bus_free_ns = MAX(moved_ns, model->now_ns) + overhead_ns(model, cmd);
	cmd->done_ns = model->bus_free_ns;
	TAILQ_INSERT_TAIL(&model->answering, cmd, link);
}

/* Commands share the bandwidth, but their overheads run side by side. */
static void serve_from_flash(struct bioq_model *model, struct bioq_model_cmd *cmd)
{
	uint64_t bytes_per_s = MIN(model->spec.outer_bytes_per_s, model->spec.bus_bytes_per_s);

	model->bus_free_ns = MAX(model->now_ns, model->bus_free_ns) +
			     transfer_ns(cmd, bytes_per_s) + bioq_model_erase_ns(model, cmd);
	cmd->done_ns = model->bus_free_ns + model->spec.overhead_ns;
	TAILQ_INSERT_TAIL(&model->answering, cmd, link);
}

static void retire(struct bioq_model *model)
{
	struct bioq_model_cmd *cmd;

	while ((cmd = TAILQ_FIRST(&model->answering)) && cmd->done_ns <= model->now_ns) {
		TAILQ_REMOVE(&model->answering, cmd, link);
		if (cmd->fua && !model->spec.native_fua && bioq_op_modifies(cmd->step)) {
			cmd->step = BIOQ_OP_FLUSH;
			TAILQ_INSERT_TAIL(&model->outside, cmd, link);
		} else {
			TAILQ_INSERT_TAIL(&model->finished, cmd, link);
		}
		model->inflight--;
		model->flushing = false;
	}
}

static bool may_enter(const struct bioq_model *model, const struct bioq_model_cmd *cmd)
{
	if (cmd->step == BIOQ_OP_FLUSH || model->flushing)
		return model->inflight == 0;
	return model->inflight < model->spec.depth;
}

static void admit(struct bioq_model *model)
{
	struct bioq_model_cmd *cmd;

	while ((cmd = TAILQ_FIRST(&model->outside)) && may_enter(model, cmd)) {
		TAILQ_REMOVE(&model->outside, cmd, link);
		model->inflight++;
		model->flushing = cmd->step == BIOQ_OP_FLUSH;
		cmd->admitted_ns = model->now_ns;
		if (model->spec.rpm)
			bioq_firmware_accept(model, cmd);
		else
			serve_from_flash(model, cmd);
	}
}

static void act(struct bioq_model *model)
{
	model->rethink_ns = BIOQ_NEVER;
	retire(model);
	admit(model);
	if (model->spec.rpm)
		bioq_firmware_run(model);
}

static uint64_t next_event_ns(const struct bioq_model *model)
{
	const struct bioq_model_cmd *cmd = TAILQ_FIRST(&model->answering);
	uint64_t next_ns = model->rethink_ns;

	if (cmd)
		next_ns = MIN(next_ns, cmd->done_ns);
	return MAX(next_ns, model->frozen_until_ns);
}

static void catch_up(struct bioq_model *model, uint64_t now_ns)
{
	uint64_t event_ns;

	while ((event_ns = next_event_ns(model)) <= now_ns && event_ns != BIOQ_NEVER) {
		model->now_ns = MAX(model->now_ns, event_ns);
		act(model);
	}
	model->now_ns = MAX(model->now_ns, now_ns);
}

void bioq_model_submit(struct bioq_model *model, struct bioq_model_cmd *cmd, uint64_t now_ns)
{
	catch_up(model, now_ns);
	cmd->step = cmd->op;
	TAILQ_INSERT_TAIL(&model->outside, cmd, link);
	if (model->now_ns >= model->frozen_until_ns)
		act(model);
}

uint64_t bioq_model_next_ns(const struct bioq_model *model)
{
	if (!TAILQ_EMPTY(&model->finished))
		return model->now_ns;
	if (model->inflight == 0 && TAILQ_EMPTY(&model->outside))
		return BIOQ_NEVER;
	return next_event_ns(model);
}

struct bioq_model_cmd *bioq_model_reap(struct bioq_model *model, uint64_t now_ns)
{
	catch_up(model, now_ns);

	struct bioq_model_cmd *cmd = TAILQ_FIRST(&model->finished);

	if (cmd)
		TAILQ_REMOVE(&model->finished, cmd, link);
	return cmd;
}

uint64_t bioq_model_busy_ns(const struct bioq_model *model)
{
	return model->busy_ns / model->spec.actuators;
}

void bioq_model_freeze(struct bioq_model *model, uint64_t until_ns)
{
	model->frozen_until_ns = until_ns;
	model->rethink_ns = MIN(model->rethink_ns, until_ns);
}
