/* reply.c - turns finished pieces into replies, and sends many at a time.
 *
 * A buffer is sent only if the drive has just filled it without error, and only as far as it did.
 */
#include <string.h>

#include "daemon/export/nbd/transmission.h"

static constexpr int SEND_VECTORS_MAX = 256;
static constexpr int DESCRIPTOR_BYTES = 8; /* of an extent: length:4 state:4 */

static enum nbd_error wire_error(const struct request *request)
{
	switch (-request->group.record.error) {
	case EPERM:
	case EROFS:
		return NBD_EPERM;
	case EINVAL:
		return NBD_EINVAL;
	case ENOSPC:
	case EDQUOT:
	case EFBIG:
		return NBD_ENOSPC;
	case ENOTSUP:
		return request->flags & NBD_CMD_FAST_ZERO ? NBD_ENOTSUP : NBD_EIO;
	default:
		return NBD_EIO;
	}
}

static void put_simple_header(struct piece *piece, uint32_t error)
{
	be32enc(piece->header, NBD_SIMPLE_REPLY_MAGIC);
	be32enc(piece->header + 4, error);
	be64enc(piece->header + 8, piece->request->cookie);
	piece->head = (struct iovec){ piece->header, NBD_SIMPLE_REPLY_BYTES };
}

/* Returns where the chunk's own fields go. */
static uint8_t *put_chunk_header(struct piece *piece, enum nbd_chunk type, bool last,
				 size_t field_bytes, size_t body_bytes)
{
	be32enc(piece->header, NBD_CHUNK_MAGIC);
	be16enc(piece->header + 4, last ? NBD_CHUNK_DONE : 0);
	be16enc(piece->header + 6, type);
	be64enc(piece->header + 8, piece->request->cookie);
	be32enc(piece->header + 16, field_bytes + body_bytes);
	piece->head = (struct iovec){ piece->header, NBD_CHUNK_HEADER_BYTES + field_bytes };
	return piece->header + NBD_CHUNK_HEADER_BYTES;
}

static void queue(struct connection *connection, struct piece *piece, const void *body,
		  size_t body_bytes)
{
	piece->body = (struct iovec){ (void *)body, body_bytes };
	piece->request = nullptr;
	TAILQ_INSERT_TAIL(&connection->output, piece, link);
}

static void queue_error(struct connection *connection, struct piece *piece)
{
	const struct request *request = piece->request;

	if (!connection->features.structured_replies) {
		put_simple_header(piece, wire_error(request));
		queue(connection, piece, nullptr, 0);
		return;
	}

	const char *text = request->explanation ? request->explanation
						: strerrordesc_np(-request->group.record.error);
	size_t text_bytes = text ? strlen(text) : 0;
	uint8_t *fields = put_chunk_header(piece, NBD_CHUNK_ERROR, true, 6, text_bytes);

	be32enc(fields, wire_error(request));
	be16enc(fields + 4, text_bytes);
	queue(connection, piece, text, text_bytes);
}

/* Announces `bytes` of data that start with this piece's. */
static void put_data_header(struct connection *connection, struct piece *piece, uint64_t bytes,
			    bool last)
{
	if (connection->features.structured_replies)
		be64enc(put_chunk_header(piece, NBD_CHUNK_DATA, last, 8, bytes),
			piece->io.req.offset - connection->client.export->spec.offset_bytes);
	else
		put_simple_header(piece, 0);
}

static void queue_data(struct connection *connection, struct piece *piece, bool last)
{
	put_data_header(connection, piece, piece->io.req.bytes, last);
	queue(connection, piece, piece->io.data, piece->io.req.bytes);
}

/* Queues as much of a reply in one part as is ready. */
static void queue_held(struct connection *connection, struct request *request)
{
	struct piece *piece;

	while ((piece = TAILQ_FIRST(&request->held)) && piece->finished) {
		TAILQ_REMOVE(&request->held, piece, link);
		if (!request->reply_begun)
			put_data_header(connection, piece, request->bytes, true);
		request->reply_begun = true;
		queue(connection, piece, piece->io.data, piece->io.req.bytes);
	}
}

/* Rewrites the drive's extents in place as descriptors, which are smaller; returns their size. */
static size_t encode_extents(const struct request *request, struct backend_extents *extents)
{
	uint64_t count = request->flags & NBD_CMD_REQ_ONE ? 1 : extents->count;
	uint8_t *descriptor = (uint8_t *)extents;

	for (uint64_t i = 0; i < count; i++, descriptor += DESCRIPTOR_BYTES) {
		struct backend_extent extent = extents->extent[i];

		be32enc(descriptor, extent.bytes);
		be32enc(descriptor + 4,
			(extent.hole ? NBD_STATE_HOLE : 0) | (extent.zero ? NBD_STATE_ZERO : 0));
	}
	return count * DESCRIPTOR_BYTES;
}

static void queue_block_status(struct connection *connection, struct piece *piece)
{
	const struct request *request = piece->request;
	size_t body_bytes = request->for_drive ? encode_extents(request, piece->io.data) : 0;
	uint8_t *fields = put_chunk_header(piece, NBD_CHUNK_BLOCK_STATUS, true,
					   body_bytes ? 4 : 4 + DESCRIPTOR_BYTES, body_bytes);

	/* Of a drive that cannot tell, all counts as data. */
	be32enc(fields, NBD_ALLOCATION_ID);
	be32enc(fields + 4, request->bytes);
	be32enc(fields + 8, 0);
	queue(connection, piece, piece->io.data, body_bytes);
}

void reply_finish(struct connection *connection, struct request *request, struct piece *piece)
{
	bool is_read = request->command == NBD_CMD_READ;

	if (request->group.record.error) {
		io_release(&piece->io);
		queue_error(connection, piece);
	} else if (is_read && request->bytes > 0) {
		queue_data(connection, piece, true);
	} else if (request->command == NBD_CMD_BLOCK_STATUS) {
		queue_block_status(connection, piece);
	} else {
		io_release(&piece->io);
		if (is_read && connection->features.structured_replies)
			put_chunk_header(piece, NBD_CHUNK_NONE, true, 0, 0);
		else
			put_simple_header(piece, 0);
		queue(connection, piece, nullptr, 0);
	}
	request_close(connection, request);
}

static void finish_gathered(struct connection *connection, struct request *request,
			    struct piece *last)
{
	if (request->group.record.error) {
		TAILQ_REMOVE(&request->held, last, link);
		reply_finish(connection, request, last);
	} else {
		queue_held(connection, request);
		request_close(connection, request);
	}
}

void reply_piece_done(struct connection *connection, struct piece *piece)
{
	struct request *request = piece->request;
	bool last = request->group.closed && request->group.inflight == 0;

	piece->finished = true;
	connection->reserved_inflight -= piece->reserved;

	switch (request->delivery) {
	case PIECEWISE:
		if (last)
			reply_finish(connection, request, piece);
		else if (request->command == NBD_CMD_READ && !request->group.record.error)
			queue_data(connection, piece, false);
		else
			piece_free(connection, piece);
		break;
	case GATHERED:
		if (last)
			finish_gathered(connection, request, piece);
		break;
	case PROBED:
		piece_free(connection, piece);
		break;
	case STREAMED:
		if (!request->group.record.error)
			queue_held(connection, request);
		break;
	}
}

static unsigned gather_output(struct connection *connection, struct iovec *iov, size_t *bytes)
{
	unsigned count = 0;
	struct piece *piece;

	*bytes = 0;
	TAILQ_FOREACH(piece, &connection->output, link) {
		if (count + 2 > SEND_VECTORS_MAX)
			break;
		if (piece->head.iov_len)
			iov[count++] = piece->head;
		if (piece->body.iov_len)
			iov[count++] = piece->body;
		*bytes += piece->head.iov_len + piece->body.iov_len;
	}
	return count;
}

/* Takes up to *bytes off the front of `part`.  True if that leaves it empty. */
static bool advance(struct iovec *part, size_t *bytes)
{
	if (*bytes < part->iov_len) {
		part->iov_base = (char *)part->iov_base + *bytes;
		part->iov_len -= *bytes;
		return false;
	}
	*bytes -= part->iov_len;
	part->iov_len = 0;
	return true;
}

static void retire_output(struct connection *connection, size_t bytes)
{
	struct piece *piece;

	while ((piece = TAILQ_FIRST(&connection->output)) && advance(&piece->head, &bytes) &&
	       advance(&piece->body, &bytes)) {
		TAILQ_REMOVE(&connection->output, piece, link);
		piece_free(connection, piece);
	}
}

static int send_output(struct connection *connection)
{
	while (!TAILQ_EMPTY(&connection->output)) {
		/* Hardening would zero these 4 KiB before every send. */
		struct iovec iov[SEND_VECTORS_MAX] __attribute__((uninitialized));
		size_t bytes;
		unsigned count = gather_output(connection, iov, &bytes);
		ssize_t sent = transport_send(&connection->transport, iov, count);

		if (sent < 0)
			return (int)sent;
		retire_output(connection, sent);
		stall_update(&connection->output_stall, sent, false, connection->loop->now_ns);
		if ((size_t)sent < bytes)
			return -EAGAIN;
	}
	connection->output_stall = (struct stall){};
	return transport_flush(&connection->transport);
}

void reply_send(struct connection *connection)
{
	const struct request *request = connection->current;

	if (request && request->reply_begun && request->group.record.error)
		connection_hang_up(connection, "a read failed after its reply had begun");

	if (!connection->reset && !connection->output_blocked) {
		int result = send_output(connection);

		connection->output_blocked = result == -EAGAIN;
		if (connection->output_blocked)
			stall_update(&connection->output_stall, 0, true, connection->loop->now_ns);
		else if (result < 0)
			connection_hang_up(connection, nullptr);
	}
	if (connection->reset) {
		retire_output(connection, SIZE_MAX);
		connection->output_blocked = false;
		connection->output_stall = (struct stall){};
	}
}
