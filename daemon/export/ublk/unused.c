/*
 * O_EXCL finds mounts, but the kernel tells nobody of plain openers.  From Linux 7.0 it can stop a
 * device on condition that it has none.  Before that, and when we only want to know, we leave a
 * mark that lasts until the last close, close, and open again.  If the mark is still there, ours
 * was not the last close.  That sees every namespace, mappings that have outlived their
 * descriptors, and openers of partitions.  There are two such marks:
 *
 *   a page in the cache    takes a read, which would wake a disk that has spun down
 *   the soft block size    takes no I/O, but changing it empties the cache under whoever has the
 *                          device open, so it is only for a device that is clean and idle
 */
#include "daemon/export/ublk/unused.h"

#include <fcntl.h>
#include <linux/fs.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "lib/random.h"

/* udev reads a device for a moment after each change, so an unnamed opener gets 5 s to leave. */
static constexpr int ATTEMPTS = 25;
static constexpr int PAUSE_US = 200 * 1000;

/* No disk spins down this soon after a request: ATA's shortest standby timer is 5 s. */
static constexpr uint64_t IDLE_NS = 2 * NS_PER_S;

static int fail(struct ublk_use *use, int code, struct ublk_use why)
{
	*use = why;
	return code;
}

/* A flush that has nothing to make durable could still wake the disk. */
static bool sync_device(const struct live_device *device, int fd)
{
	constexpr unsigned flags =
		SYNC_FILE_RANGE_WAIT_BEFORE | SYNC_FILE_RANGE_WRITE | SYNC_FILE_RANGE_WAIT_AFTER;

	return sync_file_range(fd, 0, 0, flags) == 0 &&
	       (!ublk_queue_needs_flush(device->queue) || fsync(fd) == 0);
}

/* Both of these close `fd`, and return the device opened again if it is unused.  Else they return
 * -EBUSY, or another error if they could not leave their mark. */
static int mark_with_block_size(const struct live_device *device, int fd)
{
	int usual = 0, sector = 0, found = 0;

	ioctl(fd, BLKBSZGET, &usual);
	ioctl(fd, BLKSSZGET, &sector);

	/* Before Linux 6.15, a device whose sectors are as large as a page has no second size. */
	int mark = usual == sector ? 2 * sector : sector;
	bool marked = ioctl(fd, BLKBSZSET, &mark) == 0;

	close(fd);
	if (!marked)
		return -EOPNOTSUPP;
	fd = ublk_open_exclusively(device->id);
	if (fd < 0)
		return -EBUSY;
	if (ioctl(fd, BLKBSZGET, &found) == 0 && found != mark)
		return fd;
	ioctl(fd, BLKBSZSET, &usual);
	close(fd);
	return -EBUSY;
}

static bool is_evicted(int fd, off_t offset)
{
	void *page = mmap(nullptr, 1, PROT_NONE, MAP_SHARED, fd, offset);
	unsigned char cached = 1;

	if (page == MAP_FAILED)
		return false;
	bool evicted = mincore(page, 1, &cached) == 0 && !(cached & 1);
	munmap(page, 1);
	return evicted;
}

static int mark_with_page(const struct live_device *device, int fd)
{
	/* Anywhere but the ends, where others are likeliest to write and so evict the page. */
	uint64_t seed = (uint64_t)getpid();
	uint64_t inside = device->size_bytes / 4 + bioq_random_below(&seed, device->size_bytes / 2);
	off_t offset = (off_t)round_down(inside, (uint64_t)getpagesize());
	char byte;

	posix_fadvise(fd, 0, 0, POSIX_FADV_RANDOM);
	bool marked = pread(fd, &byte, 1, offset) == 1;

	close(fd);
	if (!marked)
		return -EIO;
	fd = ublk_open_exclusively(device->id);
	if (fd >= 0 && is_evicted(fd, offset))
		return fd;
	if (fd >= 0)
		close(fd);
	return -EBUSY;
}

/* With `control`, stops the device as well. */
static int prove(struct ublk_control *control, const struct live_device *device,
		 struct ublk_use *use)
{
	bool tried_block_size = false;

	for (int attempt = 0; attempt < ATTEMPTS; attempt++, usleep(PAUSE_US)) {
		if (ublk_find_user(device->id, false, use))
			return -EBUSY;

		int fd = ublk_open_exclusively(device->id);

		if (fd < 0)
			continue;
		if (!sync_device(device, fd)) {
			close(fd);
			return fail(use, -EIO, (struct ublk_use){ "failing to sync" });
		}
		if (control && control->features & UBLK_F_SAFE_STOP_DEV) {
			close(fd);
			if (!ublk_command(control, UBLK_U_CMD_TRY_STOP_DEV, device->id, nullptr, 0))
				return 0;
			continue;
		}

		/* Only once, for the sake of whoever does have the device open. */
		if (!tried_block_size &&
		    monotonic_ns() > ublk_queue_last_request_ns(device->queue) + IDLE_NS) {
			tried_block_size = true;
			fd = mark_with_block_size(device, fd);
		} else {
			fd = mark_with_page(device, fd);
		}
		if (fd == -EIO)
			return fail(use, -EIO, (struct ublk_use){ "failing to read" });
		if (fd < 0)
			continue;

		int code =
			control ? ublk_command(control, UBLK_U_CMD_STOP_DEV, device->id, nullptr, 0)
				: 0;

		close(fd);
		return code ? fail(use, code, (struct ublk_use){ "refusing to stop" }) : 0;
	}
	return fail(use, -EBUSY, (struct ublk_use){ "open somewhere" });
}

int ublk_prove_unused(const struct live_device *device, struct ublk_use *use)
{
	return prove(nullptr, device, use);
}

int ublk_stop_if_unused(struct ublk_control *control, const struct live_device *device,
			struct ublk_use *use)
{
	return prove(control, device, use);
}
