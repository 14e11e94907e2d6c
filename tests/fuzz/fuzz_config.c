/* Reads the input as a configuration file and as a --set.  Whatever is accepted must print as a
 * file that reads back the same. */
#include <assert.h>
#include <stdlib.h>
#include <string.h>

#include "lib/settings/config.h"
#include "tests/fuzz/fuzz.h"

static void expect_same(const struct bioq_config *config, const struct bioq_config *other)
{
	assert(config->section_count == other->section_count);
	BIOQ_SETTING_FOREACH(setting, BIOQ_ALL_KEYS)
		BIOQ_SECTION_FOREACH(section, config, setting->scope)
			assert(bioq_setting_equal(
				setting, &section->values,
				&bioq_config_find(other, section->scope, section->name)->values));
}

static void expect_round_trip(const struct bioq_config *config)
{
	struct bioq_config *again = bioq_config_new("printed");
	struct bioq_error error;
	char *text;
	size_t bytes;
	FILE *stream = open_memstream(&text, &bytes);

	bioq_config_print(config, stream);
	fclose(stream);
	if (bioq_config_parse(again, text, bytes, &error)) {
		fprintf(stderr, "%s\n%s", error.text, text);
		abort();
	}
	expect_same(config, again);
	bioq_config_free(again);
	free(text);
}

static void read_as_file(const char *text, size_t bytes)
{
	struct bioq_config *strict = bioq_config_new("f"), *lenient = bioq_config_new("f");
	struct bioq_error error;

	if (bioq_config_parse(lenient, text, bytes, nullptr))
		abort();
	if (bioq_config_parse(strict, text, bytes, &error) || bioq_config_check(strict, &error)) {
		assert(strncmp(error.text, "f:", 2) == 0);
	} else {
		expect_same(strict, lenient);
		expect_round_trip(strict);
	}
	bioq_config_free(strict);
	bioq_config_free(lenient);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	char *assignment = strndup((const char *)data, size);
	struct bioq_drive_settings drive;
	struct bioq_export_settings export;
	struct bioq_error error;

	if (bioq_settings_assign(&drive, &export, assignment, &error))
		assert(*error.text);
	free(assignment);
	read_as_file((const char *)data, size);
	return 0;
}
