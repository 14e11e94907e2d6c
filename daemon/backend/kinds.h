/* kinds.h - the backends that backend_open() chooses among.
 *
 * Each allocates its backend, sets its ops and info, and on failure leaves nothing open.
 */
#pragma once

#include "daemon/backend/backend.h"

/* What a device that does not say is taken to have. */
#define DEFAULT_DEPTH 32
#define DEFAULT_REQUEST_BYTES MIB

#define SECTOR_BYTES_MIN 512
#define SECTOR_BYTES_MAX 4096

int local_open(struct backend **backend, const char *path, bool read_only,
	       struct bioq_error *error);
int remote_open(struct backend **backend, const char *uri, bool read_only,
		struct bioq_error *error);
int emulated_open(struct backend **backend, const char *model, bool read_only,
		  struct bioq_error *error);

/* For a backend that must write its zeroes.  Never written to, so it takes no memory. */
extern char backend_zeroes[MIB];
