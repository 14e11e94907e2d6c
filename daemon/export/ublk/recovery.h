/* recovery.h - recovers the device that an earlier daemon left, or adds one.  It blocks. */
#pragma once

#include "daemon/engine/engine.h"
#include "os/ublk_registry.h"

/* A device that is ready for its queue to fetch. */
struct ublk_acquired {
	uint32_t id;
	int fd; /* /dev/ublkcN */
	unsigned depth;
	bool adopted;
};

/* `label` describes `export`.  A `shared` export may overlap those of paused devices.  A label
 * with no identity is of a drive that is gone: it gets no device, and its paused one fails. */
[[nodiscard]] int ublk_acquire(struct ublk_control *control, const struct export_spec *export,
			       const struct ublk_label *label, bool shared,
			       struct ublk_acquired *acquired, struct bioq_error *error);

/* For an export over NBD: -EEXIST if a paused device would resume on top of what it writes. */
[[nodiscard]] int ublk_check_none_paused_on(const struct ublk_label *label, bool shared,
					    struct bioq_error *error);
