/* Reads a configuration from a file: the only I/O in lib/, kept here for both programs. */
#include <stdlib.h>
#include <string.h>

#include "lib/settings/config.h"

static int parse_file(struct bioq_config *config, bool lenient, struct bioq_error *error)
{
	char *text = malloc(BIOQ_FILE_BYTES_MAX + 1); /* only what is read is touched */
	FILE *stream = text ? fopen(config->file, "re") : nullptr;
	size_t bytes = stream ? fread(text, 1, BIOQ_FILE_BYTES_MAX + 1, stream) : 0;
	int code;

	if (!stream || ferror(stream))
		code = bioq_fail(error, -errno, "cannot read the configuration file %s: %s",
				 config->file, strerror(errno));
	else if (bytes > BIOQ_FILE_BYTES_MAX)
		code = bioq_fail(error, -EFBIG,
				 "%s is larger than %d MiB; is it the configuration file?",
				 config->file, BIOQ_FILE_BYTES_MAX >> 20);
	else
		code = bioq_config_parse(config, text, bytes, lenient ? nullptr : error);
	if (stream)
		fclose(stream);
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
