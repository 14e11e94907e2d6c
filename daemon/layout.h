/* layout.h - what an open drive holds and what holds it: its partitions, and the disks beneath. */
#pragma once

#include "lib/error.h"

enum {
	LAYOUT_DISKS_MAX = 64
};

struct range {
	uint64_t offset_bytes;
	uint64_t size_bytes;
};

struct partition {
	uint64_t number;
	struct range range;
	bool is_container; /* an MBR's extended partition */
};

struct layout {
	int table_code; /* 0, or a negative errno: -ENOENT if the drive has no table */
	struct partition *partitions;
	unsigned partition_count;

	char disks[LAYOUT_DISKS_MAX][32]; /* the kernel's names; none for a file */
	unsigned disk_count;
};

/* Fills a zeroed layout; `fd` may be -1.  It blocks, but does I/O only to read the table. */
void layout_read(struct layout *layout, int fd, bool read_table);
void layout_clear(struct layout *layout);

/* The name of a disk that lies beneath both, or nullptr. */
const char *layout_common_disk(const struct layout *layout, const struct layout *other);
