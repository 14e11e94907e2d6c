/*
 * Each tag has one command in the drive's ring.  Its completion is a request, which the next
 * command for that tag answers:
 *
 *   FETCH --> request --> io_submit() --> done --> COMMIT_AND_FETCH --> request ...
 *
 * The payload stays in the kernel's pages until the request goes to the drive, so a thousand
 * waiting writes take no buffer, and a read behind them is still seen.
 */
#include "daemon/export/ublk/queue.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

struct tag {
	struct loop_op command;
	struct ublk_queue *queue;
	struct io io;
};

struct ublk_queue {
	struct client client;
	struct loop *loop;
	int fd;
	unsigned depth;
	struct ublksrv_io_desc *descriptors; /* by tag; the kernel writes them */

	unsigned live_tags; /* not yet retired by the kernel */
	unsigned inflight;
	bool paused;
	bool detached;
	struct loop_task detach_task;

	/* The control thread reads these. */
	atomic_bool written; /* since the last flush was sent */
	atomic_uint flushes_pending;

	int start_code;
	sem_t started;
	sem_t finished;
	struct message pause_message;
	struct ublk_queue *next_paused;

	struct tag tags[] __attribute__((counted_by(depth)));
};

/* Commands cannot be taken out of the ring, so these last as long as the process. */
static _Atomic(struct ublk_queue *) paused_queues;

static unsigned number_of(const struct tag *tag)
{
	return (unsigned)(tag - tag->queue->tags);
}

static size_t descriptors_bytes(const struct ublk_queue *queue)
{
	return queue->depth * sizeof(*queue->descriptors);
}

static off_t payload_position(const struct tag *tag)
{
	return UBLKSRV_IO_BUF_OFFSET + ((off_t)number_of(tag) << UBLK_TAG_OFF);
}

static void send_command(struct tag *tag, uint32_t opcode, int result)
{
	struct io_uring_sqe *sqe = loop_sqe(tag->queue->loop, &tag->command);
	const struct ublksrv_io_cmd command = { .tag = (uint16_t)number_of(tag), .result = result };

	sqe->opcode = IORING_OP_URING_CMD;
	sqe->fd = tag->queue->fd;
	sqe->cmd_op = opcode;
	memcpy((char *)sqe + offsetof(struct io_uring_sqe, cmd), &command, sizeof(command));
}

static void detach(struct loop_task *task)
{
	struct ublk_queue *queue = container_of(task, struct ublk_queue, detach_task);

	queue->detached = true;
	client_detach(&queue->client);
	sem_post(&queue->finished);
}

static void detach_if_idle(struct ublk_queue *queue)
{
	if (!queue->inflight && (queue->paused || !queue->live_tags) && !queue->detached)
		loop_defer(queue->loop, &queue->detach_task);
}

/* Other codes, such as EAGAIN and ENOMEM, would tell the block layer something we do not mean. */
static int kernel_error(int error)
{
	switch (-error) {
	case ENOSPC:
	case ENODATA:
	case EILSEQ:
	case ETIMEDOUT:
	case EOPNOTSUPP:
		return error;
	case EDQUOT:
		return -ENOSPC;
	default:
		return -EIO;
	}
}

static void commit(struct tag *tag)
{
	const struct bioq_req *req = &tag->io.req;
	int moved = bioq_op_moves_data(req->op) ? (int)req->bytes : 0;

	send_command(tag, UBLK_U_IO_COMMIT_AND_FETCH_REQ,
		     req->error ? kernel_error(req->error) : moved);
}

static int copy_in(struct io *io)
{
	const struct tag *tag = container_of(io, struct tag, io);
	ssize_t copied = pread(tag->queue->fd, io->data, io->req.bytes, payload_position(tag));

	return copied == (ssize_t)io->req.bytes ? 0 : -EIO;
}

static int copy_out(struct io *io)
{
	const struct tag *tag = container_of(io, struct tag, io);
	ssize_t copied = pwrite(tag->queue->fd, io->data, io->req.bytes, payload_position(tag));

	return copied == (ssize_t)io->req.bytes ? 0 : -EIO;
}

static void note_done(struct ublk_queue *queue, const struct bioq_req *req)
{
	if (req->op == BIOQ_OP_FLUSH ? req->error != 0
				     : bioq_op_modifies(req->op) && !(req->flags & BIOQ_REQ_FUA))
		atomic_store_explicit(&queue->written, true, memory_order_relaxed);
	if (req->op == BIOQ_OP_FLUSH)
		queue->flushes_pending--;
}

static void done(struct io *io)
{
	struct tag *tag = container_of(io, struct tag, io);
	struct ublk_queue *queue = tag->queue;

	note_done(queue, &io->req);
	io_release(io);
	if (!queue->paused || io->req.error != -ECANCELED)
		commit(tag);
	queue->inflight--;
	detach_if_idle(queue);
}

/* The kernel has checked the range and alignment.  Returns 0, or the error to answer with. */
static int translate(const struct ublksrv_io_desc *descriptor, const struct engine_export *export,
		     struct bioq_req *req)
{
	*req = (struct bioq_req){
		.flags = descriptor->op_flags & UBLK_IO_F_FUA ? BIOQ_REQ_FUA : 0,
		.offset = export->spec.offset_bytes + descriptor->start_sector * UBLK_SECTOR_BYTES,
		.bytes = descriptor->nr_sectors * UBLK_SECTOR_BYTES,
	};
	switch (ublksrv_get_op(descriptor)) {
	case UBLK_IO_OP_READ:
		req->op = BIOQ_OP_READ;
		break;
	case UBLK_IO_OP_WRITE:
		req->op = BIOQ_OP_WRITE;
		break;
	case UBLK_IO_OP_FLUSH:
		*req = (struct bioq_req){ .op = BIOQ_OP_FLUSH };
		return 0;
	case UBLK_IO_OP_DISCARD:
		req->op = BIOQ_OP_TRIM;
		if (!export->spec.info.can_trim)
			return -EOPNOTSUPP;
		break;
	case UBLK_IO_OP_WRITE_ZEROES: /* a resumed device may offer it for any drive */
		req->op = BIOQ_OP_ZERO;
		if (descriptor->op_flags & UBLK_IO_F_NOUNMAP)
			req->flags |= BIOQ_REQ_NO_HOLE;
		break;
	default:
		return -EOPNOTSUPP;
	}

	/* The block layer only warns of a write to a read-only device. */
	return !req->bytes || (export->spec.read_only && bioq_op_modifies(req->op)) ? -EIO : 0;
}

static void on_request(struct loop_op *command, int result, unsigned cqe_flags)
{
	struct tag *tag = container_of(command, struct tag, command);
	struct ublk_queue *queue = tag->queue;

	if (queue->paused)
		return;
	if (result != UBLK_IO_RES_OK) {
		queue->live_tags--;
		detach_if_idle(queue);
		return;
	}

	int error = queue->start_code ? -EIO
				      : translate(&queue->descriptors[number_of(tag)],
						  queue->client.export, &tag->io.req);
	if (error) {
		send_command(tag, UBLK_U_IO_COMMIT_AND_FETCH_REQ, error);
		return;
	}
	if (tag->io.req.op == BIOQ_OP_FLUSH) {
		queue->flushes_pending++;
		queue->written = false;
	}
	queue->inflight++;
	io_submit(&queue->client, &tag->io);
}

/* The driver cannot recover from a death that leaves a queue partly fetched, or mapped and not
 * fetched.  So all the commands go in one system call, and the mapping comes after. */
static void start(struct client *client)
{
	struct ublk_queue *queue = container_of(client, struct ublk_queue, client);

	io_uring_submit(&queue->loop->ring);
	for (unsigned i = 0; i < queue->depth; i++)
		send_command(&queue->tags[i], UBLK_U_IO_FETCH_REQ, 0);
	io_uring_submit(&queue->loop->ring);

	/* NOLINTNEXTLINE(*.StdCLibraryFunctions): the depth is never 0 */
	queue->descriptors = mmap(nullptr, descriptors_bytes(queue), PROT_READ,
				  MAP_SHARED | MAP_POPULATE, queue->fd, UBLKSRV_CMD_BUF_OFFSET);
	if (queue->descriptors == MAP_FAILED)
		queue->start_code = -errno;
	sem_post(&queue->started);
}

static void stop(struct client *client)
{
	struct ublk_queue *queue = container_of(client, struct ublk_queue, client);

	queue->paused = true;
	if (!queue->detached)
		client_cancel(client);
	detach_if_idle(queue);
}

static void on_pause(struct message *message)
{
	stop(&container_of(message, struct ublk_queue, pause_message)->client);
}

struct ublk_queue *ublk_queue_create(int fd, unsigned depth, bool adopted)
{
	struct ublk_queue *queue = calloc(1, sizeof(*queue) + depth * sizeof(queue->tags[0]));

	if (!queue)
		return nullptr;
	queue->fd = fd;
	queue->written = adopted; /* its last daemon may have been killed */
	queue->depth = queue->live_tags = depth;
	queue->detach_task.run = detach;
	queue->pause_message.run = on_pause;
	sem_init(&queue->started, 0, 0);
	sem_init(&queue->finished, 0, 0);
	for (unsigned i = 0; i < depth; i++)
		queue->tags[i] = (struct tag){ .command.done = on_request, .queue = queue };
	return queue;
}

void ublk_queue_attach(struct ublk_queue *queue, struct engine_export *export)
{
	static const struct client_ops ops = {
		.start = start, .copy_in = copy_in, .copy_out = copy_out, .done = done, .stop = stop
	};

	queue->loop = export->loop;
	client_attach(&queue->client, &ops, export);
}

bool ublk_queue_needs_flush(const struct ublk_queue *queue)
{
	return queue->flushes_pending || queue->written;
}

static void await(sem_t *event)
{
	while (sem_wait(event))
		continue;
}

int ublk_queue_await_start(struct ublk_queue *queue)
{
	await(&queue->started);
	return queue->start_code;
}

void ublk_queue_destroy(struct ublk_queue *queue)
{
	await(&queue->finished);
	if (!queue->start_code)
		munmap(queue->descriptors, descriptors_bytes(queue));
	close(queue->fd);
	free(queue);
}

void ublk_queue_pause(struct ublk_queue *queue)
{
	mailbox_post(&queue->loop->mailbox, &queue->pause_message);
	await(&queue->finished);
	queue->next_paused = atomic_exchange(&paused_queues, queue);
}
