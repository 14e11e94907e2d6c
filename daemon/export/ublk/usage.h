/* usage.h - whether anybody is using a ublk device.  bioqctl uses this too. */
#pragma once

#include "daemon/export/ublk/driver.h"

/* Words to follow "the device is": "open in process 812 (qemu)". */
struct ublk_use {
	char text[96];
};

/* Looks for a user of the device or its partitions, without any I/O.  It overlooks udev, which soon
 * leaves, and cannot see into other process namespaces. */
bool ublk_find_user(uint32_t id, bool paused, struct ublk_use *use);

/* Syncs a live device, and proves that nobody has it open.  Returns a descriptor that keeps mounts
 * away, or else -EBUSY or -EIO.  It waits for the drive. */
int ublk_claim_unused(uint32_t id, uint64_t size_bytes, struct ublk_use *use);
