/* Reads a configuration from a file: the only I/O in lib/, kept here for both programs. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "lib/settings/config.h"

/* Returns the length, or a negative errno. */
static ssize_t read_text(const char *file, char *text)
{
	FILE *stream = fopen(file, "re");

	if (!stream)
		return -errno;

	size_t bytes = fread(text, 1, BIOQ_FILE_BYTES_MAX + 1, stream);
	ssize_t result = ferror(stream) ? -errno : (ssize_t)bytes;

	fclose(stream);
	return result;
}

static int parse_file(struct bioq_config *config, bool lenient, struct bioq_error *error)
{
	char *text = malloc(BIOQ_FILE_BYTES_MAX + 1); /* only what is read is touched */
	ssize_t bytes = text ? read_text(config->file, text) : -ENOMEM;
	int code;

	if (bytes < 0)
		code = bioq_fail(error, (int)bytes, "cannot read the configuration file %s: %s",
				 config->file, strerror((int)-bytes));
	else if (bytes > BIOQ_FILE_BYTES_MAX)
		code = bioq_fail(error, -EFBIG,
				 "%s is larger than %d MiB; is it the configuration file?",
				 config->file, BIOQ_FILE_BYTES_MAX >> 20);
	else
		code = bioq_config_parse(config, text, (size_t)bytes, lenient ? nullptr : error);
	free(text);
	return code;
}

int bioq_config_load(struct bioq_config **config, const char *file, struct bioq_error *error)
{
	*config = bioq_config_new(file);
	if (!*config)
		return bioq_fail(error, -ENOMEM, "out of memory");

	int code = parse_file(*config, false, error);

	if (!code)
		code = bioq_config_check(*config, error);
	if (code) {
		bioq_config_free(*config);
		*config = nullptr;
	}
	return code;
}

struct bioq_config *bioq_config_load_partial(const char *file)
{
	struct bioq_config *config = bioq_config_new(file);
	struct bioq_error unused;

	if (config)
		parse_file(config, true, &unused);
	return config;
}
