/* firmware.c - what a spinning drive chooses to do with its heads.
 *
 * A free head takes whatever it can reach soonest.  The next request of a stream is under the head
 * already, so a stream always wins, and a far read waits until it reaches the age limit.  Cached
 * writes are destaged when nothing else waits; once the cache is three quarters full they compete
 * as equals, and then a stream of writes starves reads in the same way.
 */
#include "lib/model/mechanism.h"
#include "lib/random.h"

/* Waiting counts as being nearer, at 1 ms for every half second, except against a stream. */
static constexpr uint64_t AGE_PER_BONUS = 500;

/* The firmware weighs this many cached writes on each side of the head. */
static constexpr unsigned DESTAGE_CANDIDATES = 32;

struct choice {
	int64_t cost_ns;
	struct bioq_model_cmd *cmd;
	struct extent *extent;
};

static struct actuator *actuator_of(struct bioq_model *model, const struct bioq_model_cmd *cmd)
{
	return &model->actuators[model->spec.actuators > 1 && cmd->offset >= model->actuator_bytes];
}

static uint64_t dirty_bytes(const struct bioq_model *model)
{
	return model->pool.used_bytes + model->actuators[0].destaging_bytes +
	       model->actuators[1].destaging_bytes;
}

static void fill_cache(struct bioq_model *model)
{
	struct bioq_model_cmd *cmd;

	while ((cmd = TAILQ_FIRST(&model->for_room)) && !TAILQ_EMPTY(&model->pool.spare) &&
	       dirty_bytes(model) + cmd->bytes <= model->spec.write_cache_bytes) {
		TAILQ_REMOVE(&model->for_room, cmd, link);
		bioq_extents_add(&actuator_of(model, cmd)->dirty, cmd->offset, cmd->bytes);
		model->unflushed.count++;
		model->unflushed.bytes += cmd->bytes;
		model->unflushed.scattered |= cmd->offset != model->last_write_end;
		model->last_write_end = cmd->offset + cmd->bytes;
		bioq_model_answer(model, cmd, model->now_ns);
	}
}

static bool cache_is_pressed(const struct bioq_model *model)
{
	return !TAILQ_EMPTY(&model->for_room) ||
	       model->pool.used_count > model->spec.cache_extents * 3 / 4 ||
	       dirty_bytes(model) > model->spec.write_cache_bytes / 4 * 3;
}

/* Makes `candidate` the best if its place is cheaper to reach.  False if the seek alone rules it
 * out. */
static bool weigh(const struct actuator *arm, struct choice *best, struct choice candidate,
		  uint64_t place)
{
	uint64_t seek_ns = platter_seek_ns(&arm->platter, arm->place, place);

	candidate.cost_ns += (int64_t)seek_ns;
	if (candidate.cost_ns >= best->cost_ns)
		return false;
	if (!arm->model->spec.sorts_by_seek || seek_ns == 0)
		candidate.cost_ns += (int64_t)platter_wait_ns(&arm->platter, place,
							      arm->model->now_ns + seek_ns);
	if (place == arm->place && candidate.cost_ns <= 0)
		candidate.cost_ns = INT64_MIN;
	if (candidate.cost_ns < best->cost_ns)
		*best = candidate;
	return true;
}

static void consider_commands(const struct actuator *arm, struct choice *best)
{
	struct bioq_model_cmd *cmd;

	TAILQ_FOREACH(cmd, &arm->for_head, link) {
		uint64_t bonus_ns = (arm->model->now_ns - cmd->admitted_ns) / AGE_PER_BONUS;

		weigh(arm, best, (struct choice){ -(int64_t)bonus_ns, .cmd = cmd }, cmd->start);
	}
}

/* Looks outwards from the head, until the seek alone costs more than the best. */
static void consider_cache(const struct actuator *arm, struct choice *best)
{
	struct extent *below = bioq_extents_before(&arm->dirty, arm->place);
	struct extent *above = below ? TAILQ_NEXT(below, link) : TAILQ_FIRST(&arm->dirty.list);

	for (unsigned i = 0; i < DESTAGE_CANDIDATES && (below || above); i++) {
		if (below)
			below = weigh(arm, best, (struct choice){ .extent = below }, below->place)
					? TAILQ_PREV(below, extent_list, link)
					: nullptr;
		if (above)
			above = weigh(arm, best, (struct choice){ .extent = above }, above->place)
					? TAILQ_NEXT(above, link)
					: nullptr;
	}
}

static bool is_overdue(const struct bioq_model *model, const struct bioq_model_cmd *cmd)
{
	return cmd && model->now_ns - cmd->admitted_ns >= model->spec.age_limit_ns;
}

/* Lingering is pointless when the stream's next command could not get in. */
static uint64_t head_kept_until_ns(const struct actuator *arm)
{
	const struct bioq_model *model = arm->model;
	bool room = model->inflight < model->spec.depth || !TAILQ_EMPTY(&model->answering);

	if (room && model->spec.depth > 1 && model->spec.linger_ns && !model->flush)
		return MAX(arm->prefetch_until_ns, arm->linger_until_ns);
	return arm->prefetch_until_ns;
}

/* Whether until_ns is still to come.  If so, the firmware runs again then. */
static bool waits_until(struct bioq_model *model, uint64_t until_ns)
{
	if (model->now_ns >= until_ns)
		return false;
	model->rethink_ns = MIN(model->rethink_ns, until_ns);
	return true;
}

/* Whether a head with no command to serve may write back. */
static bool writeback_is_due(struct bioq_model *model)
{
	uint64_t delay_ns = model->spec.writeback_delay_ns;

	return !delay_ns || model->flush || !waits_until(model, model->bus_free_ns + delay_ns);
}

static struct choice choose(struct actuator *arm)
{
	struct bioq_model *model = arm->model;
	struct choice best = { .cost_ns = INT64_MAX };
	struct bioq_model_cmd *oldest = TAILQ_FIRST(&arm->for_head);
	struct bioq_model_cmd *write = TAILQ_FIRST(&model->for_room);
	bool dirty = !TAILQ_EMPTY(&arm->dirty.list);
	bool pressed = dirty && cache_is_pressed(model);

	if ((!oldest && !dirty) || waits_until(model, model->held_until_ns))
		return best;
	if (model->now_ns >= arm->prefetch_until_ns) {
		bool cache_first =
			model->spec.alternates
				? !arm->destaged_last
				: is_overdue(model, write) &&
					  (!oldest || write->admitted_ns < oldest->admitted_ns);

		if (pressed && cache_first) {
			consider_cache(arm, &best);
			return best;
		}
		if (is_overdue(model, oldest))
			return (struct choice){ .cmd = oldest };
	}
	best.cmd = bioq_actuator_next_in_stream(arm);
	if (best.cmd || waits_until(model, head_kept_until_ns(arm)))
		return best;
	consider_commands(arm, &best);
	if (oldest ? pressed && !model->spec.alternates : pressed || writeback_is_due(model))
		consider_cache(arm, &best);
	return best;
}

/* What a flush costs once it has no more to write back. */
static uint64_t flush_cost_ns(const struct bioq_model *model)
{
	const struct bioq_model_spec *spec = &model->spec;
	const struct unflushed *unflushed = &model->unflushed;
	uint64_t cost_ns = (unflushed->count ? spec->flush_base_ns : 0) +
			   (unflushed->scattered ? spec->flush_ns : 0);

	if (spec->flush_log_ns)
		cost_ns += MIN(unflushed->count, model->pool.used_count) * spec->flush_log_ns +
			   MIN(unflushed->bytes, model->pool.used_bytes) * NS_PER_S /
				   spec->outer_bytes_per_s;
	return cost_ns;
}

static void finish_flush_if_done(struct bioq_model *model)
{
	/* A flush that logs waits only for the writes under the heads. */
	if (!model->flush ||
	    dirty_bytes(model) > (model->spec.flush_log_ns ? model->pool.used_bytes : 0))
		return;

	uint64_t cost_ns = flush_cost_ns(model);

	model->busy_ns += cost_ns * model->spec.actuators;
	model->held_until_ns = MAX(model->held_until_ns, model->now_ns) + cost_ns;
	bioq_model_answer(model, model->flush, model->held_until_ns);
	model->flush = nullptr;
	model->unflushed = (struct unflushed){};
}

/* Stalls come by the clock, so that every load on one seed meets the same ones. */
static void begin_stalls(struct bioq_model *model)
{
	const struct bioq_model_spec *spec = &model->spec;

	while (model->next_stall_ns <= model->now_ns) {
		uint64_t end_ns = model->next_stall_ns +
				  bioq_random_below(&model->stall_random, spec->stall_ns);

		model->held_until_ns = MAX(model->held_until_ns, end_ns);
		model->next_stall_ns +=
			1 + bioq_random_below(&model->stall_random, 2 * spec->stall_interval_ns);
	}
}

static void start_work(struct actuator *arm)
{
	while (arm->busy_until_ns == BIOQ_NEVER) {
		struct choice choice = choose(arm);

		if (choice.cmd)
			bioq_actuator_serve(arm, choice.cmd);
		else if (choice.extent)
			bioq_actuator_destage(arm, choice.extent);
		else
			return;
	}
	waits_until(arm->model, MAX(arm->busy_until_ns, arm->model->now_ns + 1));
}

void bioq_firmware_run(struct bioq_model *model)
{
	struct actuator *end = model->actuators + model->spec.actuators;

	begin_stalls(model);
	for (struct actuator *arm = model->actuators; arm < end; arm++)
		bioq_actuator_catch_up(arm);
	fill_cache(model);
	finish_flush_if_done(model);
	if (model->flush && model->spec.flush_log_ns) {
		for (struct actuator *arm = model->actuators; arm < end; arm++)
			waits_until(model, arm->busy_until_ns);
		return;
	}
	for (struct actuator *arm = model->actuators; arm < end; arm++)
		start_work(arm);
}

/* A shingled drive cleans its media cache once the host has left it alone for a second. */
static void clean_while_idle(struct bioq_model *model)
{
	if (model->inflight == 1 && dirty_bytes(model) == 0)
		model->smr_backlog_ns = saturating_sub(
			model->smr_backlog_ns,
			saturating_sub(model->now_ns, model->bus_free_ns + NS_PER_S));
}

void bioq_firmware_accept(struct bioq_model *model, struct bioq_model_cmd *cmd)
{
	bool erases = bioq_model_erase_ns(model, cmd) > 0;

	clean_while_idle(model);
	if (cmd->step == BIOQ_OP_FLUSH) {
		model->flush = cmd;
		return;
	}
	if ((cmd->step == BIOQ_OP_TRIM && !erases) || cmd->step == BIOQ_OP_EXTENTS) {
		bioq_model_answer(model, cmd, model->now_ns);
		return;
	}

	struct actuator *arm = actuator_of(model, cmd);

	cmd->start = platter_place(&arm->platter, cmd->offset);
	cmd->end = platter_place(&arm->platter, cmd->offset + cmd->bytes);
	if (cmd->step == BIOQ_OP_READ && bioq_actuator_read_buffer(arm, cmd))
		return;
	if (cmd->step != BIOQ_OP_READ && !erases && !(cmd->fua && model->spec.native_fua) &&
	    cmd->bytes <= model->spec.write_cache_bytes)
		TAILQ_INSERT_TAIL(&model->for_room, cmd, link);
	else
		TAILQ_INSERT_TAIL(&arm->for_head, cmd, link);
}

void bioq_firmware_init(struct bioq_model *model)
{
	const struct bioq_model_spec *spec = &model->spec;

	model->actuator_bytes = spec->size_bytes / spec->actuators;
	model->stall_random = spec->seed;
	model->jitter_random = ~spec->seed;
	model->next_stall_ns = spec->stall_ns ? spec->stall_interval_ns : BIOQ_NEVER;
	TAILQ_INIT(&model->for_room);
	TAILQ_INIT(&model->pool.spare);
	for (uint64_t i = 0; i < spec->cache_extents; i++)
		TAILQ_INSERT_TAIL(&model->pool.spare, &model->extents[i], link);
	for (uint64_t i = 0; i < spec->actuators; i++) {
		struct actuator *arm = &model->actuators[i];

		arm->model = model;
		arm->busy_until_ns = BIOQ_NEVER;
		arm->dirty = (struct extent_set){ .pool = &model->pool, .platter = &arm->platter };
		TAILQ_INIT(&arm->dirty.list);
		TAILQ_INIT(&arm->for_head);
		platter_init(&arm->platter, spec, i * model->actuator_bytes, model->actuator_bytes);
	}
}
