/* receive.c - takes requests and payloads off the socket, and submits their pieces.
 *
 * Each step returns true if it made progress, and false if it must wait.
 */
#include <assert.h>
#include <string.h>

#include "daemon/export/nbd/transmission.h"

/* Smaller payloads come many to a call, and are copied out of the input buffer.  Larger
 * ones are received straight into the drive's buffers. */
static constexpr int LARGE_PAYLOAD_BYTES = 64 * KIB;
static constexpr unsigned LOOKAHEAD_BYTES =
	512; /* into the input buffer, when a large payload is likely next */

static constexpr int REQUEST_COST_BYTES =
	4 * KIB; /* the least that a request counts against the budget */

static size_t buffered_bytes(const struct connection *connection)
{
	return connection->input_end - connection->input_start;
}

/* Receives the rest of the piece being filled, if there is one, and whatever follows. */
static bool receive(struct connection *connection)
{
	struct piece *piece = connection->filling;
	size_t missing = piece ? piece->io.req.bytes - connection->filled_bytes : 0;
	size_t kept = buffered_bytes(connection);
	struct iovec iov[2];
	unsigned count = 0;

	assert(connection->input == connection->input_buffer); /* leftovers are complete */
	memmove(connection->input, connection->input + connection->input_start, kept);
	connection->input_start = 0;
	connection->input_end = kept;
	if (piece)
		iov[count++] = (struct iovec){ (char *)piece->io.data + connection->filled_bytes,
					       missing };
	iov[count++] = (struct iovec){ connection->input + kept, INPUT_BYTES - kept };
	if (connection->large_writes)
		iov[count - 1].iov_len = MIN(INPUT_BYTES - kept, LOOKAHEAD_BYTES);

	ssize_t received = transport_receive(&connection->transport, iov, count);

	if (received == -EAGAIN) {
		stall_update(&connection->input_stall, 0, connection->current,
			     connection->loop->now_ns);
		return false;
	}
	if (received <= 0) {
		connection_hang_up(connection, nullptr);
		return false;
	}
	stall_update(&connection->input_stall, received, false, connection->loop->now_ns);
	connection->filled_bytes += MIN((size_t)received, missing);
	connection->input_end += received - MIN((size_t)received, missing);
	return true;
}

static bool take_header(struct connection *connection)
{
	const uint8_t *header = connection->input + connection->input_start;

	if (connection->closing)
		return false;
	if (buffered_bytes(connection) < NBD_REQUEST_BYTES)
		return receive(connection);
	if (be32dec(header) != NBD_REQUEST_MAGIC) {
		connection_hang_up(connection, "a request has the wrong magic number");
		return false;
	}
	if (be16dec(header + 6) == NBD_CMD_DISC) {
		connection->closing = connection->got_disc = true;
		client_lift_fence(&connection->client);
		return false;
	}

	struct request *request = request_open(connection, header);

	if (!request)
		return false;
	connection->current = request;
	connection->input_start += NBD_REQUEST_BYTES;
	connection->large_writes = request->command == NBD_CMD_WRITE && request->for_drive &&
				   request->bytes >= LARGE_PAYLOAD_BYTES;
	return true;
}

static void finish_receiving(struct connection *connection)
{
	io_group_close(&connection->client, &connection->current->group);
	connection->current = nullptr;
	connection->input_stall = (struct stall){};
}

static bool answer_now(struct connection *connection, struct request *request)
{
	struct piece *piece = piece_new(connection, request);

	if (!piece)
		return false;
	connection->budget_bytes -= REQUEST_COST_BYTES;
	finish_receiving(connection);
	reply_finish(connection, request, piece);
	return true;
}

static bool skip_payload(struct connection *connection, struct request *request)
{
	size_t bytes = MIN(buffered_bytes(connection), request->bytes - request->issued_bytes);

	connection->input_start += bytes;
	connection->budget_bytes -= (int64_t)bytes;
	request->issued_bytes += bytes;
	return bytes > 0 || receive(connection);
}

/* nullptr if there is no room for it yet. */
static struct piece *next_piece(struct connection *connection, struct request *request,
				bool with_buffer)
{
	struct piece *piece = piece_new(connection, request);

	if (piece && (!with_buffer || io_reserve_buffer(&connection->client, &piece->io))) {
		piece->reserved = with_buffer;
		return piece;
	}
	if (piece)
		piece_free(connection, piece);
	if (!request->group.waiting_since_ns)
		request->group.waiting_since_ns = connection->loop->now_ns;
	return nullptr;
}

static bool submit(struct connection *connection, struct request *request, struct piece *piece)
{
	const struct bioq_req *req = &piece->io.req;

	connection->budget_bytes -=
		MAX(bioq_op_moves_data(req->op) ? (int64_t)req->bytes : 0, REQUEST_COST_BYTES);
	connection->reserved_inflight += piece->reserved;
	request->issued_bytes += req->bytes;
	if (request->delivery == GATHERED || request->delivery == STREAMED)
		TAILQ_INSERT_TAIL(&request->held, piece, link);
	io_submit(&connection->client, &piece->io);
	if (request->issued_bytes == request->bytes && request->delivery <= GATHERED)
		finish_receiving(connection);
	return true;
}

static bool begin_filling(struct connection *connection, struct request *request)
{
	/* A client that stops halfway through a small write holds none of the drive's buffers. */
	if (!connection->large_writes && buffered_bytes(connection) < request->bytes)
		return receive(connection);

	struct piece *piece = next_piece(connection, request, true);

	connection->input_stall = (struct stall){};
	connection->filling = piece;
	connection->filled_bytes = 0;
	return piece;
}

static bool continue_write(struct connection *connection, struct request *request)
{
	struct piece *piece = connection->filling;

	if (!piece)
		return begin_filling(connection, request);

	size_t bytes =
		MIN(buffered_bytes(connection), piece->io.req.bytes - connection->filled_bytes);

	memcpy((char *)piece->io.data + connection->filled_bytes,
	       connection->input + connection->input_start, bytes);
	connection->input_start += bytes;
	connection->filled_bytes += bytes;
	if (connection->filled_bytes < piece->io.req.bytes)
		return receive(connection);
	connection->filling = nullptr;
	return submit(connection, request, piece);
}

/* A read that was refused a buffer exceeds the client's share, unless one is about to be freed. */
static bool probe_if_too_large(struct connection *connection, struct request *request)
{
	if (request->delivery != GATHERED || TAILQ_EMPTY(&request->held) ||
	    connection->reserved_inflight > 0 || !TAILQ_EMPTY(&connection->output))
		return false;
	request_release_held(connection, request);
	request->delivery = PROBED;
	return true;
}

static bool end_pass(struct connection *connection, struct request *request)
{
	if (request->group.inflight > 0)
		return false;
	if (request->group.record.error)
		return answer_now(connection, request);
	if (request->delivery == STREAMED) {
		finish_receiving(connection);
		request_close(connection, request);
		return true;
	}
	/* No other reply may come between the pieces, nor hold the buffers that they need. */
	if (connection->open_requests > 1)
		return false;
	request->delivery = STREAMED;
	request->issued_bytes = 0;
	return true;
}

static bool continue_request(struct connection *connection, struct request *request)
{
	bool all_issued = request->issued_bytes == request->bytes;

	if (request->command == NBD_CMD_WRITE && !all_issued)
		return request->for_drive ? continue_write(connection, request)
					  : skip_payload(connection, request);
	if (!request->for_drive)
		return answer_now(connection, request);
	if (request->delivery >= PROBED && (all_issued || request->group.record.error))
		return end_pass(connection, request);

	/* Pieces that leave in order take their buffers in order, or the last could starve the
	 * first. */
	struct piece *piece = next_piece(connection, request, request->delivery != PIECEWISE);

	return piece ? submit(connection, request, piece) : probe_if_too_large(connection, request);
}

void receive_requests(struct connection *connection)
{
	bool moving = true;

	while (moving && !connection->dead && connection->budget_bytes > 0)
		moving = connection->current ? continue_request(connection, connection->current)
					     : take_header(connection);
}

void receive_abort(struct connection *connection)
{
	struct request *request = connection->current;

	if (connection->filling)
		piece_free(connection, connection->filling);
	connection->filling = nullptr;
	if (!request || request->group.inflight > 0)
		return;
	if (!request->group.record.error)
		request->group.record.error = -ECANCELED;
	finish_receiving(connection);
	request_close(connection, request);
}
