/* attributes.h - what the kernel is told about an export's device.  These block. */
#pragma once

#include "daemon/engine/engine.h"
#include "os/ublk_control.h"

/* Before the device starts: size, block sizes and the operations it offers. */
[[nodiscard]] int ublk_set_geometry(struct ublk_control *control, uint32_t id,
				    const struct export_spec *export, struct bioq_error *error);

/* Once a new device has started: its queue's settings.  All but the scheduler are the
 * administrator's after that. */
void ublk_tune_queue(uint32_t id, unsigned depth, const struct export_spec *export);

/* Turns the scheduler off again, if udev or anyone else has turned one on. */
void ublk_hold_scheduler(uint32_t id, unsigned depth);
