/* managed_export.h - creates an export, publishes it over NBD or ublk, and removes it.
 * Main thread. */
#pragma once

#include "daemon/listen/endpoint.h"
#include "daemon/manage/managed_drive.h"
#include "os/ublk_registry.h"

struct managed_export {
	struct managed_drive *mdrive;
	struct export export;
	bool listed;	    /* in daemon->exports; if not, it is destroyed as soon as it can be */
	bool publishing;    /* a step of that is pending */
	bool range_changed; /* the drive came back with another size or partition table */
	struct completion completion;
	TAILQ_ENTRY(managed_export) link;

	/* What blocks in publishing over NBD: name look-ups, and the check for paused devices. */
	struct nbd_preparation {
		struct job job;
		struct bioq_export_settings settings;
		struct ublk_label label;
		struct endpoint endpoint;
		int code;
		struct bioq_error error;
	} nbd;
};

/* Creates every export that daemon->config puts on the open drive, or reports why it cannot. */
void managed_exports_add_missing(struct managed_drive *mdrive);

/* For the exports that were created before there was an NBD server. */
void managed_exports_publish_on_nbd(struct managed_drive *mdrive);

/* For a drive that came back: resumes the exports whose range is the same, and removes others. */
void managed_exports_revalidate(struct managed_drive *mdrive);

/* For a missing drive: the devices that an earlier daemon left paused must fail, not hang. */
void managed_exports_fail_paused(struct managed_drive *mdrive);

/* Takes it off the daemon's list now; it finishes what it has accepted, and is freed later. */
void managed_export_remove(struct managed_export *mexport);

/* Whether it may be removed: 0, -EBUSY or -EINPROGRESS, as ublk_check_unused(). */
[[nodiscard]] int managed_export_check_unused(const struct managed_export *mexport,
					      uint64_t since_ns);

/* Reports what the export is and where it is reached. */
void managed_export_announce(const struct managed_export *mexport);
