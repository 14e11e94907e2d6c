#include "daemon/backend/remote_link.h"

#include <inttypes.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <string.h>

#include "daemon/backend/kinds.h"

static constexpr int CONNECT_TIMEOUT_S = 5;

/* What every server takes, by the protocol. */
static constexpr uint64_t PAYLOAD_BYTES_MAX = 32 * MIB;

/* For a command with no payload; the protocol's lengths have 32 bits. */
static constexpr uint64_t RANGE_BYTES_MAX = GIB;

/* A host that acknowledges nothing for this long is taken to be dead. */
static constexpr int SILENCE_S = 30;
static constexpr int KEEPALIVE_INTERVAL_S = 5;

static int libnbd_failure(struct bioq_error *error)
{
	int code = nbd_get_errno() ? -nbd_get_errno() : -EIO;
	const char *text = nbd_get_error() ? nbd_get_error() : "the server hung up";
	const char *after_function = strstr(text, ": ");

	return bioq_fail(error, code,
			 "cannot connect (%s); check the URI and the server with nbdinfo",
			 after_function ? after_function + 2 : text);
}

static int negotiate(struct nbd_handle *nbd, const char *uri, struct bioq_error *error)
{
	uint64_t deadline_ns = monotonic_ns() + CONNECT_TIMEOUT_S * NS_PER_S;

	/* The URI comes from the administrator, so it may name a local file with a TLS key. */
	if (nbd_set_uri_allow_local_file(nbd, true) < 0 ||
	    nbd_add_meta_context(nbd, LIBNBD_CONTEXT_BASE_ALLOCATION) < 0 ||
	    nbd_aio_connect_uri(nbd, uri) < 0)
		return libnbd_failure(error);
	while (nbd_aio_is_connecting(nbd)) {
		uint64_t now_ns = monotonic_ns();

		if (now_ns >= deadline_ns)
			return bioq_fail(error, -ETIMEDOUT,
					 "no answer in %d s; check the server with nbdinfo",
					 CONNECT_TIMEOUT_S);
		if (nbd_poll(nbd, (int)((deadline_ns - now_ns) / NS_PER_MS) + 1) < 0)
			return libnbd_failure(error);
	}
	return nbd_aio_is_ready(nbd) ? 0 : libnbd_failure(error);
}

/* Finds a dead host while the link is idle.  A Unix socket refuses these. */
static void enable_keepalive(int fd)
{
	setsockopt(fd, SOL_SOCKET, SO_KEEPALIVE, &(int){ 1 }, sizeof(int));
	setsockopt(fd, IPPROTO_TCP, TCP_KEEPIDLE, &(int){ 2 * KEEPALIVE_INTERVAL_S }, sizeof(int));
	setsockopt(fd, IPPROTO_TCP, TCP_KEEPINTVL, &(int){ KEEPALIVE_INTERVAL_S }, sizeof(int));
	setsockopt(fd, IPPROTO_TCP, TCP_KEEPCNT, &(int){ SILENCE_S / KEEPALIVE_INTERVAL_S - 2 },
		   sizeof(int));
}

/* Keepalives stop while there is data to send.  TCP_USER_TIMEOUT would cover that time, but also
 * fires on a live server that is too busy to read, though its host answers every window probe. */
bool remote_link_is_silent(const struct remote_link *link)
{
	struct tcp_info tcp;

	return getsockopt(nbd_aio_get_fd(link->nbd), IPPROTO_TCP, TCP_INFO, &tcp,
			  &(socklen_t){ sizeof(tcp) }) == 0 &&
	       tcp.tcpi_last_ack_recv >= SILENCE_S * 1000 &&
	       (tcp.tcpi_retransmits > 1 || tcp.tcpi_probes > 1);
}

/* NBD gives an export no identity but its address.  A long one is told apart by its hash. */
static void identify(struct backend_info *info, const char *uri)
{
	uint64_t hash = 0xcbf29ce484222325; /* FNV-1a */

	for (const char *at = uri; *at; at++)
		hash = (hash ^ (unsigned char)*at) * 0x100000001b3;
	snprintf(info->identity, sizeof(info->identity), "remote %016" PRIx64 " %.200s", hash, uri);
}

static int describe(struct remote_link *link, struct bioq_error *error)
{
	struct nbd_handle *nbd = link->nbd;
	int64_t size_bytes = nbd_get_size(nbd);
	int64_t sector_bytes = MAX(nbd_get_block_size(nbd, LIBNBD_SIZE_MINIMUM), SECTOR_BYTES_MIN);
	int64_t most_bytes = nbd_get_block_size(nbd, LIBNBD_SIZE_MAXIMUM);

	if (sector_bytes > SECTOR_BYTES_MAX)
		return bioq_fail(error, -EINVAL,
				 "its smallest block has %" PRId64 " bytes; bioqd takes up to %d",
				 sector_bytes, SECTOR_BYTES_MAX);
	if (size_bytes <= 0 || size_bytes % sector_bytes != 0)
		return bioq_fail(error, -EINVAL,
				 "its %" PRId64 " bytes are not a whole number of %" PRId64
				 "-byte sectors; resize it on the server",
				 size_bytes, sector_bytes);

	link->payload_bytes = PAYLOAD_BYTES_MAX;
	if (most_bytes >= sector_bytes)
		link->payload_bytes = MIN(round_down(most_bytes, sector_bytes), PAYLOAD_BYTES_MAX);
	link->range_bytes = RANGE_BYTES_MAX;
	link->can_flush = nbd_can_flush(nbd) == 1;
	link->can_fua = nbd_can_fua(nbd) == 1;
	link->can_zero = nbd_can_zero(nbd) == 1;
	link->info = (struct backend_info){
		.size_bytes = size_bytes,
		.sector_bytes = sector_bytes,
		.physical_sector_bytes = sector_bytes,
		.depth = DEFAULT_DEPTH,
		.max_request_bytes = MIN(link->payload_bytes, DEFAULT_REQUEST_BYTES),
		.trim_granularity_bytes = SECTOR_BYTES_MAX,
		.read_only = nbd_is_read_only(nbd) == 1,
		.rotational = nbd_is_rotational(nbd) == 1,
		.can_trim = nbd_can_trim(nbd) == 1,
		.can_fast_zero = link->can_zero && nbd_can_fast_zero(nbd) == 1,
		.has_extents = nbd_can_meta_context(nbd, LIBNBD_CONTEXT_BASE_ALLOCATION) == 1,
		.fd = -1,
	};
	return 0;
}

int remote_link_open(struct remote_link *link, const char *uri, struct bioq_error *error)
{
	link->nbd = nbd_create();
	if (!link->nbd)
		return bioq_fail(error, -ENOMEM, "out of memory");

	int code = negotiate(link->nbd, uri, error);

	if (code == 0)
		code = describe(link, error);
	if (code < 0) {
		remote_link_close(link);
		return code;
	}
	identify(&link->info, uri);
	enable_keepalive(nbd_aio_get_fd(link->nbd));
	return 0;
}

void remote_link_close(struct remote_link *link)
{
	if (!link->nbd)
		return;
	if (nbd_aio_is_ready(link->nbd))
		nbd_aio_disconnect(link->nbd, 0);
	nbd_close(link->nbd);
	link->nbd = nullptr;
}
