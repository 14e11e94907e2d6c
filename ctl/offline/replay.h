/* replay.h - a whole trace under each policy, a chunk at a time so that memory is bounded. */
#pragma once

#include "ctl/offline/player.h"

constexpr int REPLAY_EXPORT_SETTINGS_MAX = 256;

/* --set EXPORT:KEY=VALUE, already validated. */
struct export_setting {
	char export[BIOQ_NAME_SIZE];
	const char *assignment;
	bool used;
};

struct replay_drive {
	unsigned tenant_count;
	struct replay_stats recorded;
	struct player players[BIOQ_POLICY_COUNT];

	uint64_t played_until_ns; /* by the recording's clock */
	uint32_t buffered_count;
	struct recorded buffered[PLAN_STEPS_MAX];
};

struct replay {
	/* Set by replay_init(), and then by the caller. */
	struct trace trace;
	const char *model_name;
	struct bioq_model_spec model;
	struct bioq_drive_settings drive_settings;
	struct bioq_export_settings export_settings;
	enum bioq_policy_id first_policy, last_policy;
	unsigned setting_count;
	struct export_setting settings[REPLAY_EXPORT_SETTINGS_MAX];

	struct replay_drive *drives[TRACE_DRIVES_MAX]; /* as in the trace */
	struct plan *plan;
};

/* `replay` is all zero. */
void replay_init(struct replay *replay);
int replay_set_model(struct replay *replay, const char *name, struct bioq_error *error);
void replay_release(struct replay *replay);

[[nodiscard]] int replay_run(struct replay *replay, struct bioq_error *error);
