/* unused.h - proves that nobody has a live device open.
 * It blocks, and is for the device's control thread. */
#pragma once

#include "daemon/export/ublk/queue.h"
#include "os/ublk_usage.h"

struct live_device {
	uint32_t id;
	const struct ublk_queue *queue;
	uint64_t size_bytes;
};

/* Both sync the device, and return 0, or a negative errno and the reason in `use`. */
[[nodiscard]] int ublk_prove_unused(const struct live_device *device, struct ublk_use *use);
[[nodiscard]] int ublk_stop_if_unused(struct ublk_control *control,
				      const struct live_device *device, struct ublk_use *use);
