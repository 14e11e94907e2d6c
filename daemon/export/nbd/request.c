/* request.c - a request's checks, its pieces and its record. */
#include <errno.h>

#include "daemon/control/observer.h"
#include "daemon/export/nbd/transmission.h"

static const struct command {
	enum bioq_op op;
	uint16_t flags; /* allowed besides FUA */
} commands[NBD_CMD_COUNT] = {
	[NBD_CMD_READ] = { BIOQ_OP_READ, NBD_CMD_DF },
	[NBD_CMD_WRITE] = { BIOQ_OP_WRITE, 0 },
	[NBD_CMD_FLUSH] = { BIOQ_OP_FLUSH, 0 },
	[NBD_CMD_TRIM] = { BIOQ_OP_TRIM, 0 },
	[NBD_CMD_CACHE] = { BIOQ_OP_READ, 0 },
	[NBD_CMD_WRITE_ZEROES] = { BIOQ_OP_ZERO, NBD_CMD_NO_HOLE | NBD_CMD_FAST_ZERO },
	[NBD_CMD_BLOCK_STATUS] = { BIOQ_OP_EXTENTS, NBD_CMD_REQ_ONE },
};

static bool refuse(struct request *request, int error, const char *explanation)
{
	request->record.error = error;
	request->explanation = explanation;
	return false;
}

static bool is_valid(const struct connection *connection, struct request *request)
{
	const struct export *export = connection->client.export;

	if (request->command >= NBD_CMD_COUNT)
		return refuse(request, -EINVAL, "unknown command");

	const struct command *command = &commands[request->command];
	enum bioq_op op = request->record.op = command->op;

	if (request->flags & ~(command->flags | NBD_CMD_FUA))
		return refuse(request, -EINVAL, "a flag is unknown or not for this command");
	if (request->flags & NBD_CMD_DF && !connection->terms.structured_replies)
		return refuse(request, -EINVAL, "the DF flag needs structured replies");
	if (connection->reset && op != BIOQ_OP_FLUSH && !bioq_op_modifies(op))
		return refuse(request, -ECANCELED, "nobody is left to answer");
	if (op == BIOQ_OP_FLUSH) {
		request->offset = request->bytes = 0;
		return true;
	}
	if (bioq_op_modifies(op) && export->read_only)
		return refuse(request, -EPERM, "the export is read-only");
	if (request->offset > export->size_bytes ||
	    request->bytes > export->size_bytes - request->offset)
		return refuse(request,
			      op == BIOQ_OP_WRITE || op == BIOQ_OP_ZERO ? -ENOSPC : -EINVAL,
			      "the request reaches past the end of the export");
	if (request->command <= NBD_CMD_WRITE && request->bytes > NBD_PAYLOAD_BYTES_MAX)
		return refuse(request, -EINVAL, "a read or write may be at most 32 MiB");
	if (op == BIOQ_OP_TRIM && !export->info.can_trim)
		return refuse(request, -EINVAL, "the drive cannot trim");
	if (request->flags & NBD_CMD_FAST_ZERO && !export->info.can_fast_zero)
		return refuse(request, -ENOTSUP, "the drive zeroes no faster than it writes");
	if (op == BIOQ_OP_EXTENTS && !connection->terms.allocation_context)
		return refuse(request, -EINVAL, "no metadata context was chosen");
	if (op == BIOQ_OP_EXTENTS && request->bytes == 0)
		return refuse(request, -EINVAL, "block status needs a length");
	return true;
}

static bool needs_drive(const struct export *export, const struct request *request)
{
	switch (request->command) {
	case NBD_CMD_FLUSH:
		return true;
	case NBD_CMD_CACHE: /* only a hint, and there is no cache to fill */
		return false;
	case NBD_CMD_BLOCK_STATUS:
		return export->info.has_extents;
	default:
		return request->bytes > 0;
	}
}

/* The length of the piece that starts at issued_bytes. */
static uint32_t next_piece_bytes(const struct export *export, const struct request *request)
{
	uint64_t misalignment =
		(request->offset + request->issued_bytes) & (export->info.sector_bytes - 1);
	uint32_t left = request->bytes - request->issued_bytes;

	return bioq_op_moves_data(request->record.op) ? MIN(left, IO_BYTES_MAX - misalignment)
						      : left;
}

struct request *request_open(struct connection *connection, const uint8_t *header)
{
	const struct export *export = connection->client.export;
	struct request *request = SLIST_FIRST(&connection->free_requests);

	if (request)
		SLIST_REMOVE_HEAD(&connection->free_requests, free_link);
	else if (connection->requests_used < ARRAY_SIZE(connection->requests))
		request = &connection->requests[connection->requests_used++];
	else
		return nullptr;
	connection->open_requests++;

	*request = (struct request){
		.flags = be16dec(header + 4),
		.command = be16dec(header + 6),
		.cookie = be64dec(header + 8),
		.offset = be64dec(header + 16),
		.bytes = be32dec(header + 24),
	};
	TAILQ_INIT(&request->held);
	request->for_drive = is_valid(connection, request) && needs_drive(export, request);

	bool in_one_part = !connection->terms.structured_replies || request->flags & NBD_CMD_DF;

	if (request->for_drive && request->command == NBD_CMD_READ && in_one_part &&
	    next_piece_bytes(export, request) < request->bytes)
		request->delivery = GATHERED;
	return request;
}

/* A request waits until any of it goes to the drive, and is in the drive until all is back. */
void request_account(struct request *request, const struct io *io)
{
	const struct bioq_req *piece = &io->req;
	struct bioq_timing *timing = &request->record.timing;
	uint64_t arrived_ns = piece->timing.arrived_ns;
	uint64_t completed_ns = piece->timing.completed_ns;

	if (!request->record.error)
		request->record.error = piece->error;
	if (!request->record.error && request->timed &&
	    request->losses_at_first_part != io->losses_at_first_part)
		request->record.error = -EIO;
	request->losses_at_first_part = io->losses_at_first_part;
	if (request->held_since_ns)
		arrived_ns = MIN(arrived_ns, request->held_since_ns);
	if (request->timed) {
		arrived_ns = MIN(arrived_ns, timing->arrived_ns);
		completed_ns = MAX(completed_ns, timing->completed_ns);
	}
	if (!request->timed || piece->timing.dispatched_ns < timing->dispatched_ns)
		*timing = piece->timing;
	timing->wait_ns[BIOQ_CAUSE_BACKLOG] += timing->arrived_ns - arrived_ns;
	timing->arrived_ns = arrived_ns;
	timing->completed_ns = completed_ns;
	request->timed = true;
}

void request_release_held(struct connection *connection, struct request *request)
{
	struct piece *piece;
	struct piece *next;

	TAILQ_FOREACH_SAFE(piece, &request->held, link, next)
		piece_free(connection, piece);
	TAILQ_INIT(&request->held);
}

static unsigned drive_flags(const struct request *request)
{
	if (!bioq_op_modifies(request->record.op))
		return request->flags & NBD_CMD_REQ_ONE ? BIOQ_REQ_ONE_EXTENT : 0;
	return (request->flags & NBD_CMD_FUA ? BIOQ_REQ_FUA : 0) |
	       (request->flags & NBD_CMD_NO_HOLE ? BIOQ_REQ_NO_HOLE : 0) |
	       (request->flags & NBD_CMD_FAST_ZERO ? BIOQ_REQ_FAST_ZERO : 0);
}

void request_close(struct connection *connection, struct request *request)
{
	struct export *export = connection->client.export;

	if (request->timed) {
		if (request->command != NBD_CMD_FLUSH)
			request->record.offset = export->offset_bytes + request->offset;
		request->record.bytes = request->bytes;
		request->record.flags = drive_flags(request);
		observer_record(export, &request->record);
	}
	request_release_held(connection, request);
	SLIST_INSERT_HEAD(&connection->free_requests, request, free_link);
	connection->open_requests--;
}

struct piece *piece_new(struct connection *connection, struct request *request)
{
	const struct export *export = connection->client.export;
	struct piece *piece = TAILQ_FIRST(&connection->free_pieces);

	if (piece)
		TAILQ_REMOVE(&connection->free_pieces, piece, link);
	else if (connection->pieces_used < ARRAY_SIZE(connection->pieces))
		piece = &connection->pieces[connection->pieces_used++];
	else
		return nullptr;

	*piece = (struct piece){ .request = request };
	piece->io.req.op = request->record.op;
	piece->io.req.flags = drive_flags(request);
	if (request->command != NBD_CMD_FLUSH)
		piece->io.req.offset =
			export->offset_bytes + request->offset + request->issued_bytes;
	piece->io.req.bytes = next_piece_bytes(export, request);
	return piece;
}

void piece_free(struct connection *connection, struct piece *piece)
{
	io_release(&piece->io);
	TAILQ_INSERT_HEAD(&connection->free_pieces, piece, link);
}
