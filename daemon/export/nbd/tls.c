/* tls.c - a TLS session.
 *
 * GnuTLS would make two system calls for each record it reads, and one for each it writes.  Here
 * it works on two buffers instead, which move many records at a time.  A record is made only when
 * there is room for it, so none is ever left half written inside the library.
 */
#include <stdlib.h>
#include <string.h>

#include "daemon/export/nbd/tls_keys.h"

static constexpr unsigned RECORD_BYTES = 16 * KIB;
static constexpr int RECORD_ROOM_BYTES =
	RECORD_BYTES + 4 * KIB; /* with its overhead, and a key update */
static constexpr int CIPHERTEXT_BYTES = 128 * KIB;

struct ciphertext {
	size_t start, end;
	uint8_t *bytes;
};

struct tls_session {
	gnutls_session_t session;
	struct tls_keys *keys;
	struct raw_socket *socket; /* during a call */
	bool established;
	bool starved; /* GnuTLS asked for input, and the socket had none */
	int ending;   /* 1 at the end of the stream, or a negative errno: for the next receive */
	char identity[TLS_IDENTITY_SIZE];
	struct ciphertext in, out;
	uint8_t plaintext[RECORD_BYTES]; /* gathers small parts into one record */
	uint8_t storage[2][CIPHERTEXT_BYTES];
};

static ssize_t fail_transfer(struct tls_session *tls, ssize_t error)
{
	gnutls_transport_set_errno(tls->session, (int)-error);
	return -1;
}

static ssize_t pull(gnutls_transport_ptr_t pointer, void *data, size_t bytes)
{
	struct tls_session *tls = pointer;
	struct ciphertext *in = &tls->in;

	if (in->start == in->end) {
		struct iovec space = { in->bytes, CIPHERTEXT_BYTES };
		ssize_t received = socket_receive(tls->socket, &space, 1);

		tls->starved = received == -EAGAIN;
		if (received < 0)
			return fail_transfer(tls, received);
		in->start = 0;
		in->end = received;
	}
	bytes = MIN(bytes, in->end - in->start);
	memcpy(data, in->bytes + in->start, bytes);
	in->start += bytes;
	return (ssize_t)bytes;
}

static ssize_t push(gnutls_transport_ptr_t pointer, const void *data, size_t bytes)
{
	struct tls_session *tls = pointer;
	struct ciphertext *out = &tls->out;

	if (bytes > CIPHERTEXT_BYTES - out->end)
		return fail_transfer(tls, -ENOBUFS);
	memcpy(out->bytes + out->end, data, bytes);
	out->end += bytes;
	return (ssize_t)bytes;
}

struct tls_session *tls_open(struct tls_keys *keys)
{
	struct tls_session *tls = malloc(sizeof(*tls));

	if (!tls)
		return nullptr;
	memset(tls, 0, offsetof(struct tls_session, plaintext));
	if (gnutls_init(&tls->session, GNUTLS_SERVER | GNUTLS_NONBLOCK | GNUTLS_NO_TICKETS) < 0) {
		free(tls);
		return nullptr;
	}
	if (!tls_keys_apply(keys, tls->session)) {
		gnutls_deinit(tls->session);
		free(tls);
		return nullptr;
	}
	tls->keys = keys;
	tls->in.bytes = tls->storage[0];
	tls->out.bytes = tls->storage[1];
	gnutls_handshake_set_timeout(tls->session, 0); /* the whole negotiation has a limit */
	gnutls_transport_set_ptr(tls->session, tls);
	gnutls_transport_set_pull_function(tls->session, pull);
	gnutls_transport_set_push_function(tls->session, push);
	return tls;
}

void tls_close(struct tls_session *tls, struct raw_socket *socket)
{
	tls->socket = socket;
	if (tls->established)
		gnutls_bye(tls->session, GNUTLS_SHUT_WR);
	tls_flush(tls, socket);
	gnutls_deinit(tls->session);
	tls_keys_release(tls->keys);
	free(tls);
}

static int fail_handshake(struct tls_session *tls, int result, struct bioq_error *error)
{
	gnutls_datum_t verdict = {};

	gnutls_alert_send_appropriate(tls->session, result);
	if (result == GNUTLS_E_CERTIFICATE_VERIFICATION_ERROR)
		gnutls_certificate_verification_status_print(
			gnutls_session_get_verify_cert_status(tls->session), GNUTLS_CRT_X509,
			&verdict, 0);
	bioq_fail(error, -EACCES, "TLS failed; check the client's key or certificate: %s",
		  verdict.data ? (const char *)verdict.data : gnutls_strerror(result));
	gnutls_free(verdict.data);
	return -EACCES;
}

int tls_handshake(struct tls_session *tls, struct raw_socket *socket, struct bioq_error *error)
{
	int result;

	tls->socket = socket;
	tls->starved = false;
	do
		result = gnutls_handshake(tls->session);
	while (result == GNUTLS_E_AGAIN && !tls->starved);

	if (result == GNUTLS_E_AGAIN)
		return -EAGAIN;
	if (result < 0)
		return fail_handshake(tls, result, error);
	if (!tls_keys_identify(tls->session, tls->identity))
		return fail_handshake(tls, GNUTLS_E_NO_CERTIFICATE_FOUND, error);
	tls->established = true;
	return 0;
}

const char *tls_identity(const struct tls_session *tls)
{
	return tls->identity;
}

/* Returns how much it could fill. */
static size_t decrypt_into(struct tls_session *tls, const struct iovec *space)
{
	size_t filled = 0;

	while (filled < space->iov_len && !tls->ending && !tls->starved) {
		ssize_t result = gnutls_record_recv(tls->session, (char *)space->iov_base + filled,
						    space->iov_len - filled);

		/* AGAIN also follows a message that was for TLS itself.  Renegotiation, which could
		 * change the identity, counts as an error. */
		if (result > 0)
			filled += result;
		else if (result != GNUTLS_E_AGAIN)
			tls->ending = result == 0 ? 1 : -EPROTO;
	}
	return filled;
}

ssize_t tls_receive(struct tls_session *tls, struct raw_socket *socket, const struct iovec *iov,
		    unsigned count)
{
	size_t received = 0;

	tls->socket = socket;
	tls->starved = false;
	for (unsigned i = 0; i < count; i++)
		received += decrypt_into(tls, &iov[i]);
	if (received > 0)
		return (ssize_t)received;
	return tls->ending ? MIN(tls->ending, 0) : -EAGAIN;
}

int tls_flush(struct tls_session *tls, struct raw_socket *socket)
{
	struct ciphertext *out = &tls->out;

	while (out->start < out->end) {
		struct iovec rest = { out->bytes + out->start, out->end - out->start };
		ssize_t sent = socket_send(socket, &rest, 1);

		if (sent < 0)
			return (int)sent;
		out->start += sent;
	}
	out->start = out->end = 0;
	return 0;
}

/* A place in an array of vectors. */
struct cursor {
	const struct iovec *part, *end;
	size_t skip_bytes;
};

/* Takes up to `limit` bytes that lie together. */
static struct iovec take(struct cursor *cursor, size_t limit)
{
	struct iovec taken = { (char *)cursor->part->iov_base + cursor->skip_bytes,
			       MIN(cursor->part->iov_len - cursor->skip_bytes, limit) };

	cursor->skip_bytes += taken.iov_len;
	if (cursor->skip_bytes == cursor->part->iov_len) {
		cursor->part++;
		cursor->skip_bytes = 0;
	}
	return taken;
}

/* The plaintext of the next record: in place if it fills one, else gathered. */
static struct iovec take_record(struct tls_session *tls, struct cursor *cursor)
{
	size_t limit = MIN(gnutls_record_get_max_size(tls->session), RECORD_BYTES);
	size_t gathered = 0;

	while (gathered < limit && cursor->part < cursor->end) {
		struct iovec taken = take(cursor, limit - gathered);

		if (taken.iov_len == limit)
			return taken;
		memcpy(tls->plaintext + gathered, taken.iov_base, taken.iov_len);
		gathered += taken.iov_len;
	}
	return (struct iovec){ tls->plaintext, gathered };
}

static int encrypt_record(struct tls_session *tls, struct iovec record)
{
	/* It takes less than it is given if the client asked for small records. */
	for (size_t done = 0; done < record.iov_len;) {
		ssize_t result = gnutls_record_send(tls->session, (char *)record.iov_base + done,
						    record.iov_len - done);

		if (result <= 0)
			return -EPROTO;
		done += result;
	}
	return 0;
}

ssize_t tls_send(struct tls_session *tls, struct raw_socket *socket, const struct iovec *iov,
		 unsigned count)
{
	struct cursor cursor = { .part = iov, .end = iov + count };
	size_t accepted = 0;
	int result = 0;

	tls->socket = socket;
	while (cursor.part < cursor.end) {
		if (CIPHERTEXT_BYTES - tls->out.end < RECORD_ROOM_BYTES)
			result = tls_flush(tls, socket);
		if (result < 0)
			break;

		struct iovec record = take_record(tls, &cursor);

		result = encrypt_record(tls, record);
		if (result < 0)
			break;
		accepted += record.iov_len;
	}
	return result == 0 || (result == -EAGAIN && accepted > 0) ? (ssize_t)accepted : result;
}
