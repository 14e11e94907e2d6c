/* request.c - decodes and validates a request, and splits it into pieces. */
#include <stdckdint.h>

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
	request->group.record.error = error;
	request->explanation = explanation;
	return false;
}

static bool is_valid(const struct connection *connection, struct request *request)
{
	const struct engine_export *export = connection->client.export;
	uint64_t end;

	if (request->command >= NBD_CMD_COUNT)
		return refuse(request, -EINVAL, "unknown command");

	const struct command *command = &commands[request->command];
	enum bioq_op op = request->group.record.op = command->op;

	if (request->flags & ~(command->flags | NBD_CMD_FUA))
		return refuse(request, -EINVAL, "a flag is unknown or not for this command");
	if (request->flags & NBD_CMD_DF && !connection->features.structured_replies)
		return refuse(request, -EINVAL, "the DF flag needs structured replies");
	if (connection->reset && op != BIOQ_OP_FLUSH && !bioq_op_modifies(op))
		return refuse(request, -ECANCELED, "nobody is left to answer");
	if (op == BIOQ_OP_FLUSH) {
		request->offset = request->bytes = 0;
		return true;
	}
	if (bioq_op_modifies(op) && export->spec.read_only)
		return refuse(request, -EPERM, "the export is read-only");
	if (ckd_add(&end, request->offset, request->bytes) || end > export->spec.size_bytes)
		return refuse(request,
			      op == BIOQ_OP_WRITE || op == BIOQ_OP_ZERO ? -ENOSPC : -EINVAL,
			      "the request reaches past the end of the export");
	if (request->flags & NBD_CMD_DF && request->bytes > UINT32_MAX - sizeof(uint64_t))
		return refuse(request, -EINVAL, "the read is too long for one chunk");
	if (op == BIOQ_OP_TRIM && !export->spec.info.can_trim)
		return refuse(request, -EINVAL, "the drive cannot trim");
	if (request->flags & NBD_CMD_FAST_ZERO && !export->spec.info.can_fast_zero)
		return refuse(request, -ENOTSUP, "the drive zeroes no faster than it writes");
	if (op == BIOQ_OP_EXTENTS && !connection->features.allocation_context)
		return refuse(request, -EINVAL, "no metadata context was chosen");
	if (op == BIOQ_OP_EXTENTS && request->bytes == 0)
		return refuse(request, -EINVAL, "block status needs a length");
	return true;
}

static bool needs_drive(const struct engine_export *export, const struct request *request)
{
	switch (request->command) {
	case NBD_CMD_FLUSH:
		return true;
	case NBD_CMD_CACHE: /* only a hint, and there is no cache to fill */
		return false;
	case NBD_CMD_BLOCK_STATUS:
		return export->spec.info.has_extents;
	default:
		return request->bytes > 0;
	}
}

/* The length of the piece that starts at issued_bytes. */
static uint32_t next_piece_bytes(const struct engine_export *export, const struct request *request)
{
	uint64_t misalignment =
		(request->offset + request->issued_bytes) & (export->spec.info.sector_bytes - 1);
	uint32_t left = request->bytes - request->issued_bytes;

	return bioq_op_moves_data(request->group.record.op) ? MIN(left, IO_BYTES_MAX - misalignment)
							    : left;
}

static unsigned drive_flags(const struct request *request)
{
	if (!bioq_op_modifies(request->group.record.op))
		return request->flags & NBD_CMD_REQ_ONE ? BIOQ_REQ_ONE_EXTENT : 0;
	return (request->flags & NBD_CMD_FUA ? BIOQ_REQ_FUA : 0) |
	       (request->flags & NBD_CMD_NO_HOLE ? BIOQ_REQ_NO_HOLE : 0) |
	       (request->flags & NBD_CMD_FAST_ZERO ? BIOQ_REQ_FAST_ZERO : 0);
}

struct request *request_open(struct connection *connection, const uint8_t *header)
{
	const struct engine_export *export = connection->client.export;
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

	bool in_one_part = !connection->features.structured_replies || request->flags & NBD_CMD_DF;

	if (request->for_drive && request->command == NBD_CMD_READ && in_one_part &&
	    next_piece_bytes(export, request) < request->bytes)
		request->delivery = GATHERED;
	if (request->command != NBD_CMD_FLUSH)
		request->group.record.offset = export->spec.offset_bytes + request->offset;
	request->group.record.bytes = request->bytes;
	request->group.record.flags = drive_flags(request);
	return request;
}

void request_release_held(struct connection *connection, struct request *request)
{
	struct piece *piece;
	struct piece *next;

	TAILQ_FOREACH_SAFE(piece, &request->held, link, next)
		piece_free(connection, piece);
	TAILQ_INIT(&request->held);
}

void request_close(struct connection *connection, struct request *request)
{
	request_release_held(connection, request);
	SLIST_INSERT_HEAD(&connection->free_requests, request, free_link);
	connection->open_requests--;
}

struct piece *piece_new(struct connection *connection, struct request *request)
{
	const struct engine_export *export = connection->client.export;
	struct piece *piece = TAILQ_FIRST(&connection->free_pieces);

	if (piece)
		TAILQ_REMOVE(&connection->free_pieces, piece, link);
	else if (connection->pieces_used < ARRAY_SIZE(connection->pieces))
		piece = &connection->pieces[connection->pieces_used++];
	else
		return nullptr;

	*piece = (struct piece){ .request = request, .io.group = &request->group };
	piece->io.req.op = request->group.record.op;
	piece->io.req.flags = request->group.record.flags;
	piece->io.req.offset = request->group.record.offset + request->issued_bytes;
	piece->io.req.bytes = next_piece_bytes(export, request);
	return piece;
}

void piece_free(struct connection *connection, struct piece *piece)
{
	io_release(&piece->io);
	TAILQ_INSERT_HEAD(&connection->free_pieces, piece, link);
}
