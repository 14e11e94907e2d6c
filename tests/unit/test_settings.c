#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include "lib/settings/config.h"
#include "lib/settings/units.h"

#include <cmocka.h>

static void defaults_are_as_documented(void **state)
{
	struct bioq_drive_settings drive;
	struct bioq_export_settings export;

	memset(&drive, 0xff, sizeof(drive));
	memset(&export, 0xff, sizeof(export));
	bioq_drive_settings_init(&drive);
	bioq_export_settings_init(&export);
	assert_string_equal(drive.path, "");
	assert_int_equal(drive.policy, BIOQ_POLICY_ADAPTIVE);
	assert_int_equal(drive.batch_size, 128);
	assert_int_equal(drive.latency_target_ns, 100 * NS_PER_MS);
	assert_int_equal(drive.stream_floor_percent, 40);
	assert_int_equal(drive.slice_ns, 250 * NS_PER_MS);
	assert_int_equal(drive.max_wait_ns, 5 * NS_PER_S);
	assert_int_equal(drive.drive_depth, 0);
	assert_int_equal(drive.buffer_limit_bytes, 128 * MIB);
	assert_int_equal(export.weight, 100);
	assert_int_equal(export.io_class, BIOQ_CLASS_NORMAL);
	assert_int_equal(export.via, BIOQ_VIA_NBD);
	assert_int_equal(export.max_iops | export.max_bytes_per_s | export.size_bytes, 0);
	assert_false(export.read_only || export.shared || *export.socket);
}

static void each_key_has_a_member_of_its_own(void **state)
{
	BIOQ_SETTING_FOREACH(setting, BIOQ_ALL_KEYS) {
		size_t bytes = setting->type == BIOQ_TYPE_BOOL	   ? sizeof(bool)
			       : setting->type == BIOQ_TYPE_CHOICE ? sizeof(unsigned)
								   : sizeof(uint64_t);

		assert_non_null(setting->key);
		assert_non_null(setting->help);
		assert_true(setting->type == BIOQ_TYPE_TEXT || setting->member_bytes == bytes);
		BIOQ_SETTING_FOREACH(other, 1U << setting->scope) {
			if (other == setting)
				continue;
			assert_string_not_equal(other->key, setting->key);
			assert_int_not_equal(other->member_offset, setting->member_offset);
		}
	}
}

static int parse_raw(const struct bioq_setting *setting, union bioq_values *values, uint64_t number)
{
	struct bioq_error error;
	char text[32];

	snprintf(text, sizeof(text), "%ju%s", (uintmax_t)number,
		 setting->type == BIOQ_TYPE_DURATION ? "ns" : "");
	return bioq_setting_parse(setting, values, text, &error);
}

static void numbers_hold_to_their_ranges(void **state)
{
	BIOQ_SETTING_FOREACH(setting, BIOQ_ALL_KEYS) {
		union bioq_values values, before;
		struct bioq_error error;

		if (setting->type < BIOQ_TYPE_COUNT)
			continue;
		assert_int_equal(parse_raw(setting, &values, setting->min), 0);
		assert_int_equal(parse_raw(setting, &values, setting->max), 0);
		assert_int_equal(bioq_setting_parse(setting, &before,
						    bioq_setting_format(setting, &values).text,
						    &error),
				 0);
		assert_int_not_equal(parse_raw(setting, &values, setting->max + 1), 0);
		if (setting->min > 1)
			assert_int_not_equal(parse_raw(setting, &values, setting->min - 1), 0);
		assert_true(bioq_setting_equal(setting, &values, &before));
	}
}

static void assigns_to_the_right_member(void **state)
{
	static const char *const assignments[] = { "policy=FIFO",   "Batch-Size = 0", "class=idle",
						   "read_only=Yes", "max_rate=10M",   "max_iops=50",
						   "max_iops=none" };
	struct bioq_drive_settings drive;
	struct bioq_export_settings export;
	struct bioq_error error;

	bioq_drive_settings_init(&drive);
	bioq_export_settings_init(&export);
	for (size_t i = 0; i < ARRAY_SIZE(assignments); i++)
		assert_int_equal(bioq_settings_assign(&drive, &export, assignments[i], &error), 0);
	assert_int_equal(drive.policy, BIOQ_POLICY_FIFO);
	assert_int_equal(drive.batch_size, 0);
	assert_int_equal(export.io_class, BIOQ_CLASS_IDLE);
	assert_true(export.read_only);
	assert_int_equal(export.max_bytes_per_s, 10 * MIB);
	assert_int_equal(export.max_iops, 0);
}

static void refusals_say_what_would_work(void **state)
{
	static const char *const cases[][2] = {
		{ "weight=0", "weight 0 is out of range; use 1 to 10000" },
		{ "weight=", "weight has no value; use 1 to 10000" },
		{ "size=0", "size 0 is out of range; use 512 to 4096P, or rest" },
		{ "partition=0", "partition 0 is out of range; use 1 to 65535, or none" },
		{ "policy=cfq", "policy \"cfq\" is unknown; use fifo, bioq or adaptive" },
		{ "shared=maybe", "shared \"maybe\" is unknown; use yes or no" },
		{ "slice=250", "slice \"250\" is not a time; write it like 500us, 80ms or 0.1s" },
		{ "wieght=5", "unknown key \"wieght\"; did you mean weight?" },
		{ "readonly=yes", "unknown key \"readonly\"; did you mean read_only?" },
		{ "control=/a", "control belongs to the daemon" },
		{ "fifo", "\"fifo\" is not KEY=VALUE, like policy=fifo" },
	};
	struct bioq_drive_settings drive;
	struct bioq_export_settings export;
	struct bioq_error error;

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		assert_true(bioq_settings_assign(&drive, &export, cases[i][0], &error) < 0);
		assert_string_equal(error.text, cases[i][1]);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(defaults_are_as_documented),
		cmocka_unit_test(each_key_has_a_member_of_its_own),
		cmocka_unit_test(numbers_hold_to_their_ranges),
		cmocka_unit_test(assigns_to_the_right_member),
		cmocka_unit_test(refusals_say_what_would_work),
	};

	return cmocka_run_group_tests(tests, nullptr, nullptr);
}
