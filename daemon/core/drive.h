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

	struct open_request open;
	struct completion *opened;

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
	struct nbd_publication *nbd;
	struct ublk_device *ublk;
	char device_path[32]; /* "/dev/ublkb0", or empty */
	TAILQ_ENTRY(export) link;
};

/* Starts the drive's engine, and leaves it absent.  nullptr on failure. */
[[nodiscard]] struct drive *drive_create(struct daemon *daemon, const char *name,
					 const struct bioq_drive_settings *settings,
					 struct bioq_error *error);

/* Opens settings.path for a drive that is not online; one open at a time.  Once it has been open,
 * any other disk is refused with -ESTALE. */
void drive_open(struct drive *drive, bool read_only, struct completion *completion);

/* As engine_destroy().  The caller frees the drive after the completion. */
void drive_destroy(struct drive *drive, struct completion *completion);

/* Sends the drive's thread a message to answer, unless one is pending. */
void drive_ping(struct drive *drive);

/* Whether a ping has been pending for DRIVE_STUCK_NS. */
bool drive_is_stuck(const struct drive *drive);

/* Has the drive's thread check whether the device has been removed. */
void drive_check_device(struct drive *drive);

/* Adds an export of a range that is aligned to sectors; nullptr without memory.  The caller frees
 * it after engine_export_destroy() has completed. */
[[nodiscard]] struct export *export_create(struct drive *drive, const char *name,
					   const struct bioq_export_settings *settings,
					   uint64_t offset_bytes, uint64_t size_bytes);

/* How many NBD connections it has. */
unsigned export_connections(const struct export *export);
