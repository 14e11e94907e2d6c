/* kinds.h - the backends that backend_open() chooses among.
 *
 * Each allocates its backend, sets its ops and info, and on failure leaves nothing open.
 */
#pragma once

#include "daemon/backend/backend.h"

/* For a device that does not report its own limits. */
constexpr int DEFAULT_DEPTH = 32;
constexpr uint64_t DEFAULT_REQUEST_BYTES = MIB;

[[nodiscard]] int local_open(struct backend **backend, const char *path, bool read_only,
			     struct bioq_error *error);
[[nodiscard]] int remote_open(struct backend **backend, const char *uri, bool read_only,
			      struct bioq_error *error);
[[nodiscard]] int emulated_open(struct backend **backend, const char *model, bool read_only,
				struct bioq_error *error);

/* For a backend that must write its zeroes.  Never written to, so it takes no memory. */
extern char backend_zeroes[MIB];
