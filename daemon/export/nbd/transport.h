/* transport.h - a connection's byte stream, plain or TLS.  No call waits.
 *
 * One thread at a time owns a transport; copying the structure moves it.  Calls that move bytes
 * return how many, or a negative errno: -EAGAIN asks to wait for the socket.
 */
#pragma once

#include <sys/uio.h>

#include "lib/base.h"

struct raw_socket {
	int fd;

	/* A short read has emptied the socket, which saves the call that would only say EAGAIN.
	 * The owner clears it whenever the socket is reported readable. */
	bool drained;

	/* Set by the owner: the peer has closed its side, so no further report will come. */
	bool peer_closed;
};

struct transport {
	struct raw_socket socket;
	struct tls_session *tls; /* nullptr: plain */
};

/* Takes over `fd`, and tunes it for NBD. */
void transport_init(struct transport *transport, int fd, bool is_tcp);
void transport_close(struct transport *transport);

/* 0 is the end of the stream. */
[[nodiscard]] ssize_t transport_receive(struct transport *transport, struct iovec *iov,
					unsigned count);

/* What this accepts may stay in the transport until transport_flush() returns 0. */
[[nodiscard]] ssize_t transport_send(struct transport *transport, struct iovec *iov,
				     unsigned count);
int transport_flush(struct transport *transport);

/* The bare socket, beneath TLS. */
[[nodiscard]] ssize_t socket_receive(struct raw_socket *socket, struct iovec *iov, unsigned count);
[[nodiscard]] ssize_t socket_send(struct raw_socket *socket, struct iovec *iov, unsigned count);
