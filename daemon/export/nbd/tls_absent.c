/* tls_absent.c - tls.h for a build --without-tls: keys never load, so no session ever exists. */
#include <stdlib.h>

#include "daemon/export/nbd/tls.h"

int tls_keys_load(struct tls_keys **loaded, const struct bioq_daemon_settings *settings,
		  struct bioq_error *error)
{
	return bioq_fail(error, -ENOTSUP,
			 "this bioqd was built --without-tls; remove tls_certificates and tls_psk, "
			 "or build it with GnuTLS");
}

void tls_keys_release(struct tls_keys *keys)
{
	abort();
}

struct tls_session *tls_open(struct tls_keys *keys)
{
	abort();
}

void tls_close(struct tls_session *tls, struct raw_socket *socket)
{
	abort();
}

int tls_handshake(struct tls_session *tls, struct raw_socket *socket, struct bioq_error *error)
{
	abort();
}

const char *tls_identity(const struct tls_session *tls)
{
	abort();
}

ssize_t tls_receive(struct tls_session *tls, struct raw_socket *socket, const struct iovec *iov,
		    unsigned count)
{
	abort();
}

ssize_t tls_send(struct tls_session *tls, struct raw_socket *socket, const struct iovec *iov,
		 unsigned count)
{
	abort();
}

int tls_flush(struct tls_session *tls, struct raw_socket *socket)
{
	abort();
}
