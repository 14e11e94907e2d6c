/* leftovers.c - decides the fate of what a peer left in the socket when it closed.
 *
 * All of it is read at once.  If it ends with NBD_CMD_DISC, the protocol wants it finished, and a
 * fence puts it ahead of later writes.  If not, the peer has died, and may already be sending the
 * same writes on another connection: none of it is served.
 */
#include <bsd/stdlib.h>
#include <string.h>

#include "daemon/export/nbd/transmission.h"

/* The socket's own buffer bounds the size, since nothing more can arrive. */
static bool read_to_end(struct connection *connection)
{
	size_t bytes = connection->input_end - connection->input_start;
	size_t capacity = bytes + 64 * KIB;
	uint8_t *rest = malloc(capacity);
	ssize_t received;

	if (!rest)
		return false;
	memcpy(rest, connection->input + connection->input_start, bytes);
	while ((received = transport_receive(&connection->transport,
					     &(struct iovec){ rest + bytes, capacity - bytes },
					     1)) > 0) {
		bytes += received;
		if (bytes == capacity) {
			capacity *= 2;
			rest = reallocf(rest, capacity);
		}
		if (!rest)
			return false;
	}
	connection->input = rest;
	connection->input_start = 0;
	connection->input_end = bytes;
	return true;
}

/* The part of the export that the writes span. */
struct span {
	uint64_t start, end;
};

static void note_request(struct span *written, const struct export_spec *export,
			 enum nbd_command command, uint64_t offset, uint32_t bytes)
{
	bool modifies = command == NBD_CMD_WRITE || command == NBD_CMD_TRIM ||
			command == NBD_CMD_WRITE_ZEROES;

	if (!modifies || export->read_only || offset >= export->size_bytes)
		return;
	written->start = MIN(written->start, offset);
	written->end = MAX(written->end, MIN(offset + bytes, export->size_bytes));
}

static bool find_goodbye(const struct connection *connection, struct span *written)
{
	const struct export_spec *export = &connection->client.export->spec;
	const struct request *current = connection->current;
	uint64_t at = 0;

	if (current)
		note_request(written, export, current->command, current->offset, current->bytes);
	if (current && current->command == NBD_CMD_WRITE)
		at = current->bytes - current->issued_bytes -
		     (connection->filling ? connection->filled_bytes : 0);
	while (at + NBD_REQUEST_BYTES <= connection->input_end &&
	       be32dec(connection->input + at) == NBD_REQUEST_MAGIC) {
		const uint8_t *header = connection->input + at;
		enum nbd_command command = be16dec(header + 6);
		uint32_t bytes = be32dec(header + 24);

		if (command == NBD_CMD_DISC)
			return true;
		note_request(written, export, command, be64dec(header + 16), bytes);
		at += NBD_REQUEST_BYTES;
		at += command == NBD_CMD_WRITE ? bytes : 0;
	}
	return false;
}

bool leftovers_adopt(struct connection *connection)
{
	struct span written = { UINT64_MAX, 0 };

	if (!read_to_end(connection) || !find_goodbye(connection, &written))
		return false;
	if (written.start < written.end)
		client_raise_fence(&connection->client,
				   (struct range){ connection->client.export->spec.offset_bytes +
							   written.start,
						   written.end - written.start });
	connection->closing = false;
	connection->input_stall = (struct stall){};
	return true;
}
