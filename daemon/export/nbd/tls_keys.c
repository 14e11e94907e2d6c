/* tls_keys.c - the server's certificates and pre-shared keys, in the files that qemu, nbdkit and
 * libnbd use too. */
#include "daemon/export/nbd/tls_keys.h"

#include <gnutls/x509.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "daemon/event/log.h"

/* We choose the cipher.  A pre-shared key rules out AES-256 in TLS 1.3, and clients would then pick
 * ChaCha20, which is several times slower than AES in hardware. */
#define PRIORITIES                                                                                 \
	"-VERS-TLS1.0:-VERS-TLS1.1:%SERVER_PRECEDENCE:"                                            \
	"-CIPHER-ALL:+AES-256-GCM:+AES-128-GCM:+CHACHA20-POLY1305"

struct tls_keys {
	atomic_uint references;
	gnutls_certificate_credentials_t certificates;
	gnutls_psk_server_credentials_t psk;
	char psk_path[BIOQ_TEXT_SIZE];
};

static char *trim(char *text)
{
	static const char blanks[] = " \t\r\n";
	char *end = text + strlen(text);

	while (end > text && strchr(blanks, end[-1]))
		*--end = '\0';
	while (text < end && strchr(blanks, *text))
		text++;
	return text;
}

/* Parses "NAME:HEX".  Returns the name, and a key for gnutls_free(); or nullptr. */
static const char *parse_psk_line(char *line, gnutls_datum_t *key)
{
	char *colon = strrchr(line, ':');

	if (!colon || colon == line)
		return nullptr;
	*colon = '\0';

	char *digits = trim(colon + 1);
	gnutls_datum_t hex = { (unsigned char *)digits, strlen(digits) };

	return hex.size > 0 && gnutls_hex_decode2(&hex, key) == 0 ? trim(line) : nullptr;
}

/* Finds the key of `user`, or checks the whole file if that is nullptr.  Returns how many keys it
 * found, or a negative errno. */
static int read_psk_file(const char *path, const char *user, gnutls_datum_t *found,
			 struct bioq_error *error)
{
	static const char byte_order_mark[] = "\xef\xbb\xbf";
	FILE *file = fopen(path, "re");
	char buffer[2048];
	int result = 0;

	if (!file)
		return bioq_fail(error, -errno, "tls_psk: cannot read %s: %s", path,
				 strerror(errno));
	for (unsigned number = 1; result >= 0 && fgets(buffer, sizeof(buffer), file); number++) {
		bool marked = strncmp(buffer, byte_order_mark, strlen(byte_order_mark)) == 0;
		char *line = trim(buffer + (marked ? strlen(byte_order_mark) : 0));
		gnutls_datum_t key;

		if (!*line || *line == '#')
			continue;

		const char *name = parse_psk_line(line, &key);

		if (!name) {
			result = bioq_fail(error, -EINVAL,
					   "%s:%u: expected NAME:KEY with the key in hexadecimal, "
					   "as psktool writes it",
					   path, number);
		} else if (user && strcmp(name, user) == 0) {
			*found = key;
			result = 1;
			break;
		} else {
			gnutls_free(key.data);
			result += !user;
		}
	}
	fclose(file);
	return result;
}

/* The file is read for each client, so that keys can be added and revoked without a restart. */
static int find_psk(gnutls_session_t session, const char *user, gnutls_datum_t *key)
{
	const struct tls_keys *keys = gnutls_session_get_ptr(session);
	struct bioq_error error;
	int result = read_psk_file(keys->psk_path, user, key, &error);

	if (result < 0)
		log_line(LOG_ERR, "%s", error.text);

	/* 1 makes GnuTLS go on with a random key, which hides whether the user exists. */
	return result > 0 ? 0 : 1;
}

static int load_psk(struct tls_keys *keys, const char *path, struct bioq_error *error)
{
	int count = read_psk_file(path, nullptr, nullptr, error);

	if (count < 0)
		return count;
	if (count == 0)
		return bioq_fail(error, -EINVAL, "tls_psk: %s holds no key; add one with psktool",
				 path);
	if (gnutls_psk_allocate_server_credentials(&keys->psk) < 0)
		return bioq_fail(error, -ENOMEM, "tls_psk: out of memory");
	snprintf(keys->psk_path, sizeof(keys->psk_path), "%s", path);
	gnutls_psk_set_server_credentials_function(keys->psk, find_psk);
	return 0;
}

static int fail_to_load(struct bioq_error *error, const char *path, int result)
{
	return bioq_fail(error, -EINVAL, "tls_certificates: cannot use %s: %s", path,
			 result < 0 ? gnutls_strerror(result) : "it holds nothing in PEM form");
}

static int load_certificates(struct tls_keys *keys, const char *folder, struct bioq_error *error)
{
	enum {
		AUTHORITY,
		CERTIFICATE,
		KEY,
		REVOKED,
		FILE_COUNT
	};
	static const char *const names[FILE_COUNT] = { "ca-cert.pem", "server-cert.pem",
						       "server-key.pem", "ca-crl.pem" };
	char paths[FILE_COUNT][BIOQ_TEXT_SIZE + 32];

	for (int i = 0; i < FILE_COUNT; i++) {
		snprintf(paths[i], sizeof(paths[i]), "%s/%s", folder, names[i]);
		if (i != REVOKED && access(paths[i], R_OK) < 0)
			return bioq_fail(error, -errno,
					 "tls_certificates: cannot read %s: %s; the folder needs "
					 "ca-cert.pem, server-cert.pem and server-key.pem",
					 paths[i], strerror(errno));
	}
	if (gnutls_certificate_allocate_credentials(&keys->certificates) < 0)
		return bioq_fail(error, -ENOMEM, "tls_certificates: out of memory");

	int result = gnutls_certificate_set_x509_trust_file(keys->certificates, paths[AUTHORITY],
							    GNUTLS_X509_FMT_PEM);

	if (result <= 0)
		return fail_to_load(error, paths[AUTHORITY], result);
	result = gnutls_certificate_set_x509_key_file(keys->certificates, paths[CERTIFICATE],
						      paths[KEY], GNUTLS_X509_FMT_PEM);
	if (result < 0)
		return bioq_fail(error, -EINVAL, "tls_certificates: cannot use %s with %s: %s",
				 paths[CERTIFICATE], names[KEY], gnutls_strerror(result));
	if (access(paths[REVOKED], F_OK) < 0)
		return 0;
	result = gnutls_certificate_set_x509_crl_file(keys->certificates, paths[REVOKED],
						      GNUTLS_X509_FMT_PEM);
	return result <= 0 ? fail_to_load(error, paths[REVOKED], result) : 0;
}

int tls_keys_load(struct tls_keys **loaded, const struct bioq_daemon_settings *settings,
		  struct bioq_error *error)
{
	struct tls_keys *keys = calloc(1, sizeof(*keys));
	int result = 0;

	if (!keys)
		return bioq_fail(error, -ENOMEM, "TLS keys: out of memory");
	atomic_init(&keys->references, 1);
	if (settings->tls_certificates[0])
		result = load_certificates(keys, settings->tls_certificates, error);
	if (result == 0 && settings->tls_psk[0])
		result = load_psk(keys, settings->tls_psk, error);
	if (result < 0)
		tls_keys_release(keys);
	else
		*loaded = keys;
	return result;
}

void tls_keys_release(struct tls_keys *keys)
{
	if (atomic_fetch_sub(&keys->references, 1) > 1)
		return;
	if (keys->certificates)
		gnutls_certificate_free_credentials(keys->certificates);
	if (keys->psk)
		gnutls_psk_free_server_credentials(keys->psk);
	free(keys);
}

bool tls_keys_apply(struct tls_keys *keys, gnutls_session_t session)
{
	static gnutls_typed_vdata_st for_clients = {
		.type = GNUTLS_DT_KEY_PURPOSE_OID,
		.data = (unsigned char *)GNUTLS_KP_TLS_WWW_CLIENT,
	};
	const char *priorities = keys->psk ? PRIORITIES ":+ECDHE-PSK" : PRIORITIES;

	if (gnutls_set_default_priority_append(session, priorities, nullptr, 0) < 0)
		return false;
	if (keys->psk && gnutls_credentials_set(session, GNUTLS_CRD_PSK, keys->psk) < 0)
		return false;
	if (keys->certificates) {
		if (gnutls_credentials_set(session, GNUTLS_CRD_CERTIFICATE, keys->certificates) < 0)
			return false;
		gnutls_certificate_server_set_request(session, GNUTLS_CERT_REQUIRE);
		gnutls_session_set_verify_cert2(session, &for_clients, 1, 0);
	}
	gnutls_session_set_ptr(session, keys);
	atomic_fetch_add(&keys->references, 1);
	return true;
}

/* A name that cannot be held exactly stays empty, and so matches no allow list. */
static void set_identity(char identity[TLS_IDENTITY_SIZE], const void *name, size_t bytes)
{
	if (bytes < TLS_IDENTITY_SIZE && !memchr(name, '\0', bytes))
		snprintf(identity, TLS_IDENTITY_SIZE, "%.*s", (int)bytes, (const char *)name);
}

static bool identify_by_certificate(gnutls_session_t session, char identity[TLS_IDENTITY_SIZE])
{
	unsigned count = 0;
	const gnutls_datum_t *chain = gnutls_certificate_get_peers(session, &count);
	gnutls_x509_crt_t certificate;
	char name[TLS_IDENTITY_SIZE];
	size_t bytes = sizeof(name);

	if (count == 0 || gnutls_session_get_verify_cert_status(session) != 0 ||
	    gnutls_x509_crt_init(&certificate) < 0)
		return false;
	if (gnutls_x509_crt_import(certificate, chain, GNUTLS_X509_FMT_DER) == 0 &&
	    gnutls_x509_crt_get_dn_by_oid(certificate, GNUTLS_OID_X520_COMMON_NAME, 0, 0, name,
					  &bytes) == 0)
		set_identity(identity, name, bytes);
	gnutls_x509_crt_deinit(certificate);
	return true;
}

bool tls_keys_identify(gnutls_session_t session, char identity[TLS_IDENTITY_SIZE])
{
	gnutls_datum_t user;

	identity[0] = '\0';
	if (gnutls_auth_get_type(session) != GNUTLS_CRD_PSK)
		return identify_by_certificate(session, identity);
	if (gnutls_psk_server_get_username2(session, &user) < 0)
		return false;
	set_identity(identity, user.data, user.size);
	return true;
}
