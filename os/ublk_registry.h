/* ublk_registry.h - which ublk devices are bioqd's, and what each stands for.
 *
 * The kernel keeps 64 bits for a device's server.  There we put a token: a mark, and a hash of all
 * that must match for a daemon to take the device over.  The names are in a label under /run, which
 * is trusted only if it gives the same token.  Recovery needs it only to tell apart disks that
 * have the same WWID.
 */
#pragma once

#include <limits.h>

#include "lib/settings/settings.h"
#include "os/identity.h"
#include "os/ublk_control.h"

struct ublk_label {
	/* These make the token. */
	char export[BIOQ_NAME_SIZE];
	char identity[IDENTITY_SIZE]; /* its first line */
	uint64_t offset_bytes;
	uint64_t size_bytes;
	uint64_t sector_bytes;
	bool read_only;

	struct attachment attachment; /* zero in an older daemon's label */
	char drive[BIOQ_NAME_SIZE];
	char path[PATH_MAX + BIOQ_TEXT_SIZE]; /* the drive's, made absolute */
};

struct ublk_entry {
	struct ublksrv_ctrl_dev_info info;
	struct ublk_label label; /* zeroed if it is lost */
};

uint64_t ublk_token(const struct ublk_label *label);

[[nodiscard]] int ublk_label_write(uint32_t id, const struct ublk_label *label,
				   struct bioq_error *error);

/* -ENODEV unless there is such a device and it is bioqd's. */
[[nodiscard]] int ublk_lookup(struct ublk_control *control, uint32_t id, struct ublk_entry *entry);

struct ublk_list {
	struct ublk_entry *entries;
	size_t count;
};

/* Lists bioqd's devices by number, into a zeroed list.  Free its entries even after a failure. */
[[nodiscard]] int ublk_list(struct ublk_control *control, struct ublk_list *list,
			    struct bioq_error *error);

/* Fails the I/O of a device that nobody serves, dirty pages included, and deletes it. */
int ublk_remove(struct ublk_control *control, uint32_t id, struct bioq_error *error);
