/* tls_keys.h - what a TLS session needs of the server's keys. */
#pragma once

#include <gnutls/gnutls.h>

#include "daemon/export/nbd/tls.h"

constexpr int TLS_IDENTITY_SIZE = 256;

/* Makes the session demand that the client authenticate.  True on success, which takes a
 * reference to the keys. */
bool tls_keys_apply(struct tls_keys *keys, gnutls_session_t session);

/* After a handshake.  False if the client has not proved who it is. */
bool tls_keys_identify(gnutls_session_t session, char identity[TLS_IDENTITY_SIZE]);
