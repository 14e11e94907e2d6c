#include <string.h>

#include "daemon/backend/kinds.h"

#define EMULATED_PREFIX "emulated:"

alignas(SECTOR_BYTES_MAX) char backend_zeroes[MIB];

bool backend_is_remote(const char *path)
{
	size_t scheme_length = strspn(path, "abcdefghijklmnopqrstuvwxyz+");

	return scheme_length > 0 && strncmp(path + scheme_length, "://", 3) == 0;
}

int backend_open(struct backend **backend, const char *path, bool read_only,
		 struct backend_host *host, struct bioq_error *error)
{
	int code;

	if (strncmp(path, EMULATED_PREFIX, strlen(EMULATED_PREFIX)) == 0)
		code = emulated_open(backend, path + strlen(EMULATED_PREFIX), read_only, error);
	else if (backend_is_remote(path))
		code = remote_open(backend, path, read_only, error);
	else
		code = local_open(backend, path, read_only, error);
	if (code < 0)
		return bioq_fail(error, code, "%s: %s", path, error->text);
	(*backend)->host = host;
	return 0;
}
