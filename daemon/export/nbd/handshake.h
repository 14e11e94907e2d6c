/* handshake.h - the server's side of fixed newstyle negotiation.  It does no I/O.
 *
 * The caller sends all of `output`, and then acts on `state`.  While that is NBD_NEGOTIATING, it
 * receives into nbd_handshake_space().  The space never reaches past the current option, so
 * nothing sent ahead of STARTTLS can be taken for encrypted, and no request is swallowed.
 */
#pragma once

#include <sys/uio.h>

#include "daemon/core/drive.h"
#include "daemon/export/nbd/protocol.h"

constexpr int NBD_OPTION_BYTES_MAX = 16 * KIB;

enum nbd_handshake_state {
	NBD_NEGOTIATING,
	NBD_STARTING_TLS, /* run the TLS handshake, then call nbd_handshake_secured() */
	NBD_AGREED,	  /* serve `export` on `features` */
	NBD_ENDED,	  /* close; `problem` says why, unless the client asked to */
};

enum nbd_tls_mode {
	NBD_TLS_OFF,
	NBD_TLS_OPTIONAL,
	NBD_TLS_REQUIRED,
};

struct nbd_handshake;

/* The exports that this client may see.  All three are required. */
struct nbd_export_ops {
	/* The one after `previous`, or the first after nullptr; nullptr at the end. */
	struct export *(*next)(struct nbd_handshake *handshake, struct export *previous);

	/* Each returns 0, or an enum nbd_refusal with the reason in handshake->problem. */
	int (*find)(struct nbd_handshake *handshake, const char *name, struct export **export);
	int (*admit)(struct nbd_handshake *handshake);
};

struct nbd_handshake {
	enum nbd_handshake_state state;
	struct export *export;
	struct nbd_features features;
	struct bioq_error problem;
	bool secured;

	uint8_t *output; /* the caller zeroes output_bytes once it has sent them */
	size_t output_bytes;

	/* Private. */
	const struct nbd_export_ops *export_ops;
	enum nbd_tls_mode tls_mode;
	size_t output_capacity;
	bool out_of_memory;
	void (*on_input)(struct nbd_handshake *handshake);
	uint32_t wanted_bytes;
	uint32_t received_bytes;
	uint32_t client_flags;
	uint32_t option;
	uint32_t context_export_id; /* the export that base:allocation was chosen for, or 0 */
	uint8_t *input;
};

/* Leaves the greeting in `output`.  Without memory, the state is NBD_ENDED. */
void nbd_handshake_init(struct nbd_handshake *handshake, const struct nbd_export_ops *export_ops,
			enum nbd_tls_mode tls_mode);
void nbd_handshake_destroy(struct nbd_handshake *handshake);

/* Where the next bytes go; never empty. */
struct iovec nbd_handshake_space(struct nbd_handshake *handshake);
void nbd_handshake_received(struct nbd_handshake *handshake, size_t bytes);

void nbd_handshake_secured(struct nbd_handshake *handshake);
