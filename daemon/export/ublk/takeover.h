/* takeover.h - finds an export's device among those an earlier daemon left, or adds one.  Blocks.
 */
#pragma once

#include "daemon/drive/drive.h"
#include "daemon/export/ublk/registry.h"

/* A device that is ready for its queue to fetch. */
struct ublk_acquired {
	uint32_t id;
	int fd; /* /dev/ublkcN */
	unsigned depth;
	bool adopted;
};

/* `label` describes `export`.  A `shared` export may overlap those of paused devices. */
int ublk_acquire(struct ublk_driver *driver, const struct export *export,
		 const struct ublk_label *label, bool shared, struct ublk_acquired *acquired,
		 struct bioq_error *error);

/* For an export that gets no device: -EEXIST if one would resume on top of what it writes. */
int ublk_refuse_clash(struct ublk_driver *driver, const struct ublk_label *label, bool shared,
		      struct bioq_error *error);

/* For an export whose drive is gone: fails the I/O of its paused device, if there is one. */
int ublk_fail_orphan(struct ublk_driver *driver, const struct ublk_label *label,
		     struct bioq_error *error);
