#include "os/sysfs.h"

#include <ctype.h>
#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/sysmacros.h>
#include <unistd.h>

struct sysfs_text sysfs_path(const char *format, ...)
{
	struct sysfs_text path;
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(path.text, sizeof(path.text), format, arguments);
	va_end(arguments);
	return path;
}

struct sysfs_text sysfs_block_path(dev_t number)
{
	return sysfs_path("/sys/dev/block/%u:%u", major(number), minor(number));
}

bool sysfs_is_attached_by(dev_t number, const char *part)
{
	char path[PATH_MAX];

	return realpath(sysfs_block_path(number).text, path) && strstr(path, part);
}

struct sysfs_text sysfs_read_from(int dir, const char *path, off_t offset)
{
	struct sysfs_text value = {};
	int fd = openat(dir, path, O_RDONLY | O_CLOEXEC);

	if (fd < 0)
		return value;

	ssize_t length = pread(fd, value.text, sizeof(value.text) - 1, offset);
	size_t kept = 0;

	close(fd);
	for (ssize_t i = 0; i < length; i++)
		if (kept > 0 || isgraph((unsigned char)value.text[i]))
			value.text[kept++] =
				iscntrl((unsigned char)value.text[i]) ? ' ' : value.text[i];
	while (kept > 0 && value.text[kept - 1] == ' ')
		kept--;
	value.text[kept] = '\0';
	return value;
}

struct sysfs_text sysfs_read(int dir, const char *path)
{
	return sysfs_read_from(dir, path, 0);
}

struct sysfs_text sysfs_read_choice(int dir, const char *path)
{
	const struct sysfs_text value = sysfs_read(dir, path);
	const char *open = strchr(value.text, '[');

	return open ? sysfs_path("%.*s", (int)strcspn(open + 1, "]"), open + 1) : value;
}

uint64_t sysfs_read_number(int dir, const char *path, uint64_t fallback)
{
	const struct sysfs_text value = sysfs_read(dir, path);

	return *value.text ? strtoull(value.text, nullptr, 10) : fallback;
}

int sysfs_write(int dir, const char *path, const char *value)
{
	int fd = openat(dir, path, O_WRONLY | O_CLOEXEC);

	if (fd < 0)
		return -errno;

	int code = write(fd, value, strlen(value)) < 0 ? -errno : 0;

	close(fd);
	return code;
}

glob_t sysfs_glob(const char *pattern)
{
	glob_t paths = {};

	glob(pattern, 0, nullptr, &paths);
	return paths;
}

struct sysfs_block sysfs_block_open(dev_t number)
{
	constexpr int flags = O_PATH | O_DIRECTORY | O_CLOEXEC;
	struct sysfs_block block = { open(sysfs_block_path(number).text, flags), -1, false };

	if (block.dir < 0)
		return block;
	block.is_partition = faccessat(block.dir, "partition", F_OK, 0) == 0;
	block.disk_dir = openat(block.dir, block.is_partition ? ".." : ".", flags);
	return block;
}

void sysfs_block_close(const struct sysfs_block *block)
{
	if (block->dir >= 0)
		close(block->dir);
	if (block->disk_dir >= 0)
		close(block->disk_dir);
}

uint64_t sysfs_second_actuator_offset(const struct sysfs_block *block)
{
	uint64_t start = sysfs_read_number(block->dir, "start", 0);
	uint64_t end = start + sysfs_read_number(block->dir, "size", 0), offset = 0;

	for (unsigned range = 0;; range++) {
		uint64_t first = sysfs_read_number(
			block->disk_dir,
			sysfs_path("queue/independent_access_ranges/%u/sector", range).text,
			UINT64_MAX);

		if (first == UINT64_MAX)
			return offset;
		if (first <= start || first >= end)
			continue;
		if (offset)
			return 0;
		offset = (first - start) * SYSFS_SECTOR_BYTES;
	}
}
