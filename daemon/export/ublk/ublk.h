/* ublk.h - an export as a block device.  Main thread, but for the calls that block. */
#pragma once

#include "daemon/core/drive.h"
#include "os/ublk_registry.h"

/* Whether this kernel and these privileges allow ublk.  It blocks. */
[[nodiscard]] int ublk_probe(struct bioq_error *error);

/* Creates the export's device, or takes over the one that an earlier daemon left paused, and sets
 * export->device_path.  If the drive is not online, such a device is made to fail its I/O. */
void ublk_publish(struct export *export, struct completion *completion);

/* After a device event: keeps the kernel's scheduler off the export's device, if it has one. */
void ublk_hold_queue(const struct export *export);

/* Fills in a zeroed label. */
void ublk_describe(const struct export *export, struct ublk_label *label);

/* 0 if a check that began after `since_ns` found the device neither mounted nor open; -EBUSY if it
 * has just found it in use; else -EINPROGRESS, with a check under way.  That is slow only if
 * somebody has the device open. */
[[nodiscard]] int ublk_check_unused(const struct export *export, uint64_t since_ns);

enum ublk_withdrawal {
	UBLK_KEEP_IF_USED, /* remove the device if provably unused, else leave it paused */
	UBLK_REMOVE,	   /* its drive has failed: fail what is left, and remove it */
};

/* Comes before engine_export_destroy(), also after a publish that failed. */
void ublk_withdraw(struct export *export, enum ublk_withdrawal withdrawal,
		   struct completion *completion);
