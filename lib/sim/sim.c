#include "lib/sim/sim.h"

#include <stdlib.h>

#include "lib/random.h"

struct bioq_sim *bioq_sim_new(const struct bioq_model_spec *spec,
			      const struct bioq_drive_settings *settings,
			      const struct bioq_sim_hooks *hooks)
{
	struct bioq_sim *sim = calloc(1, sizeof(*sim));
	const struct bioq_device_limits limits = {
		.sector_bytes = (uint32_t)spec->sector_bytes,
		.depth = (uint32_t)spec->depth,
		.command_bytes = MIB,
		.second_actuator_offset = spec->actuators > 1 ? spec->size_bytes / 2 : 0
	};
	const struct bioq_sched_hooks sched_hooks = { hooks->done, hooks->prepare, hooks->context };

	if (!sim)
		return nullptr;
	sim->hooks = *hooks;
	TAILQ_INIT(&sim->returning);
	sim->sched = bioq_sched_new(settings, &limits, &sched_hooks);
	sim->model = bioq_model_new(spec);
	if (sim->sched && sim->model)
		return sim;
	bioq_sim_free(sim);
	return nullptr;
}

void bioq_sim_free(struct bioq_sim *sim)
{
	if (!sim)
		return;
	bioq_sched_free(sim->sched);
	if (sim->model)
		bioq_model_free(sim->model);
	free(sim);
}

static void send_due(struct bioq_sim *sim)
{
	struct bioq_cmd *cmd;

	while ((cmd = bioq_sched_next(sim->sched, sim->now_ns))) {
		struct bioq_sim_slot *slot = &sim->slots[cmd->slot];

		slot->cmd = cmd;
		slot->as = (struct bioq_model_cmd){ .op = cmd->op,
						    .fua = cmd->flags & BIOQ_REQ_FUA,
						    .offset = cmd->offset,
						    .bytes = cmd->bytes };
		if (sim->hooks.issued)
			sim->hooks.issued(sim->hooks.context, cmd, &slot->as);
		bioq_model_submit(sim->model, &slot->as, sim->now_ns);
	}
}

static void finish_done(struct bioq_sim *sim)
{
	struct bioq_model_cmd *as;
	struct bioq_sim_slot *slot;

	while ((as = bioq_model_reap(sim->model, sim->now_ns))) {
		slot = container_of(as, struct bioq_sim_slot, as);
		slot->back_ns = sim->now_ns + sim->host.path_ns;
		TAILQ_INSERT_TAIL(&sim->returning, slot, link);
	}
	while ((slot = TAILQ_FIRST(&sim->returning)) && slot->back_ns <= sim->now_ns) {
		int error = sim->hooks.finished
				    ? sim->hooks.finished(sim->hooks.context, slot->cmd, &slot->as)
				    : 0;

		TAILQ_REMOVE(&sim->returning, slot, link);
		bioq_sched_complete(sim->sched, slot->cmd, error, sim->now_ns);
	}
}

static uint64_t timer_ns(struct bioq_sim *sim)
{
	uint64_t wake_ns = bioq_sched_wake_ns(sim->sched);

	if (!sim->host.timer_slack_ns || wake_ns == BIOQ_NEVER || wake_ns <= sim->now_ns)
		return wake_ns;
	if (wake_ns != sim->timer_set_ns) {
		sim->timer_set_ns = wake_ns;
		sim->timer_fires_ns =
			wake_ns + bioq_random_below(&sim->host.random, sim->host.timer_slack_ns);
	}
	return sim->timer_fires_ns;
}

/* The first moment from due_ns on at which bioqd has the processor. */
static uint64_t when_running_ns(struct bioq_sim *sim, uint64_t due_ns)
{
	struct bioq_sim_host *host = &sim->host;

	if (!host->preempted_ns)
		return due_ns;
	while (sim->preempted_until_ns < due_ns) {
		/* Seeded by the time, so that every load meets the same preemptions. */
		uint64_t random = sim->preempted_until_ns;

		sim->preempted_from_ns = sim->preempted_until_ns + 1 +
					 bioq_random_below(&random, host->running_ns + 1);
		sim->preempted_until_ns =
			sim->preempted_from_ns + bioq_random_below(&random, host->preempted_ns);
	}
	return due_ns < sim->preempted_from_ns ? due_ns : sim->preempted_until_ns;
}

bool bioq_sim_step(struct bioq_sim *sim, uint64_t limit_ns)
{
	send_due(sim);

	uint64_t event_ns = MIN(bioq_model_next_ns(sim->model), timer_ns(sim));
	uint64_t next_ns = MIN(event_ns, limit_ns);

	if (!TAILQ_EMPTY(&sim->returning))
		next_ns = MIN(next_ns, TAILQ_FIRST(&sim->returning)->back_ns);
	if (next_ns == BIOQ_NEVER)
		return false;
	sim->now_ns = when_running_ns(sim, MAX(sim->now_ns, next_ns));
	finish_done(sim);
	return true;
}
