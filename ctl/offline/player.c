#include "ctl/offline/player.h"

#include <assert.h>
#include <stdlib.h>

struct lane_state {
	uint32_t next; /* step */
	uint32_t outstanding;
	bool timed; /* its next step has met the depth, and waits for its time */
	uint64_t began_ns, ended_ns;
};

struct flight {
	struct bioq_req req;
	uint32_t step, lane;
	SLIST_ENTRY(flight) link;
};

struct stage {
	const struct plan *plan;
	uint64_t start_ns;
	uint32_t unanswered;
	struct timers timers;
	struct timer heap[PLAN_STEPS_MAX];
	struct lane_state lanes[PLAN_STEPS_MAX];

	/* Flights are reused, so only as many are touched as are outstanding at once. */
	SLIST_HEAD(, flight) spare;
	uint32_t flights_touched;
	struct flight flights[PLAN_STEPS_MAX];
};

struct stage *stage_new(void)
{
	return calloc(1, sizeof(struct stage));
}

static void time_next_step(struct player *player, uint32_t number)
{
	struct stage *stage = player->stage;
	struct lane_state *lane = &stage->lanes[number];

	if (lane->timed || lane->next == PLAN_NONE)
		return;

	const struct plan_step *step = &stage->plan->steps[lane->next];

	if (lane->outstanding > step->depth)
		return;
	lane->timed = true;
	timers_add(&stage->timers,
		   MAX(player->sim->now_ns + step->pause_ns, stage->start_ns + step->clock_ns),
		   number);
}

static struct flight *take_flight(struct stage *stage)
{
	struct flight *flight = SLIST_FIRST(&stage->spare);

	if (!flight)
		return &stage->flights[stage->flights_touched++];
	SLIST_REMOVE_HEAD(&stage->spare, link);
	return flight;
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
	struct stage *stage = player->stage;
	struct lane_state *lane = &stage->lanes[number];
	struct flight *flight = take_flight(stage);

	flight->req = request_for(player, &stage->plan->requests[lane->next]);
	flight->step = lane->next;
	flight->lane = number;
	lane->next = stage->plan->steps[lane->next].next;
	lane->began_ns = MIN(lane->began_ns, player->sim->now_ns);
	lane->outstanding++;
	lane->timed = false;
	bioq_sched_submit(player->sim->sched, &flight->req, player->sim->now_ns);
	time_next_step(player, number);
}

static void answered(void *context, struct bioq_req *req)
{
	struct player *player = context;
	struct stage *stage = player->stage;
	struct flight *flight = container_of(req, struct flight, req);
	struct lane_state *lane = &stage->lanes[flight->lane];

	outcome_count(&player->outcome, stage->plan, flight->step,
		      req->timing.completed_ns - req->timing.arrived_ns);
	lane->ended_ns = req->timing.completed_ns;
	lane->outstanding--;
	stage->unanswered--;
	time_next_step(player, flight->lane);
	SLIST_INSERT_HEAD(&stage->spare, flight, link);
}

void player_play(struct player *player, const struct plan *plan, struct stage *stage)
{
	struct bioq_sim *sim = player->sim;

	player->stage = stage;
	stage->plan = plan;
	stage->start_ns = sim->now_ns;
	stage->unanswered = plan->step_count;
	stage->timers.heap = stage->heap;
	for (uint32_t i = 0; i < plan->lane_count; i++) {
		stage->lanes[i] =
			(struct lane_state){ plan->lanes[i].first, .began_ns = BIOQ_NEVER };
		time_next_step(player, i);
	}
	while (stage->unanswered) {
		while (timers_next_ns(&stage->timers) <= sim->now_ns)
			send_next_step(player, timers_take(&stage->timers).id);

		bool moved = bioq_sim_step(sim, timers_next_ns(&stage->timers));

		assert(moved || !stage->unanswered || stage->timers.count);
		(void)moved;
	}
	for (uint32_t i = 0; i < plan->lane_count; i++)
		outcome_count_lane(&player->outcome, plan, i, stage->lanes[i].began_ns,
				   stage->lanes[i].ended_ns);
	player->outcome.elapsed_ns = sim->now_ns;
}

int player_init(struct player *player, const struct bioq_model_spec *model,
		const struct bioq_drive_settings *settings)
{
	struct bioq_sim_hooks hooks = { .done = answered, .context = player };

	player->size_bytes = model->size_bytes;
	player->sim = bioq_sim_new(model, settings, &hooks);
	return player->sim ? 0 : -ENOMEM;
}

int player_add_tenant(struct player *player, unsigned tenant,
		      const struct bioq_export_settings *settings)
{
	player->tenants[tenant] = bioq_tenant_new(player->sim->sched, tenant + 1, settings);
	return player->tenants[tenant] && outcome_add_tenant(&player->outcome, tenant) ? 0
										       : -ENOMEM;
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
