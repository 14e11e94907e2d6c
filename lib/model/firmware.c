/* firmware.c - what a spinning drive does with its head.
 *
 * A free head takes whatever it can reach soonest.  The next request of a stream is under the head
 * already, so a stream always wins, and a far read waits until it reaches the age limit.  Cached
 * writes are destaged when nothing else waits; once the cache is three quarters full they compete
 * as equals, and then a stream of writes starves reads in the same way.
 */
#include "lib/model/mechanism.h"

/* The head is given up between pieces of this size. */
#define DESTAGE_BYTES MIB

/* Waiting counts as being nearer, at 1 ms for every half second, except against a stream. */
#define AGE_PER_BONUS 500

struct choice {
	int64_t cost_ns;
	struct bioq_model_cmd *cmd;
	struct dirty_run *run;
};

static void read_ahead_until_now(struct bioq_model *model)
{
	struct read_segment *segment = model->filling;

	if (!segment || model->now_ns <= model->filling_ns)
		return;

	uint64_t length = MIN(model->now_ns - model->filling_ns, model->fill_limit - segment->end);

	segment->end += length;
	model->filling_ns += length;
	model->place = segment->end;
}

/* Whether `cmd` starts in the segment, or within a track of its end. */
static bool continues(const struct bioq_model *model, const struct read_segment *segment,
		      const struct bioq_model_cmd *cmd)
{
	return segment && cmd->op == BIOQ_OP_READ && segment->end != 0 &&
	       cmd->start >= segment->start && cmd->start <= segment->end + model->platter.turn_ns;
}

static struct read_segment *find_segment(struct bioq_model *model, const struct bioq_model_cmd *cmd)
{
	if (continues(model, model->filling, cmd))
		return model->filling;
	for (unsigned i = 0; i < READ_SEGMENTS; i++)
		if (continues(model, &model->segments[i], cmd))
			return &model->segments[i];
	return nullptr;
}

static struct read_segment *recycle_segment(struct bioq_model *model, uint64_t start)
{
	struct read_segment *oldest = model->segments;

	for (unsigned i = 1; i < READ_SEGMENTS; i++)
		if (model->segments[i].used_ns < oldest->used_ns)
			oldest = &model->segments[i];
	oldest->start = oldest->end = start;
	return oldest;
}

static uint64_t place_after(const struct bioq_model *model, const struct bioq_model_cmd *cmd,
			    uint64_t bytes)
{
	return platter_place(&model->platter, cmd->offset + cmd->bytes + bytes);
}

/* The buffer keeps one track behind its reader. */
static void use_segment(struct bioq_model *model, struct read_segment *segment,
			const struct bioq_model_cmd *cmd)
{
	segment->used_ns = model->now_ns + 1;
	if (cmd->start > segment->start + model->platter.turn_ns)
		segment->start = cmd->start - model->platter.turn_ns;
}

static void serve_from_buffer(struct bioq_model *model, struct read_segment *segment,
			      struct bioq_model_cmd *cmd)
{
	use_segment(model, segment, cmd);
	bioq_model_answer(model, cmd, model->now_ns);
	if (segment != model->filling)
		return;
	model->linger_until_ns = cmd->done_ns + model->spec.linger_ns;
	model->fill_limit =
		MAX(model->fill_limit, place_after(model, cmd, model->spec.read_ahead_bytes));
	if (model->filling_ns < model->now_ns) /* it had stopped, with its buffer full */
		model->filling_ns = model->now_ns +
				    platter_wait_ns(&model->platter, segment->end, model->now_ns);
}

/* Sends the head over a stretch of the platter, and returns when it reaches the start. */
static uint64_t move_head(struct bioq_model *model, uint64_t start, uint64_t end)
{
	uint64_t arrival_ns = model->now_ns + platter_access_ns(&model->platter, model->place,
								start, model->now_ns);

	model->started_ns = model->now_ns;
	model->busy_until_ns = arrival_ns + (end - start);
	model->place = end;
	model->filling = nullptr;
	model->linger_until_ns = 0;
	return arrival_ns;
}

static void start_read(struct bioq_model *model, struct bioq_model_cmd *cmd)
{
	struct read_segment *segment = find_segment(model, cmd);
	bool sequential = segment != nullptr;
	bool returning = sequential && segment != model->filling;

	if (sequential && cmd->end <= segment->end) {
		serve_from_buffer(model, segment, cmd);
		return;
	}
	if (!sequential)
		segment = recycle_segment(model, cmd->start);

	uint64_t earlier_limit = segment == model->filling ? model->fill_limit : 0;

	use_segment(model, segment, cmd);
	model->serving = cmd;
	model->filling_ns = move_head(model, segment->end, cmd->end);
	model->filling = segment;
	model->fill_limit = place_after(model, cmd, model->spec.read_ahead_bytes);
	if (sequential) {
		model->fill_limit = MAX(model->fill_limit, earlier_limit);
		model->linger_until_ns =
			model->busy_until_ns + model->spec.overhead_ns + model->spec.linger_ns;
	}
	if (returning) {
		uint64_t prefetch_end = place_after(model, cmd, model->spec.prefetch_bytes);

		model->fill_limit = MAX(model->fill_limit, prefetch_end);
		model->prefetch_until_ns = model->busy_until_ns + (prefetch_end - cmd->end);
	}
}

static void start_command(struct bioq_model *model, struct bioq_model_cmd *cmd)
{
	TAILQ_REMOVE(&model->for_head, cmd, link);
	if (cmd->op == BIOQ_OP_READ) {
		start_read(model, cmd);
		return;
	}
	model->serving = cmd;
	move_head(model, cmd->start, cmd->end);
}

static void start_destaging(struct bioq_model *model, struct dirty_run *run)
{
	uint64_t start = run->start;

	model->destaging_bytes = MIN(run->bytes, DESTAGE_BYTES);
	run->offset += model->destaging_bytes;
	run->bytes -= model->destaging_bytes;
	run->start = platter_place(&model->platter, run->offset);
	move_head(model, start, run->start);
	if (run->bytes == 0)
		*run = model->runs[--model->run_count];
}

static void add_to_cache(struct bioq_model *model, const struct bioq_model_cmd *cmd)
{
	uint64_t end = cmd->offset + cmd->bytes;
	struct dirty_run *run = model->runs;

	while (run < model->runs + model->run_count &&
	       cmd->offset - run->offset > run->bytes) /* unsigned: also if it starts before */
		run++;
	if (run == model->runs + model->run_count)
		model->runs[model->run_count++] = (struct dirty_run){ cmd->start, cmd->offset, 0 };
	if (end > run->offset + run->bytes) {
		model->dirty_bytes += end - run->offset - run->bytes;
		run->bytes = end - run->offset;
	}
	model->wrote_scattered |= cmd->offset != model->last_write_end;
	model->last_write_end = end;
}

static void fill_cache(struct bioq_model *model)
{
	struct bioq_model_cmd *cmd;

	while ((cmd = TAILQ_FIRST(&model->for_room)) && model->run_count < DIRTY_RUNS_MAX &&
	       model->dirty_bytes + cmd->bytes <= model->spec.write_cache_bytes) {
		TAILQ_REMOVE(&model->for_room, cmd, link);
		add_to_cache(model, cmd);
		bioq_model_answer(model, cmd, model->now_ns);
	}
}

static bool cache_is_pressed(const struct bioq_model *model)
{
	return !TAILQ_EMPTY(&model->for_room) || model->run_count > DIRTY_RUNS_MAX / 4 * 3 ||
	       model->dirty_bytes > model->spec.write_cache_bytes / 4 * 3;
}

/* Whether `place` is cheaper to reach than the best so far; if so it becomes the best. */
static bool beats(const struct bioq_model *model, struct choice *best, uint64_t place,
		  uint64_t bonus_ns)
{
	uint64_t seek_ns = platter_seek_ns(&model->platter, model->place, place);
	int64_t cost_ns = (int64_t)seek_ns - (int64_t)bonus_ns;

	if (cost_ns >= best->cost_ns)
		return false;
	if (!model->spec.sorts_by_seek || seek_ns == 0)
		cost_ns +=
			(int64_t)platter_wait_ns(&model->platter, place, model->now_ns + seek_ns);
	if (place == model->place && cost_ns <= 0)
		cost_ns = INT64_MIN;
	if (cost_ns >= best->cost_ns)
		return false;
	*best = (struct choice){ .cost_ns = cost_ns };
	return true;
}

static void consider_commands(struct bioq_model *model, struct choice *best)
{
	struct bioq_model_cmd *cmd;

	TAILQ_FOREACH(cmd, &model->for_head, link)
		if (beats(model, best, cmd->start,
			  (model->now_ns - cmd->admitted_ns) / AGE_PER_BONUS))
			best->cmd = cmd;
}

static void consider_cache(struct bioq_model *model, struct choice *best)
{
	for (unsigned i = 0; i < model->run_count; i++)
		if (beats(model, best, model->runs[i].start, 0))
			best->run = &model->runs[i];
}

static struct bioq_model_cmd *next_in_stream(const struct bioq_model *model)
{
	struct bioq_model_cmd *cmd, *lowest = nullptr;

	TAILQ_FOREACH(cmd, &model->for_head, link)
		if (continues(model, model->filling, cmd) &&
		    (!lowest || cmd->start < lowest->start))
			lowest = cmd;
	return lowest;
}

static bool is_overdue(const struct bioq_model *model, const struct bioq_model_cmd *cmd)
{
	return cmd && model->now_ns - cmd->admitted_ns >= model->spec.age_limit_ns;
}

/* Lingering is pointless when the stream's next command could not get in. */
static uint64_t head_kept_until_ns(const struct bioq_model *model)
{
	bool room = model->inside < model->spec.depth || !TAILQ_EMPTY(&model->answering);

	if (room && model->spec.depth > 1 && model->spec.linger_ns && !model->flush)
		return MAX(model->prefetch_until_ns, model->linger_until_ns);
	return model->prefetch_until_ns;
}

static struct choice choose(struct bioq_model *model)
{
	struct choice best = { .cost_ns = INT64_MAX };
	struct bioq_model_cmd *oldest = TAILQ_FIRST(&model->for_head);
	struct bioq_model_cmd *write = TAILQ_FIRST(&model->for_room);

	if (!oldest && model->run_count == 0)
		return best;
	if (model->now_ns >= model->prefetch_until_ns) {
		if (is_overdue(model, write) &&
		    (!oldest || write->admitted_ns < oldest->admitted_ns)) {
			consider_cache(model, &best);
			return best;
		}
		if (is_overdue(model, oldest))
			return (struct choice){ .cmd = oldest };
	}
	best.cmd = next_in_stream(model);
	if (best.cmd)
		return best;
	if (model->now_ns < head_kept_until_ns(model)) {
		model->rethink_ns = head_kept_until_ns(model);
		return best;
	}
	consider_commands(model, &best);
	if (!oldest || cache_is_pressed(model))
		consider_cache(model, &best);
	return best;
}

static void release_head(struct bioq_model *model)
{
	if (model->serving)
		bioq_model_answer(model, model->serving, model->started_ns);
	model->dirty_bytes -= model->destaging_bytes;
	model->destaging_bytes = 0;
	model->serving = nullptr;
	model->busy_until_ns = BIOQ_NEVER;
}

static void finish_flush(struct bioq_model *model)
{
	uint64_t extra_ns = model->wrote_scattered ? model->spec.flush_ns : 0;

	bioq_model_answer(model, model->flush, model->now_ns + extra_ns);
	model->flush = nullptr;
	model->wrote_scattered = false;
}

void bioq_firmware_run(struct bioq_model *model)
{
	read_ahead_until_now(model);
	if (model->busy_until_ns <= model->now_ns)
		release_head(model);
	fill_cache(model);
	if (model->flush && model->dirty_bytes == 0)
		finish_flush(model);

	while (model->busy_until_ns == BIOQ_NEVER) {
		struct choice choice = choose(model);

		if (choice.cmd)
			start_command(model, choice.cmd);
		else if (choice.run)
			start_destaging(model, choice.run);
		else
			break;
	}
}

void bioq_firmware_accept(struct bioq_model *model, struct bioq_model_cmd *cmd)
{
	if (cmd->op == BIOQ_OP_FLUSH) {
		model->flush = cmd;
		return;
	}
	if (cmd->op == BIOQ_OP_TRIM || cmd->op == BIOQ_OP_EXTENTS) {
		bioq_model_answer(model, cmd, model->now_ns);
		return;
	}
	cmd->start = platter_place(&model->platter, cmd->offset);
	cmd->end = place_after(model, cmd, 0);
	read_ahead_until_now(model);

	struct read_segment *segment = find_segment(model, cmd);

	if (segment && cmd->end <= segment->end)
		serve_from_buffer(model, segment, cmd);
	else if (cmd->op != BIOQ_OP_READ && !cmd->fua &&
		 cmd->bytes <= model->spec.write_cache_bytes)
		TAILQ_INSERT_TAIL(&model->for_room, cmd, link);
	else
		TAILQ_INSERT_TAIL(&model->for_head, cmd, link);
}
