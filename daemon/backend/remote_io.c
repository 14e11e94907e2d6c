#include "daemon/backend/remote_io.h"

#include <string.h>

#include "daemon/backend/kinds.h"

static int count_answer(void *context, int *error)
{
	struct remote_io *remote_io = context;

	if (remote_io->error == 0)
		remote_io->error = -*error;
	if (--remote_io->unanswered == 0)
		remote_io->answered(remote_io);
	return 1; /* retires the command */
}

static nbd_completion_callback expect_answer(struct remote_io *remote_io)
{
	remote_io->unanswered++;
	return (nbd_completion_callback){ .callback = count_answer, .user_data = remote_io };
}

/* Sending counts as one more answer to wait for, so that early answers cannot end it. */
static void begin(struct remote_io *remote_io)
{
	remote_io->error = 0;
	remote_io->unanswered = 1;
}

static void end(struct remote_io *remote_io)
{
	count_answer(remote_io, &(int){});
}

/* A command that libnbd refuses has no callback. */
static void check_sent(struct remote_io *remote_io, int64_t cookie)
{
	if (cookie < 0)
		count_answer(remote_io, &(int){ EIO });
}

static int note_extents(void *context, const char *name, uint64_t offset, uint32_t *entries,
			size_t count, int *error)
{
	const struct backend_io *io = context;
	struct backend_extents *map = io->iov->iov_base;
	uint64_t left = io->bytes;

	if (strcmp(name, LIBNBD_CONTEXT_BASE_ALLOCATION) != 0 || count < 2 || entries[0] == 0)
		return 0;
	map->count = 0;
	for (size_t i = 0; i + 1 < count && entries[i] && left; i += 2) {
		if (map->count == ARRAY_SIZE(map->extent))
			break;
		map->extent[map->count] = (struct backend_extent){
			.bytes = MIN(entries[i], left),
			.hole = entries[i + 1] & LIBNBD_STATE_HOLE,
			.zero = entries[i + 1] & LIBNBD_STATE_ZERO,
		};
		left -= map->extent[map->count++].bytes;
	}
	return 0;
}

static void send_extents(struct remote_io *remote_io, const struct remote_link *link)
{
	struct backend_io *io = remote_io->io;
	struct backend_extents *map = io->iov->iov_base;
	nbd_extent_callback note = { .callback = note_extents, .user_data = io };
	uint32_t flags = io->flags & BIOQ_REQ_ONE_EXTENT ? LIBNBD_CMD_FLAG_REQ_ONE : 0;

	/* "All of it is data" is always true, and stands if the server says nothing. */
	map->count = 1;
	map->extent[0] = (struct backend_extent){ .bytes = io->bytes };
	if (link->info.has_extents)
		check_sent(remote_io,
			   nbd_aio_block_status(link->nbd, MIN(io->bytes, remote_io->range_bytes),
						io->offset, note, expect_answer(remote_io), flags));
}

static int64_t send_piece(struct remote_io *remote_io, const struct remote_link *link, char *data,
			  uint64_t offset, uint64_t bytes)
{
	const struct backend_io *io = remote_io->io;
	nbd_completion_callback answer = expect_answer(remote_io);
	bool fua = (io->flags & BIOQ_REQ_FUA) || remote_link_writes_through(link);
	uint32_t flags = fua && link->can_fua ? LIBNBD_CMD_FLAG_FUA : 0;

	if (io->op == BIOQ_OP_READ)
		return nbd_aio_pread(link->nbd, data, bytes, offset, answer, 0);
	if (io->op == BIOQ_OP_WRITE)
		return nbd_aio_pwrite(link->nbd, data, bytes, offset, answer, flags);
	if (io->op == BIOQ_OP_TRIM)
		return nbd_aio_trim(link->nbd, bytes, offset, answer, flags);
	if (!link->can_zero)
		return nbd_aio_pwrite(link->nbd, backend_zeroes, bytes, offset, answer, flags);
	if (io->flags & BIOQ_REQ_NO_HOLE)
		flags |= LIBNBD_CMD_FLAG_NO_HOLE;
	if (io->flags & BIOQ_REQ_FAST_ZERO)
		flags |= LIBNBD_CMD_FLAG_FAST_ZERO;
	return nbd_aio_zero(link->nbd, bytes, offset, answer, flags);
}

static void send_range(struct remote_io *remote_io, const struct remote_link *link, char *data,
		       uint64_t offset, uint64_t bytes, uint64_t piece_bytes)
{
	for (uint64_t sent = 0; sent < bytes && remote_io->error == 0; sent += piece_bytes)
		check_sent(remote_io, send_piece(remote_io, link, data ? data + sent : nullptr,
						 offset + sent, MIN(bytes - sent, piece_bytes)));
}

static void send_data(struct remote_io *remote_io, const struct remote_link *link)
{
	const struct backend_io *io = remote_io->io;
	uint64_t offset = io->offset;

	for (const struct iovec *iov = io->iov; iov < io->iov + io->iov_count; iov++) {
		send_range(remote_io, link, iov->iov_base, offset, iov->iov_len,
			   link->payload_bytes);
		offset += iov->iov_len;
	}
}

static void send_zero(struct remote_io *remote_io, const struct remote_link *link)
{
	const struct backend_io *io = remote_io->io;
	uint64_t written_bytes = MIN(link->payload_bytes, sizeof(backend_zeroes));

	if ((io->flags & BIOQ_REQ_FAST_ZERO) && !link->info.can_fast_zero)
		remote_io->error = -ENOTSUP;
	else
		send_range(remote_io, link, nullptr, io->offset, io->bytes,
			   link->can_zero ? remote_io->range_bytes : written_bytes);
}

void remote_io_send(struct remote_io *remote_io, const struct remote_link *link)
{
	const struct backend_io *io = remote_io->io;

	begin(remote_io);
	if (bioq_op_moves_data(io->op))
		send_data(remote_io, link);
	else if (io->op == BIOQ_OP_ZERO)
		send_zero(remote_io, link);
	else if (io->op == BIOQ_OP_EXTENTS)
		send_extents(remote_io, link);
	else if (link->info.can_trim)
		send_range(remote_io, link, nullptr, io->offset, io->bytes, remote_io->range_bytes);
	end(remote_io);
}

void remote_io_flush(struct remote_io *remote_io, const struct remote_link *link)
{
	begin(remote_io);
	if (link->can_flush)
		check_sent(remote_io, nbd_aio_flush(link->nbd, expect_answer(remote_io), 0));
	end(remote_io);
}

void remote_io_ping(struct remote_io *remote_io, const struct remote_link *link, void *sector)
{
	begin(remote_io);
	check_sent(remote_io, nbd_aio_pread(link->nbd, sector, link->info.sector_bytes, 0,
					    expect_answer(remote_io), 0));
	end(remote_io);
}

/* Some servers hold every command to their limit on payloads, and some do not say what it is. */
bool remote_io_shrink(struct remote_io *remote_io, const struct remote_link *link)
{
	uint64_t sent_bytes = MIN(remote_io->io->bytes, remote_io->range_bytes);
	uint64_t smaller_bytes =
		MIN(link->payload_bytes, MAX(round_down(sent_bytes / 2, MIB), MIB));

	if (bioq_op_moves_data(remote_io->io->op) || smaller_bytes >= sent_bytes)
		return false;
	remote_io->range_bytes = smaller_bytes;
	return true;
}
