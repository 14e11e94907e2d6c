/* connection.h - an NBD client after its handshake. */
#pragma once

#include "daemon/engine/engine.h"
#include "daemon/export/nbd/protocol.h"
#include "daemon/export/nbd/transport.h"

/* On the main thread.  Takes over the transport and serves it on the drive's thread, until the
 * client leaves or the export is destroyed.  `peer` names the client in the log.  Returns 0, or
 * -ENOMEM with the transport still the caller's. */
[[nodiscard]] int nbd_connection_start(struct engine_export *export,
				       const struct transport *transport,
				       struct nbd_features features, const char *peer);
