/* server.h - the NBD server's listeners and handshakes.  Main thread. */
#pragma once

#include "daemon/core/daemon.h"
#include "daemon/listen/endpoint.h"

/* Sets daemon->nbd, loads the TLS keys, and listens on daemon->settings.nbd, if that is set. */
[[nodiscard]] int nbd_server_start(struct daemon *daemon, struct bioq_error *error);

/* Closes the listeners and ends the handshakes.  Connections belong to their exports. */
void nbd_server_stop(struct daemon *daemon);

/* Makes an export of daemon->exports reachable, at `endpoint` if it has a socket of its own. */
[[nodiscard]] int nbd_server_publish(struct daemon *daemon, struct export *export,
				     const struct endpoint *endpoint, struct bioq_error *error);
void nbd_server_withdraw(struct daemon *daemon, struct export *export);

/* Whether an export could have its own socket, once any export that holds it now has gone. */
[[nodiscard]] int nbd_server_check_socket(const struct daemon *daemon,
					  const struct endpoint *endpoint,
					  struct bioq_error *error);
