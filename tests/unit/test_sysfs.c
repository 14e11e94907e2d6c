/* What is read from a block device's folders, which are made up here. */
#include <ftw.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>
/* It needs the ones above. */
#include <cmocka.h>

#include "os/sysfs.h"

static void put_number(int dir, const char *path, unsigned number)
{
	int fd = openat(dir, path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);

	assert_true(dprintf(fd, "%u\n", number) > 0);
	close(fd);
}

static void add_range(int dir, unsigned range, unsigned sector)
{
	const struct sysfs_text folder = sysfs_path("queue/independent_access_ranges/%u", range);

	assert_int_equal(mkdirat(dir, folder.text, 0700), 0);
	put_number(dir, sysfs_path("%s/sector", folder.text).text, sector);
}

static uint64_t offset_in(int dir, unsigned start, unsigned size)
{
	put_number(dir, "start", start);
	put_number(dir, "size", size);
	return sysfs_second_actuator_offset(&(struct sysfs_block){ .dir = dir, .disk_dir = dir });
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *walk)
{
	return remove(path);
}

static void the_second_actuator_counts_from_the_start_of_the_device(void **state)
{
	char path[] = "sysfs-XXXXXX";

	assert_non_null(mkdtemp(path));
	int dir = open(path, O_PATH | O_CLOEXEC);

	if (dir < 0)
		abort();
	assert_int_equal(mkdirat(dir, "queue", 0700), 0);
	assert_int_equal(offset_in(dir, 0, 2000), 0);

	assert_int_equal(mkdirat(dir, "queue/independent_access_ranges", 0700), 0);
	add_range(dir, 0, 0);
	add_range(dir, 1, 1000);
	assert_int_equal(offset_in(dir, 0, 2000), 1000 * 512);
	assert_int_equal(offset_in(dir, 900, 200), 100 * 512);
	assert_int_equal(offset_in(dir, 100, 900), 0);
	assert_int_equal(offset_in(dir, 1000, 1000), 0);

	add_range(dir, 2, 2000);
	assert_int_equal(offset_in(dir, 0, 3000), 0);
	assert_int_equal(offset_in(dir, 1500, 1500), 500 * 512);

	close(dir);
	assert_int_equal(nftw(path, remove_entry, 8, FTW_DEPTH), 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_second_actuator_counts_from_the_start_of_the_device),
	};

	return cmocka_run_group_tests(tests, nullptr, nullptr);
}
