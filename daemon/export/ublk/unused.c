/*
 * O_EXCL finds mounts, but the kernel tells nobody of plain openers.  From Linux 7.0 it can stop a
 * device on condition that it has none.  Before that, and when we only want to know, we use the
 * fact that the last close empties a device's cache: we read a page, close, and open again.  If the
 * page is still cached, ours was not the last close.  That sees every namespace, mappings that have
 * outlived their descriptors, and openers of partitions.
 *
 * The read wakes a disk that has spun down, but the ways around it are unsafe.  An opener would see
 * a page that we made up.  And changing the soft block size, which also lasts until the last close,
 * empties the cache, with whatever an opener has just written to it.
 */
#include "daemon/export/ublk/unused.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "lib/random.h"

/* udev reads a device for a moment after each change, so an unnamed opener gets 5 s to leave. */
static constexpr int ATTEMPTS = 25;
static constexpr int PAUSE_US = 200 * 1000;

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

/* Closes `fd`.  Returns the device opened again if that was the last close, or -EBUSY or -EIO. */
static int reopen_if_unused(const struct live_device *device, int fd)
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

		fd = reopen_if_unused(device, fd);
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
