/* ublk.h - an export as a block device.  Called on the main thread. */
#pragma once

#include "daemon/drive/drive.h"

/* Whether this kernel and these privileges allow ublk. */
int ublk_probe(struct bioq_error *error);

/* Creates the export's device, or takes over the one that an earlier daemon left paused, and sets
 * export->device_path.  If the drive is not online, such a device is made to fail its I/O. */
void ublk_publish(struct export *export, struct outcome *outcome);

/* For an export over NBD: fails if it could write under a device that was left paused. */
int ublk_check_none_paused_on(const struct export *export, struct bioq_error *error);

/* Whether the device is mounted or open.  Waits 2 s at most. */
bool ublk_in_use(const struct export *export);

enum ublk_farewell {
	UBLK_KEEP_IF_USED, /* remove the device if provably unused, else leave it paused */
	UBLK_REMOVE,	   /* its drive has failed: fail what is left, and remove it */
};

/* Comes before export_destroy(), also after a publish that failed. */
void ublk_withdraw(struct export *export, enum ublk_farewell farewell, struct outcome *outcome);
