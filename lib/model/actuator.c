/* actuator.c - how long a head takes over the work that it is given, and what it reads ahead. */
#include "lib/model/mechanism.h"
#include "lib/random.h"

/* The head is given up between pieces of this size. */
static constexpr uint64_t DESTAGE_BYTES = MIB;

static void read_ahead_until_now(struct actuator *arm)
{
	struct read_segment *segment = arm->filling;

	if (!segment || arm->model->now_ns <= arm->filling_ns)
		return;

	uint64_t length = MIN(arm->model->now_ns - arm->filling_ns, arm->fill_limit - segment->end);

	segment->end += length;
	arm->filling_ns += length;
	arm->place = segment->end;
}

/* Whether `cmd` starts in the segment, or within a track of its end. */
static bool continues(const struct actuator *arm, const struct read_segment *segment,
		      const struct bioq_model_cmd *cmd)
{
	return segment && cmd->step == BIOQ_OP_READ && segment->end != 0 &&
	       cmd->start >= segment->start && cmd->start <= segment->end + arm->platter.turn_ns;
}

static struct read_segment *find_segment(struct actuator *arm, const struct bioq_model_cmd *cmd)
{
	if (continues(arm, arm->filling, cmd))
		return arm->filling;
	for (unsigned i = 0; i < READ_SEGMENTS; i++)
		if (continues(arm, &arm->segments[i], cmd))
			return &arm->segments[i];
	return nullptr;
}

static struct read_segment *recycle_segment(struct actuator *arm, uint64_t start)
{
	struct read_segment *oldest = arm->segments;

	for (unsigned i = 1; i < READ_SEGMENTS; i++)
		if (arm->segments[i].used_ns < oldest->used_ns)
			oldest = &arm->segments[i];
	oldest->start = oldest->end = start;
	return oldest;
}

static uint64_t place_after(const struct actuator *arm, const struct bioq_model_cmd *cmd,
			    uint64_t bytes)
{
	return platter_place(&arm->platter, cmd->offset + cmd->bytes + bytes);
}

/* The buffer keeps one track behind its reader. */
static void use_segment(struct actuator *arm, struct read_segment *segment,
			const struct bioq_model_cmd *cmd)
{
	segment->used_ns = arm->model->now_ns + 1;
	if (cmd->start > segment->start + arm->platter.turn_ns)
		segment->start = cmd->start - arm->platter.turn_ns;
}

static void serve_from_buffer(struct actuator *arm, struct read_segment *segment,
			      struct bioq_model_cmd *cmd)
{
	use_segment(arm, segment, cmd);
	bioq_model_answer(arm->model, cmd, arm->model->now_ns);
	if (segment != arm->filling)
		return;
	arm->linger_until_ns = cmd->done_ns + arm->model->spec.linger_ns;
	arm->fill_limit =
		MAX(arm->fill_limit, place_after(arm, cmd, arm->model->spec.read_ahead_bytes));
	if (arm->filling_ns < arm->model->now_ns) /* it had stopped, with its buffer full */
		arm->filling_ns = arm->model->now_ns +
				  platter_wait_ns(&arm->platter, segment->end, arm->model->now_ns);
}

/* Sends the head over a stretch of the platter after delay_ns, and returns when it reaches the
 * start. */
static uint64_t move_head(struct actuator *arm, uint64_t start, uint64_t end, uint64_t delay_ns)
{
	struct bioq_model *model = arm->model;
	uint64_t leave_ns = model->now_ns + delay_ns;

	if (model->spec.jitter_ns && platter_seek_ns(&arm->platter, arm->place, start))
		leave_ns += bioq_random_below(&model->jitter_random, model->spec.jitter_ns);

	uint64_t arrival_ns =
		leave_ns + platter_access_ns(&arm->platter, arm->place, start, leave_ns);

	arm->started_ns = model->now_ns;
	arm->busy_until_ns = arrival_ns + (end - start);
	model->busy_ns += arm->busy_until_ns - model->now_ns;
	arm->place = end;
	arm->filling = nullptr;
	arm->linger_until_ns = 0;
	return arrival_ns;
}

static void start_read(struct actuator *arm, struct bioq_model_cmd *cmd)
{
	struct read_segment *segment = find_segment(arm, cmd);
	bool sequential = segment != nullptr;
	bool returning = sequential && segment != arm->filling;

	if (sequential && cmd->end <= segment->end) {
		serve_from_buffer(arm, segment, cmd);
		return;
	}
	if (!sequential)
		segment = recycle_segment(arm, cmd->start);

	uint64_t earlier_limit = segment == arm->filling ? arm->fill_limit : 0;

	use_segment(arm, segment, cmd);
	arm->serving = cmd;
	arm->filling_ns = move_head(arm, segment->end, cmd->end, 0);
	arm->filling = segment;
	arm->fill_limit = place_after(arm, cmd, arm->model->spec.read_ahead_bytes);
	if (sequential) {
		arm->fill_limit = MAX(arm->fill_limit, earlier_limit);
		arm->linger_until_ns = arm->busy_until_ns + arm->model->spec.overhead_ns +
				       arm->model->spec.linger_ns;
	}
	if (returning) {
		uint64_t prefetch_end = place_after(arm, cmd, arm->model->spec.prefetch_bytes);

		arm->fill_limit = MAX(arm->fill_limit, prefetch_end);
		arm->prefetch_until_ns = arm->busy_until_ns + (prefetch_end - cmd->end);
	}
}

/* A shingled drive puts a scattered write in its media cache.  If that is full, it cleans first. */
static void write_platter(struct actuator *arm, uint64_t start, uint64_t end)
{
	struct bioq_model *model = arm->model;
	const struct bioq_model_spec *spec = &model->spec;
	uint64_t clean_ns = 0;

	if (spec->smr_cache_extents && start != arm->written_to) {
		model->smr_backlog_ns += spec->smr_clean_ns;
		clean_ns = saturating_sub(model->smr_backlog_ns,
					  spec->smr_cache_extents * spec->smr_clean_ns);
		model->smr_backlog_ns -= clean_ns;
	}
	arm->written_to = end;
	move_head(arm, start, end, clean_ns);
}

void bioq_actuator_serve(struct actuator *arm, struct bioq_model_cmd *cmd)
{
	uint64_t erase_ns = bioq_model_erase_ns(arm->model, cmd);

	TAILQ_REMOVE(&arm->for_head, cmd, link);
	arm->destaged_last = false;
	if (cmd->step == BIOQ_OP_READ) {
		start_read(arm, cmd);
		return;
	}
	arm->serving = cmd;
	if (erase_ns)
		move_head(arm, cmd->start, cmd->start, erase_ns);
	else
		write_platter(arm, cmd->start, cmd->end);
}

void bioq_actuator_destage(struct actuator *arm, struct extent *extent)
{
	arm->destaged_last = true;
	arm->destaging_bytes = MIN(extent->end_offset - extent->offset, DESTAGE_BYTES);
	write_platter(arm, extent->place,
		      platter_place(&arm->platter, extent->offset + arm->destaging_bytes));
	bioq_extents_shorten(&arm->dirty, extent, arm->destaging_bytes);
}

struct bioq_model_cmd *bioq_actuator_next_in_stream(const struct actuator *arm)
{
	struct bioq_model_cmd *cmd, *lowest = nullptr;

	TAILQ_FOREACH(cmd, &arm->for_head, link)
		if (continues(arm, arm->filling, cmd) && (!lowest || cmd->start < lowest->start))
			lowest = cmd;
	return lowest;
}

void bioq_actuator_catch_up(struct actuator *arm)
{
	read_ahead_until_now(arm);
	if (arm->busy_until_ns > arm->model->now_ns)
		return;
	if (arm->serving)
		bioq_model_answer(arm->model, arm->serving, arm->started_ns);
	arm->destaging_bytes = 0;
	arm->serving = nullptr;
	arm->busy_until_ns = BIOQ_NEVER;
}

bool bioq_actuator_read_buffer(struct actuator *arm, struct bioq_model_cmd *cmd)
{
	read_ahead_until_now(arm);

	struct read_segment *segment = find_segment(arm, cmd);

	if (!segment || cmd->end > segment->end)
		return false;
	serve_from_buffer(arm, segment, cmd);
	return true;
}
