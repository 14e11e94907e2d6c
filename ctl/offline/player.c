#include "ctl/offline/player.h"

#include <assert.h>

#include "ctl/alloc.h"

struct lane_state {
	uint32_t next; /* step */
	uint32_t outstanding;
	bool timed; /* its next step has met the depth, and waits for its time */
	uint64_t began_ns, ended_ns;
};

struct flight {
	struct bioq_req req;
	uint32_t step, lane;
};

struct playback {
	const struct plan *plan;
	uint64_t start_ns;
	uint32_t unanswered;
	struct timers timers;
	uint32_t lane_count;
	struct lane_state lanes[] COUNTED_BY(lane_count);
};

static void time_next_step(struct player *player, uint32_t number)
{
	struct playback *playback = player->playback;
	struct lane_state *lane = &playback->lanes[number];

	if (lane->timed || lane->next == PLAN_NONE)
		return;

	const struct plan_step *step = &playback->plan->steps[lane->next];

	if (lane->outstanding > step->depth)
		return;
	lane->timed = true;
	timers_add(&playback->timers,
		   MAX(player->sim->now_ns + step->pause_ns, playback->start_ns + step->clock_ns),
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

static void send_next_step(struct player *player, uint32_t number)
{
	struct playback *playback = player->playback;
	struct lane_state *lane = &playback->lanes[number];
	struct flight *flight = xcalloc(1, sizeof(*flight));

	flight->req = request_for(player, &playback->plan->requests[lane->next]);
	flight->step = lane->next;
	flight->lane = number;
	lane->next = playback->plan->steps[lane->next].next;
	lane->began_ns = MIN(lane->began_ns, player->sim->now_ns);
	lane->outstanding++;
	lane->timed = false;
	bioq_sched_submit(player->sim->sched, &flight->req, player->sim->now_ns);
	time_next_step(player, number);
}

static void answered(void *context, struct bioq_req *req)
{
	struct player *player = context;
	struct playback *playback = player->playback;
	struct flight *flight = container_of(req, struct flight, req);
	struct lane_state *lane = &playback->lanes[flight->lane];

	outcome_count(&player->outcome, playback->plan, flight->step,
		      req->timing.completed_ns - req->timing.arrived_ns);
	lane->ended_ns = req->timing.completed_ns;
	lane->outstanding--;
	playback->unanswered--;
	time_next_step(player, flight->lane);
	free(flight);
}

void player_play(struct player *player, const struct plan *plan)
{
	struct bioq_sim *sim = player->sim;
	struct playback *playback = player->playback =
		xcalloc(1, sizeof(*playback) + plan->lane_count * sizeof(playback->lanes[0]));

	playback->plan = plan;
	playback->start_ns = sim->now_ns;
	playback->unanswered = plan->step_count;
	playback->timers.heap = xcalloc(plan->lane_count, sizeof(struct timer));
	playback->lane_count = plan->lane_count;
	for (uint32_t i = 0; i < plan->lane_count; i++) {
		playback->lanes[i] =
			(struct lane_state){ plan->lanes[i].first, .began_ns = BIOQ_NEVER };
		time_next_step(player, i);
	}
	while (playback->unanswered) {
		while (timers_next_ns(&playback->timers) <= sim->now_ns)
			send_next_step(player, timers_take(&playback->timers).id);

		[[maybe_unused]] bool moved = bioq_sim_step(sim, timers_next_ns(&playback->timers));

		assert(moved || !playback->unanswered || playback->timers.count);
	}
	for (uint32_t i = 0; i < plan->lane_count; i++)
		outcome_count_lane(&player->outcome, plan, i, playback->lanes[i].began_ns,
				   playback->lanes[i].ended_ns);
	player->outcome.elapsed_ns = sim->now_ns;
	free(playback->timers.heap);
	free(playback);
}

void player_init(struct player *player, const struct bioq_model_spec *model,
		 const struct bioq_drive_settings *settings)
{
	struct bioq_sim_hooks hooks = { .done = answered, .context = player };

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
	outcome_release(&player->outcome);
}
