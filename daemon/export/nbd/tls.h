/* tls.h - TLS for NBD, in which every client proves who it is: by certificate or pre-shared key. */
#pragma once

#include "daemon/export/nbd/transport.h"
#include "lib/settings/settings.h"

struct tls_keys;

/* Reads what tls_certificates and tls_psk name.  The keys last until they have been released and
 * their last session has closed. */
[[nodiscard]] int tls_keys_load(struct tls_keys **loaded,
				const struct bioq_daemon_settings *settings,
				struct bioq_error *error);
void tls_keys_release(struct tls_keys *keys);

/* nullptr without memory. */
[[nodiscard]] struct tls_session *tls_open(struct tls_keys *keys);

/* Sends close_notify, if the socket will take it at once, and frees the session. */
void tls_close(struct tls_session *tls, struct raw_socket *socket);

/* 0 once the client is authenticated.  On -EAGAIN, tls_flush() and wait for the socket. */
[[nodiscard]] int tls_handshake(struct tls_session *tls, struct raw_socket *socket,
				struct bioq_error *error);

/* After the handshake: the key's user name, or the certificate's common name.  May be empty. */
const char *tls_identity(const struct tls_session *tls);

/* As the calls of transport.h. */
[[nodiscard]] ssize_t tls_receive(struct tls_session *tls, struct raw_socket *socket,
				  const struct iovec *iov, unsigned count);
[[nodiscard]] ssize_t tls_send(struct tls_session *tls, struct raw_socket *socket,
			       const struct iovec *iov, unsigned count);
int tls_flush(struct tls_session *tls, struct raw_socket *socket);
