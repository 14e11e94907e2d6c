/* No flush succeeds over writes that may be lost, and none fails without a cause. */
#include <errno.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
/* It needs the ones above. */
#include <cmocka.h>

#include "daemon/backend/lost_writes.h"

static void write_once(struct lost_writes *lost)
{
	lost_writes_note_write(lost, &(struct write_mark){}, false);
}

/* A client's flush, which the device does without an error. */
static int flush(struct lost_writes *lost, struct loss_cursor *client, struct loss_cursor *export)
{
	lost_writes_end_flush(lost, lost_writes_begin_flush(lost), 0);
	return lost_writes_check_flush(lost, *client, client, export);
}

static void a_loss_of_an_empty_cache_is_none(void **state)
{
	struct lost_writes lost = { .drive_name = "test" };
	struct loss_cursor export = lost_writes_cursor(&lost), client = export;

	write_once(&lost);
	assert_int_equal(flush(&lost, &client, &export), 0);
	lost_writes_note_cache_loss(&lost);
	assert_false(lost_writes_unresolved(&lost));
	assert_int_equal(flush(&lost, &client, &export), 0);
}

static void each_client_hears_of_a_loss_once(void **state)
{
	struct lost_writes lost = { .drive_name = "test" };
	struct loss_cursor export = lost_writes_cursor(&lost), first = export, second = export;

	write_once(&lost);
	lost_writes_note_cache_loss(&lost);
	assert_true(lost_writes_unresolved(&lost));
	assert_int_equal(flush(&lost, &first, &export), -EIO);
	assert_false(lost_writes_unresolved(&lost));
	assert_int_equal(flush(&lost, &first, &export), 0);
	assert_int_equal(flush(&lost, &second, &export), -EIO);
	assert_int_equal(flush(&lost, &second, &export), 0);
}

static void a_new_client_hears_only_what_its_export_has_not(void **state)
{
	struct lost_writes lost = { .drive_name = "test" };
	struct loss_cursor export = lost_writes_cursor(&lost), other_export = export;

	write_once(&lost);
	lost_writes_note_cache_loss(&lost);

	struct loss_cursor client = export, new_export = lost_writes_cursor(&lost);

	assert_int_equal(flush(&lost, &client, &export), -EIO);
	client = export;
	assert_int_equal(flush(&lost, &client, &export), 0);
	client = other_export;
	assert_int_equal(flush(&lost, &client, &other_export), -EIO);
	client = new_export;
	assert_int_equal(flush(&lost, &client, &new_export), 0);
}

static void flushes_that_were_queued_together_all_fail(void **state)
{
	struct lost_writes lost = { .drive_name = "test" };
	struct loss_cursor export = lost_writes_cursor(&lost), client = export, queued = client;

	write_once(&lost);
	lost_writes_note_cache_loss(&lost);
	assert_int_equal(flush(&lost, &client, &export), -EIO);
	assert_int_equal(lost_writes_check_flush(&lost, queued, &client, &export), -EIO);
}

static void a_flush_does_not_cover_a_write_that_overtook_it(void **state)
{
	struct lost_writes lost = { .drive_name = "test" };
	uint64_t covered = lost_writes_begin_flush(&lost);

	write_once(&lost);
	lost_writes_end_flush(&lost, covered, 0);
	lost_writes_note_cache_loss(&lost);
	assert_true(lost_writes_unresolved(&lost));
}

static void a_write_is_torn_by_a_loss_between_its_parts(void **state)
{
	struct lost_writes lost = { .drive_name = "test" };
	struct write_mark across = {}, after = {};

	lost_writes_note_write(&lost, &across, false);
	assert_false(lost_writes_is_torn(&lost, &across));
	lost_writes_note_cache_loss(&lost);
	assert_false(lost_writes_is_torn(&lost, &after));
	lost_writes_note_write(&lost, &across, false);
	lost_writes_note_write(&lost, &after, false);
	assert_true(lost_writes_is_torn(&lost, &across));
	assert_false(lost_writes_is_torn(&lost, &after));
}

static void a_failed_flush_fails_all_until_the_next_open(void **state)
{
	struct lost_writes lost = { .drive_name = "test" };
	struct loss_cursor export = lost_writes_cursor(&lost), client = export;

	lost_writes_end_flush(&lost, lost_writes_begin_flush(&lost), -ENOSPC);
	assert_int_equal(flush(&lost, &client, &export), -EIO);
	assert_int_equal(flush(&lost, &client, &export), -EIO);
	assert_true(lost_writes_unresolved(&lost));
	lost_writes_note_open(&lost);
	assert_int_equal(flush(&lost, &client, &export), 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_loss_of_an_empty_cache_is_none),
		cmocka_unit_test(each_client_hears_of_a_loss_once),
		cmocka_unit_test(a_new_client_hears_only_what_its_export_has_not),
		cmocka_unit_test(flushes_that_were_queued_together_all_fail),
		cmocka_unit_test(a_flush_does_not_cover_a_write_that_overtook_it),
		cmocka_unit_test(a_write_is_torn_by_a_loss_between_its_parts),
		cmocka_unit_test(a_failed_flush_fails_all_until_the_next_open),
	};

	return cmocka_run_group_tests(tests, nullptr, nullptr);
}
