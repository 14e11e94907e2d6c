/* server.h - the NBD server's listeners and handshakes.  Main thread. */
#pragma once

#include "daemon/daemon.h"

/* Sets daemon->nbd, loads the TLS keys, and listens on daemon->settings.nbd, if that is set. */
int nbd_server_start(struct daemon *daemon, struct bioq_error *error);

/* Closes the listeners and ends the handshakes.  Connections belong to their exports. */
void nbd_server_stop(struct daemon *daemon);

/* Makes an export of daemon->exports reachable, on its own socket if it has one; and undoes it. */
int nbd_server_publish(struct daemon *daemon, struct export *export, struct bioq_error *error);
void nbd_server_withdraw(struct daemon *daemon, struct export *export);

/* Whether an export could have its own socket, once any export that holds it now has gone. */
int nbd_server_check_socket(const struct daemon *daemon,
			    const struct bioq_export_settings *settings, struct bioq_error *error);
