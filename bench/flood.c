/* flood.c - an NBD client so cheap that the server is the bottleneck.
 *
 * usage: flood URI read|write SECONDS
 *
 * Keeps DEPTH random 4 KiB requests outstanding, and prints how many were answered.  libnbd does
 * the handshake; after that, requests and replies cross the socket in bulk.
 */
#include "lib/random.h"

#include <endian.h>
#include <err.h>
#include <fcntl.h>
#include <libnbd.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

static constexpr int DEPTH = 128;
static constexpr int BLOCK_BYTES = 4096;
static constexpr int REQUEST_MAGIC = 0x25609513;
static constexpr int REPLY_MAGIC = 0x67446698;

struct request {
	uint32_t magic;
	uint16_t flags, is_write;
	uint64_t cookie, offset;
	uint32_t bytes;
} __attribute__((packed));

struct reply {
	uint32_t magic, error;
	uint64_t cookie;
};

struct flood {
	int fd;
	bool writing;
	uint64_t blocks, random, sent;
	size_t received_bytes;
	char out[DEPTH * (sizeof(struct request) + BLOCK_BYTES)];
	char in[DEPTH * (sizeof(struct reply) + BLOCK_BYTES)];
};

static void send_requests(struct flood *flood, size_t count)
{
	size_t stride = sizeof(struct request) + (flood->writing ? BLOCK_BYTES : 0);

	for (size_t i = 0; i < count; i++) {
		uint64_t block = bioq_random_below(&flood->random, flood->blocks);
		struct request request = { .magic = htobe32(REQUEST_MAGIC),
					   .is_write = htobe16(flood->writing),
					   .cookie = flood->sent++,
					   .offset = htobe64(block * BLOCK_BYTES),
					   .bytes = htobe32(BLOCK_BYTES) };

		memcpy(flood->out + i * stride, &request, sizeof(request));
	}
	if (count && write(flood->fd, flood->out, count * stride) != (ssize_t)(count * stride))
		err(1, "cannot send");
}

/* Returns how many more replies are whole. */
static size_t receive_replies(struct flood *flood)
{
	size_t stride = sizeof(struct reply) + (flood->writing ? 0 : BLOCK_BYTES);
	ssize_t got = read(flood->fd, flood->in + flood->received_bytes,
			   sizeof(flood->in) - flood->received_bytes);

	if (got <= 0)
		errx(1, "the server closed the connection");
	flood->received_bytes += (size_t)got;
	for (size_t at = 0; at + sizeof(struct reply) <= flood->received_bytes; at += stride) {
		struct reply reply;

		memcpy(&reply, flood->in + at, sizeof(reply));
		if (be32toh(reply.magic) != REPLY_MAGIC || reply.error)
			errx(1, "the server failed a request");
	}

	size_t whole = flood->received_bytes / stride;

	flood->received_bytes %= stride;
	memmove(flood->in, flood->in + whole * stride, flood->received_bytes);
	return whole;
}

static double now_s(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

int main(int argc, char **argv)
{
	static struct flood flood;
	struct nbd_handle *nbd = nbd_create();

	if (argc != 4)
		errx(2, "usage: flood URI read|write SECONDS");
	if (!nbd || nbd_set_request_structured_replies(nbd, false) || nbd_connect_uri(nbd, argv[1]))
		errx(1, "%s", nbd_get_error());
	flood.fd = nbd_aio_get_fd(nbd);
	flood.writing = strcmp(argv[2], "write") == 0;
	flood.blocks = (uint64_t)nbd_get_size(nbd) / BLOCK_BYTES;
	flood.random = (uint64_t)getpid();
	if (!flood.blocks)
		errx(1, "the export is smaller than one request");
	fcntl(flood.fd, F_SETFL, 0);
	memset(flood.out, 0xa5, sizeof(flood.out));

	double end_s = now_s() + strtod(argv[3], nullptr);
	uint64_t answered = 0;

	for (; now_s() < end_s; answered += receive_replies(&flood))
		send_requests(&flood, DEPTH - (flood.sent - answered));
	while (answered < flood.sent)
		answered += receive_replies(&flood);
	printf("%llu\n", (unsigned long long)answered);
	nbd_close(nbd);
	return 0;
}
