/* identity.h - names a disk or an image file by text that survives reopening and reboots.
 *
 * A paused ublk device holds a hash of this text, so a change here can keep a later daemon from
 * resuming the devices of an earlier one.
 *
 * A WWID need not be unique: an enclosure may give every bay the same one, and a dock every disk
 * that is put in it.  Such a disk counts as the same only while it stays attached.  Its identity
 * has a second line for that, with the kernel's sequence number, which is never reused.
 */
#pragma once

#include "os/sysfs.h"

constexpr size_t IDENTITY_SIZE = 288;

enum wwid_trust {
	WWID_UNIQUE,
	WWID_BRIDGED,	 /* it may be a USB bridge's, and not the disk's */
	WWID_DUPLICATED, /* another attached disk has it too */
};

/* Zero for what is not a block device. */
struct attachment {
	uint64_t diskseq;
	enum wwid_trust trust;
	dev_t number;
};

/* Names the regular file at `path`, or at `fd` if the path is empty.  False if there is none. */
[[nodiscard]] bool file_identify(int fd, const char *path, char *identity, size_t size);

struct attachment block_identify(const struct sysfs_block *block, dev_t number,
				 char identity[IDENTITY_SIZE]);

/* What a partition or a loop device is a part of.  Anything else is all of itself. */
struct whole_disk {
	char identity[IDENTITY_SIZE];
	uint64_t start_bytes; /* of the part */
};

struct whole_disk identity_whole_disk(const char *identity);
