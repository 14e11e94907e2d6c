/* disk.h - what the kernel knows of a block device, and what is using it.
 *
 * Nothing here reads the device.  `name` is the kernel's: "sdb", "sdb1", "dm-0".
 */
#pragma once

#include "os/sysfs.h"

struct disk_text {
	char text[NAME_MAX + 1];
};

/* The name of the block device at `path`; empty if there is none. */
struct disk_text disk_name(const char *path);

/* A file of /sys/class/block/NAME, without the white space around it; empty if there is none. */
struct sysfs_text disk_attribute(const char *name, const char *attribute);

/* A partition's disk, or else `name` itself. */
struct disk_text disk_whole(const char *name);

/* The sequence number of the disk that has the block device at `path`; 0 if there is none. */
uint64_t disk_sequence(const char *path);

/* Whether the disk that was given this number is still there. */
bool disk_is_attached(uint64_t diskseq);

/* Empty if the disk reports none. */
struct sysfs_text disk_serial(const char *name);

typedef void disk_visitor(void *context, const char *name);

void disk_visit_partitions(const char *name, disk_visitor *visit, void *context);

/* Visits the whole disks beneath a device, through any partitions and layers of md and dm. */
void disk_visit_leaves(dev_t number, disk_visitor *visit, void *context);

enum disk_use_kind {
	DISK_MOUNTED, /* `by` is the mount point */
	DISK_SWAP,
	DISK_HELD, /* `by` is the array or volume built on it */
};

struct disk_use {
	enum disk_use_kind kind;
	const char *device; /* the disk, a partition of it, or something built on those */
	const char *by;
};

typedef void disk_use_visitor(void *context, const struct disk_use *use);
void disk_visit_uses(const char *name, disk_use_visitor *visit, void *context);

bool disk_in_use(const char *name);

/* Whether the machine needs the disk to boot, or swaps to it. */
bool disk_holds_system(const char *name);
