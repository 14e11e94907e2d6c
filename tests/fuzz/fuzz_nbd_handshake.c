/* Feeds the handshake a client's bytes, and checks that every answer is well formed and that no
 * export is reached without the TLS that was required.  The first byte sets up the server. */
#include <assert.h>
#include <string.h>

#include "daemon/export/nbd/handshake.h"
#include "tests/fuzz/fuzz.h"

static struct export exports[] = {
	{ .spec = { .name = "a", .id = 1, .size_bytes = GIB, .info.sector_bytes = 512 } },
	{ .spec = { .name = "b",
		    .id = 2,
		    .size_bytes = TIB,
		    .info.sector_bytes = 4096,
		    .read_only = true } },
};
static enum nbd_tls_mode tls_mode;
static bool is_full;

static void check_may_look(const struct nbd_handshake *handshake)
{
	assert(tls_mode != NBD_TLS_REQUIRED || handshake->secured);
}

static struct export *next_export(struct nbd_handshake *handshake, struct export *previous)
{
	struct export *next = previous ? previous + 1 : exports;

	check_may_look(handshake);
	return next < exports + ARRAY_SIZE(exports) ? next : nullptr;
}

static int find_export(struct nbd_handshake *handshake, const char *name, struct export **found)
{
	assert(strlen(name) <= NBD_STRING_BYTES_MAX);
	for (*found = nullptr; (*found = next_export(handshake, *found));)
		if (!*name || strcmp(name, (*found)->spec.name) == 0)
			return 0;
	return bioq_fail(&handshake->problem, NBD_REFUSE_UNKNOWN, "no export \"%s\"", name);
}

static int admit(struct nbd_handshake *handshake)
{
	return is_full ? bioq_fail(&handshake->problem, NBD_REFUSE_POLICY, "full") : 0;
}

/* Replies follow each other exactly, and the last alone ends the answer. */
static void check_answer(const struct nbd_handshake *handshake)
{
	const uint8_t *reply = handshake->output;
	const uint8_t *end = reply + handshake->output_bytes;

	if (handshake->option == NBD_OPT_EXPORT_NAME)
		return;
	while (reply < end) {
		assert(end - reply >= 20 && be64dec(reply) == NBD_OPTION_REPLY_MAGIC);

		uint32_t type = be32dec(reply + 12);

		reply += 20 + be32dec(reply + 16);
		assert((type == NBD_REP_ACK || type > NBD_REP_ERROR) == (reply == end));
	}
	assert(reply == end);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static const struct nbd_export_ops export_ops = { next_export, find_export, admit };
	struct nbd_handshake handshake;

	if (size == 0)
		return 0;
	tls_mode = (data[0] & 3) % 3;
	is_full = data[0] & 4;

	size_t step_bytes = data[0] & 8 ? 3 : SIZE_MAX;

	nbd_handshake_init(&handshake, &export_ops, tls_mode);
	for (size_t at = 1; at < size && handshake.state == NBD_NEGOTIATING;) {
		struct iovec space = nbd_handshake_space(&handshake);
		size_t bytes = MIN(MIN(space.iov_len, step_bytes), size - at);

		assert(bytes > 0);
		memcpy(space.iov_base, data + at, bytes);
		at += bytes;
		handshake.output_bytes = 0;
		nbd_handshake_received(&handshake, bytes);
		check_answer(&handshake);
		if (handshake.state == NBD_STARTING_TLS) {
			assert(tls_mode != NBD_TLS_OFF && !handshake.secured);
			nbd_handshake_secured(&handshake);
		}
	}
	if (handshake.state == NBD_AGREED) {
		assert(handshake.export && !is_full);
		assert(handshake.features.structured_replies ||
		       !handshake.features.allocation_context);
	}
	nbd_handshake_destroy(&handshake);
	return 0;
}
