/* drive.h - the main thread's view of a drive and its exports.  The state of the drive's own
 * thread is in its engine. */
#pragma once

#include "daemon/engine/engine.h"

struct daemon;

enum drive_state {
	DRIVE_ABSENT, /* not opened yet, or the open failed */
	DRIVE_ONLINE,
	DRIVE_GONE, /* the device was removed, and is closed */
};

/* A drive's thread never waits for its device, so only a bug makes it this slow to answer. */
constexpr uint64_t DRIVE_STUCK_NS = 3 * NS_PER_S;

struct drive {
	struct daemon *daemon;
	char name[BIOQ_NAME_SIZE];
	uint32_t id;	       /* never reused */
	struct engine *engine; /* nullptr after drive_destroy() */
	struct bioq_drive_settings settings;
	enum drive_state state;
	struct bioq_error problem; /* why it is not online, or lacks an export */
	struct backend_info info;  /* from the last open that succeeded */
	TAILQ_ENTRY(drive) link;

	struct health_channel health_channel;
	struct bioq_health health;

	struct drive_sample ping;
	uint64_t ping_sent_ns; /* 0: none is pending */
	uint64_t busy_ns;      /* the drive time used, as of the last ping */
	bool check_device;     /* with the next ping */
};

struct export
{
	struct export_spec spec;
	struct drive *drive;
	struct engine_export *engine_export;
	atomic_uint client_count; /* the engine's thread updates it too */
	struct bioq_export_settings settings;
	bool on_nbd;		   /* published there */
	struct listener *listener; /* its own NBD socket, if any */
	struct ublk_device *ublk;
	char device_path[32]; /* "/dev/ublkb0", or empty */
	TAILQ_ENTRY(export) link;
};

/* Starts the engine of a zeroed drive, and leaves it absent. */
[[nodiscard]] int drive_init(struct drive *drive, struct daemon *daemon, const char *name,
			     const struct bioq_drive_settings *settings, struct bioq_error *error);

/* As engine_destroy().  The drive must last until the completion. */
void drive_destroy(struct drive *drive, struct completion *completion);

/* Sends the drive's thread a message to answer, unless one is pending. */
void drive_ping(struct drive *drive);

/* Whether a ping has been pending for DRIVE_STUCK_NS. */
bool drive_is_stuck(const struct drive *drive);

/* Has the drive's thread check whether the device has been removed. */
void drive_check_device(struct drive *drive);

/* Adds a zeroed export, of a range that is aligned to sectors; engine_export_destroy() ends it. */
[[nodiscard]] int export_init(struct export *export, struct drive *drive, const char *name,
			      const struct bioq_export_settings *settings, uint64_t offset_bytes,
			      uint64_t size_bytes);

/* How many NBD connections it has. */
unsigned export_connections(const struct export *export);
