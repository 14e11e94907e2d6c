/* ublk_usage.h - whether anybody is using a ublk device. */
#pragma once

#include "os/ublk_control.h"

/* Words to follow "the device is": "open in process 812 (qemu)". */
struct ublk_use {
	char text[96];
};

/* Looks for a user of the device or its partitions, without any I/O.  It overlooks udev, which soon
 * leaves, and cannot see into other process namespaces. */
bool ublk_find_user(uint32_t id, bool paused, struct ublk_use *use);

/* As open(): a descriptor that keeps mounts away. */
[[nodiscard]] int ublk_open_exclusively(uint32_t id);
