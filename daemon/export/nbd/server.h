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
