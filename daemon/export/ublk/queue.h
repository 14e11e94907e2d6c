/* queue.h - a ublk device's requests, served on its drive's thread. */
#pragma once

#include <semaphore.h>

#include "daemon/engine/client.h"
#include "os/ublk_control.h"

struct ublk_queue;

/* Takes over `fd`, the device's /dev/ublkcN, unless it returns nullptr. */
[[nodiscard]] struct ublk_queue *ublk_queue_create(int fd, unsigned depth, bool adopted);

/* On the main thread: has the drive's thread fetch requests. */
void ublk_queue_attach(struct ublk_queue *queue, struct engine_export *export);

/* Any thread: whether a write may still be in the drive's cache. */
bool ublk_queue_needs_flush(const struct ublk_queue *queue);

/* The rest block, and are for the device's control thread. */

/* Returns 0 or a negative errno, once the queue has asked for requests. */
[[nodiscard]] int ublk_queue_await_start(struct ublk_queue *queue);

/* For a device that has been stopped: waits for the queue to detach, and frees it. */
void ublk_queue_destroy(struct ublk_queue *queue);

/* Finishes what the drive has begun, and leaves the rest for the kernel to send to the next daemon
 * once the drive's thread has ended. */
void ublk_queue_pause(struct ublk_queue *queue);
