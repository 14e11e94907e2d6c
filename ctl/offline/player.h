/* player.h - plays plans through the real scheduler and the drive model, in virtual time. */
#pragma once

#include "ctl/offline/replay_stats.h"
#include "lib/sim/sim.h"

struct player {
	struct replay_stats stats;
	struct bioq_sim *sim;
	struct bioq_tenant *tenants[TRACE_SOURCES_MAX];
	uint64_t size_bytes;
	struct playback *playback; /* during player_play() */
};

/* A player must not move between init() and release(). */
void player_init(struct player *player, const struct bioq_model_spec *model,
		 const struct bioq_drive_settings *settings);
void player_add_tenant(struct player *player, unsigned tenant,
		       const struct bioq_export_settings *settings);
void player_release(struct player *player);

/* Runs until every request has completed.  The scheduler keeps its state from the last plan. */
void player_play(struct player *player, const struct plan *plan);
