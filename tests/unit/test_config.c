#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include "lib/settings/config.h"

#include <cmocka.h>

#define DRIVE "[drive d]\npath = /dev/d\n"
#define EXPORT(name) "[export " name "]\ndrive = d\n"

/* nullptr, with the error, if it is refused. */
static struct bioq_config *read_bytes(const char *text, size_t bytes, struct bioq_error *error)
{
	struct bioq_config *config = bioq_config_new("f");

	if (bioq_config_parse(config, text, bytes, error) == 0 &&
	    bioq_config_check(config, error) == 0)
		return config;
	bioq_config_free(config);
	return nullptr;
}

static struct bioq_config *accept_text(const char *text)
{
	struct bioq_error error;
	struct bioq_config *config = read_bytes(text, strlen(text), &error);

	if (!config)
		fail_msg("%s", error.text);
	return config;
}

static void expect_refusal(const char *text, size_t bytes, const char *start)
{
	struct bioq_error error;

	if (read_bytes(text, bytes, &error))
		fail_msg("accepted:\n%s", text);
	if (strncmp(error.text, start, strlen(start)) != 0)
		fail_msg("expected: %s\nbut got: %s", start, error.text);
}

static union bioq_values *values_of(const struct bioq_config *config, enum bioq_scope scope,
				    const char *name)
{
	struct bioq_section *section = bioq_config_find(config, scope, name);

	assert_non_null(section);
	return &section->values;
}

static void reads_files_as_people_save_them(void **state)
{
	static const char *const spellings[] = {
		"[drive d]\npath=/a#1\nslice=100ms\n[export e]\ndrive=d\nsize=500G\nshared=yes\n",
		"\ufeff[drive d]\r\npath=/a#1\r\nslice=0.1s\r\n[export e]\r\ndrive=d\r\nsize=500 GiB\r\nshared=Yes",
		"[drive d]\rpath=/a#1\rslice=100ms\r[export e]\rdrive=d\rsize=500G\rshared=on\r",
		"  [ Drive  \"d\" ] # bay 1\n\tPath = \"/a#1\"\n\tslice = 100 ms ; why\n\n"
		"; old\n[export e]\n  drive: d\n  size = '500G'\t# it's half\n  shared = TRUE  \n",
		"[export e]\ndrive\u00a0=\u00a0d\nsize = 500\u00a0G\n[drive d]\npath = \u201c/a#1\u201d\n"
		"[defaults]\nslice = 100ms\nshared = yes\n",
	};

	for (size_t i = 0; i < ARRAY_SIZE(spellings); i++) {
		struct bioq_config *config = accept_text(spellings[i]);
		const struct bioq_drive_settings *drive =
			&values_of(config, BIOQ_SCOPE_DRIVE, "d")->drive;
		const struct bioq_export_settings *export =
			&values_of(config, BIOQ_SCOPE_EXPORT, "e")->export;

		assert_string_equal(drive->path, "/a#1");
		assert_int_equal(drive->slice_ns, 100 * NS_PER_MS);
		assert_int_equal(export->size_bytes, 500 * GIB);
		assert_true(export->shared);
		bioq_config_free(config);
	}
}

static void quotes_keep_what_looks_like_a_comment(void **state)
{
	struct bioq_config *config =
		accept_text("[drive d]\npath = \"/my disk #1 ;2\" # comment\n");

	assert_string_equal(values_of(config, BIOQ_SCOPE_DRIVE, "d")->drive.path, "/my disk #1 ;2");
	bioq_config_free(config);
}

static void own_values_beat_defaults(void **state)
{
	struct bioq_config *config =
		accept_text(DRIVE EXPORT("a") "weight = 100\nsize = 1G\n" EXPORT(
			"b") "offset = 1G\n[defaults]\nweight = 7\n");

	assert_int_equal(values_of(config, BIOQ_SCOPE_EXPORT, "a")->export.weight, 100);
	assert_int_equal(values_of(config, BIOQ_SCOPE_EXPORT, "b")->export.weight, 7);
	bioq_config_free(config);
}

static void mistakes_are_named_with_their_line(void **state)
{
	static const char *const cases[][2] = {
		{ "policy = fifo\n", "f:1: policy is outside any section" },
		{ "\n[disk d]\n", "f:2: unknown section [disk d]; use" },
		{ "[drive]\n", "f:1: write [drive NAME]" },
		{ "[drive a/b]\n", "f:1: write [drive NAME]" },
		{ "[drive d\n", "f:1: a heading has a line to itself" },
		{ "[drive d] path = /a\n", "f:1: a heading has a line to itself" },
		{ "[drive d]\n", "f:1: drive \"d\": path is missing" },
		{ "[daemon]\n[daemon]\n", "f:2: [daemon] is already on line 1" },
		{ DRIVE DRIVE, "f:3: [drive d] is already on line 1" },
		{ DRIVE "path = /b\n", "f:3: drive \"d\": path is already on line 2" },
		{ DRIVE "fifo\nslice = 1s\n", "f:3: drive \"d\": write KEY = VALUE" },
		{ DRIVE "  fifo", "f:3: drive \"d\": write KEY = VALUE" },
		{ DRIVE "\ffifo", "f:3: drive \"d\": write KEY = VALUE" },
		{ DRIVE "weight = 5\n", "f:3: drive \"d\": weight belongs to each export" },
		{ DRIVE "colour = red\n",
		  "f:3: drive \"d\": unknown key \"colour\"; use one of path," },
		{ DRIVE "policy = \"fifo\n", "f:3: drive \"d\": the value of policy must end" },
		{ DRIVE "policy = # later\n", "f:3: drive \"d\": policy has no value" },
		{ DRIVE "[drive e]\npath = /dev/d\n",
		  "f:4: drive \"e\": /dev/d is also drive \"d\"" },
		{ "[drive d]\npath = /dev/disk/by-uuid/1\n",
		  "f:2: drive \"d\": /dev/disk/by-uuid/1 names" },
		{ "[defaults]\npartition = 1\n", "f:2: partition cannot have a default" },
		{ "[export e]\n", "f:1: export \"e\": drive is missing" },
		{ EXPORT("e"), "f:2: export \"e\": there is no [drive d]" },
		{ DRIVE EXPORT("e") "weight = 0\r\n",
		  "f:5: export \"e\": weight 0 is out of range; use 1 to 10000" },
		{ DRIVE EXPORT("e") "offset = 1000\n",
		  "f:5: export \"e\": offset 1000 is not a whole" },
		{ DRIVE EXPORT("e") "partition = 1\nsize = 1G\n", "f:5: export \"e\": use either" },
		{ DRIVE EXPORT("e") "owner = qemu\n", "f:5: export \"e\": owner applies to" },
		{ DRIVE EXPORT("e") "allow = ann\n", "f:5: export \"e\": allow names TLS" },
		{ DRIVE EXPORT("e") "via = ublk\nsocket = /s\n",
		  "f:6: export \"e\": socket applies" },
		{ DRIVE EXPORT("e") "[daemon]\nnbd = none\n", "f:3: export \"e\": no NBD client" },
		{ DRIVE EXPORT("e") "socket = /b\n[daemon]\nnbd = /a, /b\n",
		  "f:5: export \"e\": /b is the daemon's" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
		expect_refusal(cases[i][0], strlen(cases[i][0]), cases[i][1]);
	expect_refusal("\xff\xfe[\0d\0", 6, "f:1: holds a zero byte, as UTF-16 does");
}

static void nothing_is_cut_short(void **state)
{
	char text[16384], name[BIOQ_NAME_SIZE];

	snprintf(name, sizeof(name), "%063d", 1);
	snprintf(text, sizeof(text), "#%05000d\n[drive %s]\npath = /%0150d #%05000d\n", 0, name, 2,
		 0);

	struct bioq_config *config = accept_text(text);

	assert_int_equal(strlen(values_of(config, BIOQ_SCOPE_DRIVE, name)->drive.path), 151);
	bioq_config_free(config);

	snprintf(text, sizeof(text), "[drive %s0]\n", name);
	expect_refusal(text, strlen(text), "f:1: write [drive NAME], with up to 63");
	snprintf(text, sizeof(text), "[drive d]\npath = /%05000d\n", 0);
	expect_refusal(text, strlen(text), "f:2: drive \"d\": the line is too long");
	snprintf(text, sizeof(text), "[drive d]\npath = /a%5000s\n", "b");
	expect_refusal(text, strlen(text), "f:2: drive \"d\": the line is too long");
}

static void writers_overlap_only_by_consent(void **state)
{
	static const struct {
		const char *first, *second;
		bool allowed;
	} cases[] = {
		{ "", "", false },
		{ "", "partition = 2", false },
		{ "partition = 2", "partition = 2", false },
		{ "size = 1G", "offset = 1073741312", false },
		{ "offset = 1G\nsize = 512", "size = 2G", false },
		{ "shared = yes", "", false },
		{ "size = 1G", "offset = 1G", true },
		{ "partition = 1", "partition = 2", true },
		{ "read_only = yes", "", true },
		{ "shared = yes", "shared = yes", true },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct bioq_error error;
		char text[256];
		int bytes =
			snprintf(text, sizeof(text), DRIVE EXPORT("a") "%s\n" EXPORT("b") "%s\n",
				 cases[i].first, cases[i].second);
		struct bioq_config *config = read_bytes(text, (size_t)bytes, &error);

		assert_int_equal(config != nullptr, cases[i].allowed);
		assert_true(config || strstr(error.text, "overlaps export \"a\""));
		bioq_config_free(config);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(reads_files_as_people_save_them),
		cmocka_unit_test(quotes_keep_what_looks_like_a_comment),
		cmocka_unit_test(own_values_beat_defaults),
		cmocka_unit_test(mistakes_are_named_with_their_line),
		cmocka_unit_test(nothing_is_cut_short),
		cmocka_unit_test(writers_overlap_only_by_consent),
	};

	return cmocka_run_group_tests(tests, nullptr, nullptr);
}
