/* player.h - plays plans through the real scheduler and the drive model, in virtual time. */
#pragma once

#include "ctl/offline/outcome.h"
#include "lib/sim/sim.h"

struct player {
	struct outcome outcome;
	struct bioq_sim *sim;
	struct bioq_tenant *tenants[TRACE_SOURCES_MAX];
	uint64_t size_bytes;
	struct stage *stage; /* while it plays */
};

/* Each returns 0 or -ENOMEM.  A player stays where it is from init() to release(). */
int player_init(struct player *player, const struct bioq_model_spec *model,
		const struct bioq_drive_settings *settings);
int player_add_tenant(struct player *player, unsigned tenant,
		      const struct bioq_export_settings *settings);
void player_release(struct player *player);

/* The working space of a play, which players use in turn.  nullptr without memory; free() it. */
struct stage *stage_new(void);

/* Goes on from the last plan, keeping what the scheduler has learned, until all is answered. */
void player_play(struct player *player, const struct plan *plan, struct stage *stage);
