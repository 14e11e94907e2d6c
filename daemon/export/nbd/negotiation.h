/* negotiation.h - a client from its accept() until it moves to a drive's thread.  Main thread.
 *
 * server.c owns the sockets, negotiation.c moves a handshake's bytes, and access.c decides which
 * exports the client may see.
 */
#pragma once

#include "daemon/core/daemon.h"
#include "daemon/export/nbd/handshake.h"
#include "daemon/export/nbd/transport.h"

struct nbd_server {
	struct daemon *daemon;
	struct tls_keys *keys;			/* nullptr: no TLS */
	struct listener *listeners;		/* the shared sockets */
	TAILQ_HEAD(, negotiation) negotiations; /* oldest first */
	uint64_t negotiation_count;
	ev_tstamp quiet_until; /* refusals are not logged before this */
};

struct negotiation {
	struct nbd_server *server;
	struct export *only; /* whose own socket it came through, if any */
	struct transport transport;
	struct nbd_handshake handshake;
	size_t sent_bytes; /* of handshake.output */
	ev_io watcher;
	ev_timer deadline;
	TAILQ_ENTRY(negotiation) link;
	char peer[64];
};

/* Takes over `fd`. */
void negotiation_start(struct nbd_server *server, struct export *only, int fd, bool is_tcp);

/* Disconnects those that refer to `export`, or on all if it is nullptr. */
void negotiations_end(struct nbd_server *server, const struct export *export);

/* Logs why the client was turned away, unless another was a moment ago. */
void negotiation_log(struct negotiation *negotiation, const char *why);

/* For the handshake inside a struct negotiation. */
extern const struct nbd_export_ops nbd_access_rules;

/* Takes the next entry off a list that has commas between them.  False at the end. */
bool nbd_list_next(const char **list, char entry[BIOQ_TEXT_SIZE]);
