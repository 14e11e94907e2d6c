#include "ctl/offline/player.h"

#include <assert.h>

#include "ctl/alloc.h"

struct sequence_state {
	uint32_t next; /* step */
	uint32_t inflight;
	bool scheduled; /* its next step is within the depth, and has a timer */
	uint64_t began_ns, ended_ns;
};

struct replay_request {
	struct bioq_req req;
	uint32_t step, sequence;
};

struct playback {
	const struct plan *plan;
	uint64_t start_ns;
	uint32_t incomplete;
	struct timers timers;
	uint32_t sequence_count;
	struct sequence_state sequences[] COUNTED_BY(sequence_count);
};

static void schedule_next_step(struct player *player, uint32_t number)
{
	struct playback *playback = player->playback;
	struct sequence_state *sequence = &playback->sequences[number];

	if (sequence->scheduled || sequence->next == PLAN_NONE)
		return;

	const struct plan_step *step = &playback->plan->steps[sequence->next];

	if (sequence->inflight > step->depth)
		return;
	sequence->scheduled = true;
	timers_add(&playback->timers,
		   MAX(player->sim->now_ns + step->think_time_ns,
		       playback->start_ns + step->earliest_ns),
		   number);
}

/* Offsets past the model's end wrap around. */
static struct bioq_req request_for(const struct player *player, const struct recorded *recorded)
{
	struct bioq_req req = { .tenant = player->tenants[recorded->tenant],
				.op = recorded->op,
				.flags = recorded->flags };

	if (req.op != BIOQ_OP_FLUSH) {
		req.bytes = MIN(MAX(recorded->bytes, 1), player->size_bytes);
		req.offset =
			MIN(recorded->offset % player->size_bytes, player->size_bytes - req.bytes);
	}
	return req;
}

static void issue_next_step(struct player *player, uint32_t number)
{
	struct playback *playback = player->playback;
	struct sequence_state *sequence = &playback->sequences[number];
	struct replay_request *request = xcalloc(1, sizeof(*request));

	request->req = request_for(player, &playback->plan->requests[sequence->next]);
	request->step = sequence->next;
	request->sequence = number;
	sequence->next = playback->plan->steps[sequence->next].next;
	sequence->began_ns = MIN(sequence->began_ns, player->sim->now_ns);
	sequence->inflight++;
	sequence->scheduled = false;
	bioq_sched_submit(player->sim->sched, &request->req, player->sim->now_ns);
	schedule_next_step(player, number);
}

static void on_completion(void *context, struct bioq_req *req)
{
	struct player *player = context;
	struct playback *playback = player->playback;
	struct replay_request *request = container_of(req, struct replay_request, req);
	struct sequence_state *sequence = &playback->sequences[request->sequence];

	replay_stats_count(&player->stats, playback->plan, request->step,
			   req->timing.completed_ns - req->timing.arrived_ns);
	sequence->ended_ns = req->timing.completed_ns;
	sequence->inflight--;
	playback->incomplete--;
	schedule_next_step(player, request->sequence);
	free(request);
}

void player_play(struct player *player, const struct plan *plan)
{
	struct bioq_sim *sim = player->sim;
	struct playback *playback = player->playback = xcalloc(
		1, sizeof(*playback) + plan->sequence_count * sizeof(playback->sequences[0]));

	playback->plan = plan;
	playback->start_ns = sim->now_ns;
	playback->incomplete = plan->step_count;
	playback->timers.heap = xcalloc(plan->sequence_count, sizeof(struct timer));
	playback->sequence_count = plan->sequence_count;
	for (uint32_t i = 0; i < plan->sequence_count; i++) {
		playback->sequences[i] =
			(struct sequence_state){ plan->sequences[i].first, .began_ns = BIOQ_NEVER };
		schedule_next_step(player, i);
	}
	while (playback->incomplete) {
		while (timers_next_ns(&playback->timers) <= sim->now_ns)
			issue_next_step(player, timers_pop(&playback->timers).id);

		[[maybe_unused]] bool moved = bioq_sim_step(sim, timers_next_ns(&playback->timers));

		assert(moved || !playback->incomplete || playback->timers.count);
	}
	for (uint32_t i = 0; i < plan->sequence_count; i++)
		replay_stats_count_sequence(&player->stats, plan, i,
					    playback->sequences[i].began_ns,
					    playback->sequences[i].ended_ns);
	player->stats.elapsed_ns = sim->now_ns;
	free(playback->timers.heap);
	free(playback);
}

void player_init(struct player *player, const struct bioq_model_spec *model,
		 const struct bioq_drive_settings *settings)
{
	struct bioq_sim_hooks hooks = { .done = on_completion, .context = player };

	player->size_bytes = model->size_bytes;
	player->sim = check_alloc(bioq_sim_new(model, settings, &hooks));
}

void player_add_tenant(struct player *player, unsigned tenant,
		       const struct bioq_export_settings *settings)
{
	player->tenants[tenant] =
		check_alloc(bioq_tenant_new(player->sim->sched, tenant + 1, settings));
}

void player_release(struct player *player)
{
	for (unsigned i = 0; i < TRACE_SOURCES_MAX; i++)
		if (player->tenants[i])
			bioq_tenant_free(player->tenants[i]);
	if (player->sim)
		bioq_sim_free(player->sim);
	replay_stats_release(&player->stats);
}
