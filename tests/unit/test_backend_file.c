/* What the backends share for files: resuming a short transfer, and telling files apart. */
#include <fcntl.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>
/* It needs the ones above. */
#include <cmocka.h>

#include "daemon/backend/file.h"

static void a_short_transfer_resumes_at_the_right_byte(void **state)
{
	static char buffer[100];

	for (uint64_t moved = 1; moved < 30; moved++) {
		struct iovec iov[] = { { buffer, 10 }, { buffer + 30, 10 }, { buffer + 60, 10 } };
		struct backend_io io = { .offset = 500, .bytes = 30, .iov = iov, .iov_count = 3 };

		io_advance(&io, moved / 2);
		io_advance(&io, moved - moved / 2);
		assert_int_equal(io.offset, 500 + moved);
		assert_int_equal(io.bytes, 30 - moved);
		assert_int_equal(io.iov_count, 3 - moved / 10);
		assert_ptr_equal(io.iov->iov_base, buffer + moved / 10 * 30 + moved % 10);
		assert_int_equal(io.iov->iov_len, 10 - moved % 10);
	}
}

static void a_file_keeps_its_identity_and_its_name_does_not(void **state)
{
	char path[] = "identity-XXXXXX", other_path[] = "identity-XXXXXX";
	char first[IDENTITY_SIZE], now[IDENTITY_SIZE];
	int fd = mkstemp(path), other_fd = mkstemp(other_path);

	assert_true(file_identify(fd, "", first, sizeof(first)));
	assert_int_equal(write(fd, "changed", 7), 7);
	assert_true(file_identify(AT_FDCWD, path, now, sizeof(now)));
	assert_string_equal(now, first);

	assert_int_equal(rename(other_path, path), 0);
	assert_true(file_identify(AT_FDCWD, path, now, sizeof(now)));
	unlink(path);
	close(fd);
	close(other_fd);
	assert_string_not_equal(now, first);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_short_transfer_resumes_at_the_right_byte),
		cmocka_unit_test(a_file_keeps_its_identity_and_its_name_does_not),
	};

	return cmocka_run_group_tests(tests, nullptr, nullptr);
}
