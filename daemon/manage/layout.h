/* layout.h - an open drive's partitions, and the disks beneath it. */
#pragma once

#include "daemon/backend/backend.h"

constexpr int LAYOUT_DISKS_MAX = 64;

struct partition {
	uint64_t number;
	struct range range;
	bool is_container; /* an MBR's extended partition */
};

struct layout {
	int fd; /* of the drive, or -1 */
	bool with_table;

	int table_code; /* 0, or a negative errno: -ENOENT if the drive has no table */
	struct partition *partitions; /* to be freed */
	unsigned partition_count;

	char disks[LAYOUT_DISKS_MAX][32]; /* the kernel's names; none for a file */
	unsigned disk_count;
};

/* Fills in a layout that has only its first two members set.  It blocks. */
void layout_read(struct layout *layout);

/* The name of a disk that lies beneath both, or nullptr. */
const char *layout_common_disk(const struct layout *layout, const struct layout *other);
