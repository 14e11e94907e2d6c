#include "os/ublk_usage.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "os/sysfs.h"

static bool set_use(struct ublk_use *use, const char *text)
{
	snprintf(use->text, sizeof(use->text), "%s", text);
	return true;
}

int ublk_open_exclusively(uint32_t id)
{
	return open(ublk_block_path(id).text, O_RDONLY | O_EXCL | O_CLOEXEC);
}

static bool is_claimed(uint32_t id, struct ublk_use *use)
{
	int fd = ublk_open_exclusively(id);

	if (fd < 0)
		return errno == EBUSY &&
		       set_use(use, "mounted, or held by md, LVM, ZFS or the like");
	close(fd);
	return false;
}

static bool has_requests(uint32_t id, struct ublk_use *use)
{
	constexpr int IN_FLIGHT_COLUMN = 9;
	struct sysfs_text line = sysfs_read(AT_FDCWD, ublk_sysfs_path(id, "stat").text);
	char *rest = line.text;
	uint64_t count = 0;

	for (int column = 1; column <= IN_FLIGHT_COLUMN; column++)
		count = strtoull(rest, &rest, 10);
	return count && set_use(use, "holding requests that wait for a daemon");
}

static bool names_device(const char *path, uint32_t id)
{
	struct sysfs_text device = ublk_block_path(id);
	size_t length = strlen(device.text);

	return strncmp(path, device.text, length) == 0 && (!path[length] || path[length] == 'p');
}

/* Follows no link, since that could wait on a file system. */
static bool is_opener(const char *descriptor, uint32_t id, struct ublk_use *use)
{
	char target[64] = "";

	long pid = strtol(descriptor + strlen("/proc/"), nullptr, 10);

	if (readlink(descriptor, target, sizeof(target) - 1) < 0 || !names_device(target, id))
		return false;

	const struct sysfs_text name = sysfs_read(AT_FDCWD, sysfs_path("/proc/%ld/comm", pid).text);

	if (!*name.text || strcmp(name.text, "(udev-worker)") == 0 ||
	    strcmp(name.text, "systemd-udevd") == 0)
		return false;
	snprintf(use->text, sizeof(use->text), "open in process %ld (%.32s)", pid, name.text);
	return true;
}

static bool has_opener(uint32_t id, struct ublk_use *use)
{
	GLOB(loops, "/sys/block/loop*/loop/backing_file");
	GLOB(descriptors, "/proc/[0-9]*/fd/*");

	for (size_t i = 0; i < loops.gl_pathc; i++)
		if (names_device(sysfs_read(AT_FDCWD, loops.gl_pathv[i]).text, id))
			return set_use(use, "under a loop device");
	for (size_t i = 0; i < descriptors.gl_pathc; i++)
		if (is_opener(descriptors.gl_pathv[i], id, use))
			return true;
	return false;
}

bool ublk_find_user(uint32_t id, bool paused, struct ublk_use *use)
{
	/* Whoever waits on a paused device may hold the lock that opening it takes. */
	return (paused && has_requests(id, use)) || is_claimed(id, use) || has_opener(id, use);
}
