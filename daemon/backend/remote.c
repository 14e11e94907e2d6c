/* remote.c - a remote NBD export, through libnbd on the drive's ring.
 *
 *   CONNECTED --link lost--> WAITING --grace over--> FAILING
 *       ^-----------------------'-----------------------'  reconnected, on the worker
 *
 * While waiting, operations are held, and those that were under way are sent again afterwards.
 * While failing, they get EIO at once.  The server may have lost its cache with the link, so
 * unflushed writes count as lost.  That fails each client's next flush, and leaves a flush nothing
 * to do until there is a link again.
 *
 * A server that offers no flush may still have a cache.  If it has FUA, every write gets that.
 * If not, a flush can only see that the server is alive, and all writes stay unflushed.
 */
#include <bsd/string.h>
#include <poll.h>
#include <stdlib.h>

#include "daemon/backend/kinds.h"
#include "daemon/backend/remote_io.h"
#include "daemon/event/log.h"

/* Enough for a server to restart, and well short of the kernel NBD client's timeout of 30 s. */
static constexpr int GRACE_S = 10;
static constexpr uint64_t RETRY_MIN_NS = 20 * NS_PER_MS;
static constexpr uint64_t RETRY_MAX_NS = NS_PER_S;
static constexpr uint64_t WATCHDOG_NS = 2 * NS_PER_S;

/* An operation that was in flight on this many lost connections may be crashing the server. */
static constexpr int SENDS_MAX = 5;

struct remote_slot {
	struct remote *remote;
	struct remote_io io;
	unsigned sends;
	bool flushing;		 /* for a flush, or after a write in place of FUA */
	uint64_t covered_writes; /* by that flush */
	TAILQ_ENTRY(remote_slot) link;
};

TAILQ_HEAD(remote_slots, remote_slot);

struct remote_poll {
	struct loop_op op;
	struct remote *remote;
	bool armed;
};

struct remote {
	struct backend backend;
	char uri[BIOQ_TEXT_SIZE];
	struct remote_link link;
	struct remote_poll readable;
	struct remote_poll writable;
	struct loop_task pump;
	struct loop_timer watchdog; /* while answers are awaited */

	/* Every operation is on one of these. */
	struct remote_slots unsent;
	struct remote_slots sent;
	struct remote_slots answered;

	bool server_shutting_down; /* it has answered ESHUTDOWN */
	bool failing;
	struct loop_timer grace;
	struct loop_timer retry;
	uint64_t retry_ns;

	/* The worker's while `reconnecting`. */
	bool reconnecting;
	struct job reconnection;
	struct remote_link new_link;

	struct message *stopped;
	struct remote_slot slots[BIOQ_DRIVE_DEPTH_MAX];
	char ping_sector[SECTOR_BYTES_MAX];
};

static struct remote *remote_of(struct backend *backend)
{
	return container_of(backend, struct remote, backend);
}

static struct loop *loop_of(const struct remote *remote)
{
	return remote->backend.host->loop;
}

static void move_slot(struct remote_slot *slot, struct remote_slots *from, struct remote_slots *to)
{
	TAILQ_REMOVE(from, slot, link);
	TAILQ_INSERT_TAIL(to, slot, link);
}

static bool is_connected(const struct remote *remote)
{
	struct nbd_handle *nbd = remote->link.nbd;

	return nbd && !nbd_aio_is_dead(nbd) && !nbd_aio_is_closed(nbd);
}

/* It runs inside libnbd, which may not be called from here. */
static void on_answer(struct remote_io *io)
{
	struct remote_slot *slot = container_of(io, struct remote_slot, io);

	move_slot(slot, &slot->remote->sent, &slot->remote->answered);
}

static void send_flush(struct remote *remote, struct remote_slot *slot)
{
	struct lost_writes *lost = remote->backend.host->lost_writes;

	slot->flushing = true;
	slot->covered_writes = lost_writes_begin_flush(lost);
	if (lost->cannot_flush)
		remote_io_ping(&slot->io, &remote->link, remote->ping_sector);
	else
		remote_io_flush(&slot->io, &remote->link);
}

static void send_unsent(struct remote *remote)
{
	struct remote_slot *slot;

	while ((slot = TAILQ_FIRST(&remote->unsent)) && !remote->server_shutting_down &&
	       is_connected(remote)) {
		move_slot(slot, &remote->unsent, &remote->sent);
		slot->sends++;
		slot->flushing = false;
		slot->io.range_bytes = MIN(slot->io.range_bytes, remote->link.range_bytes);
		if (slot->io.io->op == BIOQ_OP_FLUSH)
			send_flush(remote, slot);
		else
			remote_io_send(&slot->io, &remote->link);
	}
}

static void finish(struct remote_slot *slot, struct remote_slots *list, int error)
{
	TAILQ_REMOVE(list, slot, link);
	slot->io.io->done(slot->io.io, error);
}

static void handle_answer(struct remote *remote, struct remote_slot *slot)
{
	struct backend_io *io = slot->io.io;
	bool fua = io->flags & BIOQ_REQ_FUA;
	int error = slot->io.error;

	remote->server_shutting_down |= error == -ESHUTDOWN;
	if (error == -ESHUTDOWN || (error < 0 && !is_connected(remote))) {
		move_slot(slot, &remote->answered, &remote->unsent);
		return;
	}
	if ((error == -EINVAL || error == -EOVERFLOW) && !slot->flushing &&
	    remote_io_shrink(&slot->io, &remote->link)) {
		slot->sends--;
		move_slot(slot, &remote->answered, &remote->unsent);
		return;
	}
	if (error == 0)
		remote->link.range_bytes = MIN(remote->link.range_bytes, slot->io.range_bytes);
	if (slot->flushing && !remote->link.can_flush) {
		error = 0; /* any answer to a ping will do */
	} else if (slot->flushing) {
		lost_writes_end_flush(remote->backend.host->lost_writes, slot->covered_writes,
				      error);
	} else if (error == 0 && bioq_op_modifies(io->op) && fua && remote->link.can_flush &&
		   !remote->link.can_fua) {
		move_slot(slot, &remote->answered, &remote->sent);
		send_flush(remote, slot);
		return;
	}
	remote->retry_ns = RETRY_MIN_NS;
	finish(slot, &remote->answered, error);
}

static void drop_link(struct remote *remote)
{
	/* A poll keeps the socket open. */
	if (remote->readable.armed)
		io_uring_prep_cancel(loop_sqe(loop_of(remote), nullptr), &remote->readable.op, 0);
	if (remote->writable.armed)
		io_uring_prep_cancel(loop_sqe(loop_of(remote), nullptr), &remote->writable.op, 0);
	loop_timer_set(loop_of(remote), &remote->watchdog, BIOQ_NEVER);
	remote_link_close(&remote->link);
	TAILQ_CONCAT(&remote->unsent, &remote->sent, link);
	remote->server_shutting_down = false;
}

static void lose_link(struct remote *remote)
{
	struct backend_host *host = remote->backend.host;
	struct loop *loop = host->loop;
	struct remote_slot *slot, *next;

	log_line(LOG_WARNING, "drive \"%s\": lost the connection; requests wait %d s for a new one",
		 host->name, GRACE_S);
	drop_link(remote);
	if (!remote_link_writes_through(&remote->link))
		lost_writes_note_cache_loss(host->lost_writes);
	loop_timer_set(loop, &remote->grace, loop->now_ns + GRACE_S * NS_PER_S);
	loop_timer_set(loop, &remote->retry, loop->now_ns + remote->retry_ns);

	TAILQ_FOREACH_SAFE(slot, &remote->unsent, link, next)
		if (slot->io.io->op == BIOQ_OP_FLUSH)
			finish(slot, &remote->unsent, 0);
		else if (slot->sends >= SENDS_MAX)
			finish(slot, &remote->unsent, -EIO);
		else if (slot->sends > 0) /* a server may hang up on a range that is too large */
			remote_io_shrink(&slot->io, &remote->link);
}

static void watch_link(struct loop_timer *timer)
{
	struct remote *remote = container_of(timer, struct remote, watchdog);

	if (remote_link_is_silent(&remote->link))
		lose_link(remote);
	else
		loop_defer(loop_of(remote), &remote->pump);
}

static void arm(struct remote_poll *poll, unsigned events)
{
	if (poll->armed)
		return;
	poll->armed = true;
	io_uring_prep_poll_add(loop_sqe(loop_of(poll->remote), &poll->op),
			       nbd_aio_get_fd(poll->remote->link.nbd), events);
}

static void pump(struct loop_task *task)
{
	struct remote *remote = container_of(task, struct remote, pump);

	for (send_unsent(remote); !TAILQ_EMPTY(&remote->answered); send_unsent(remote))
		handle_answer(remote, TAILQ_FIRST(&remote->answered));
	if (!remote->link.nbd || remote->stopped)
		return;
	if (!is_connected(remote) || (remote->server_shutting_down && TAILQ_EMPTY(&remote->sent))) {
		lose_link(remote);
		return;
	}

	unsigned direction = nbd_aio_get_direction(remote->link.nbd);

	if (direction & LIBNBD_AIO_DIRECTION_READ)
		arm(&remote->readable, POLLIN);
	if (direction & LIBNBD_AIO_DIRECTION_WRITE)
		arm(&remote->writable, POLLOUT);
	if (!remote->watchdog.armed && !TAILQ_EMPTY(&remote->sent))
		loop_timer_set(loop_of(remote), &remote->watchdog,
			       loop_of(remote)->now_ns + WATCHDOG_NS);
}

static void finish_stopping(struct remote *remote)
{
	if (!remote->readable.armed && !remote->writable.armed && !remote->reconnecting)
		mailbox_post(&loop_of(remote)->mailbox, remote->stopped);
}

/* If it is told to read when there is no input, libnbd waits for a reply and sends no more until it
 * comes. */
static bool has_input(struct nbd_handle *nbd)
{
	struct pollfd socket = { .fd = nbd_aio_get_fd(nbd), .events = POLLIN };

	return (nbd_aio_get_direction(nbd) & LIBNBD_AIO_DIRECTION_READ) && poll(&socket, 1, 0) > 0;
}

/* libnbd reads one reply for each notification. */
static void read_replies(struct remote *remote)
{
	while (is_connected(remote) && has_input(remote->link.nbd)) {
		nbd_aio_notify_read(remote->link.nbd);
		if (TAILQ_EMPTY(&remote->sent))
			break;
	}
}

/* A failure leaves the handle dead, which pump() sees. */
static void polled(struct loop_op *op, int result, unsigned cqe_flags)
{
	struct remote_poll *poll = container_of(op, struct remote_poll, op);
	struct remote *remote = poll->remote;

	poll->armed = false;
	if (remote->stopped) {
		finish_stopping(remote);
		return;
	}
	if (!remote->link.nbd)
		return;
	if (poll == &remote->readable)
		read_replies(remote);
	else if (nbd_aio_get_direction(remote->link.nbd) & LIBNBD_AIO_DIRECTION_WRITE)
		nbd_aio_notify_write(remote->link.nbd);
	loop_defer(loop_of(remote), &remote->pump);
}

static void fail_requests(struct remote *remote)
{
	remote->failing = true;
	while (!TAILQ_EMPTY(&remote->unsent))
		finish(TAILQ_FIRST(&remote->unsent), &remote->unsent, -EIO);
}

static void end_grace(struct loop_timer *timer)
{
	struct remote *remote = container_of(timer, struct remote, grace);

	log_line(LOG_ERR, "drive \"%s\": the server is still away; requests fail until it is back",
		 remote->backend.host->name);
	fail_requests(remote);
}

static void reconnect(struct job *job)
{
	struct remote *remote = container_of(job, struct remote, reconnection);
	struct bioq_error error;

	/* A failure leaves the link closed, which reconnected() sees. */
	(void)remote_link_open(&remote->new_link, remote->uri, &error);
}

static bool is_same_export(const struct backend_info *was, const struct backend_info *now)
{
	return now->size_bytes == was->size_bytes && now->sector_bytes <= was->sector_bytes &&
	       (was->read_only || !now->read_only);
}

static void start(struct backend *backend)
{
	struct remote *remote = remote_of(backend);
	struct backend_host *host = backend->host;

	host->lost_writes->cannot_flush = !remote->link.can_flush && !remote->link.can_fua;
	if (host->lost_writes->cannot_flush && !backend->info.read_only)
		log_line(
			LOG_WARNING,
			"drive \"%s\": the server offers neither flush nor FUA, so a crash there can lose any write; for nbd-server, set flush = true",
			host->name);
	loop_defer(host->loop, &remote->pump);
}

static void adopt_link(struct remote *remote)
{
	struct backend_host *host = remote->backend.host;

	loop_timer_set(host->loop, &remote->grace, BIOQ_NEVER);
	if (!is_same_export(&remote->backend.info, &remote->new_link.info)) {
		remote_link_close(&remote->new_link);
		host->removed(host, "the server came back with another size, or read-only");
		fail_requests(remote);
		return;
	}
	log_line(LOG_NOTICE, "drive \"%s\": connected again", host->name);
	remote->link = remote->new_link;
	remote->new_link.nbd = nullptr;
	remote->failing = false;
	start(&remote->backend);
}

static void reconnected(struct job *job)
{
	struct remote *remote = container_of(job, struct remote, reconnection);
	struct loop *loop = loop_of(remote);

	remote->reconnecting = false;
	remote->retry_ns = MIN(2 * remote->retry_ns, RETRY_MAX_NS);
	if (remote->stopped)
		finish_stopping(remote);
	else if (remote->new_link.nbd)
		adopt_link(remote);
	else
		loop_timer_set(loop, &remote->retry, loop->now_ns + remote->retry_ns);
}

static void retry(struct loop_timer *timer)
{
	struct remote *remote = container_of(timer, struct remote, retry);

	remote->reconnecting = true;
	job_post(&remote->backend.host->worker->mailbox, &remote->reconnection,
		 &loop_of(remote)->mailbox);
}

static void submit(struct backend *backend, struct backend_io *io)
{
	struct remote *remote = remote_of(backend);
	struct remote_slot *slot = &remote->slots[io->slot];

	if (!remote->link.nbd && io->op == BIOQ_OP_FLUSH) {
		io->done(io, 0);
	} else if (remote->failing) {
		io->done(io, -EIO);
	} else {
		*slot = (struct remote_slot){
			remote, .io = { .io = io, .answered = on_answer, .range_bytes = UINT64_MAX }
		};
		TAILQ_INSERT_TAIL(&remote->unsent, slot, link);
		loop_defer(backend->host->loop, &remote->pump);
	}
}

static void stop(struct backend *backend, struct message *stopped)
{
	struct remote *remote = remote_of(backend);

	remote->stopped = stopped;
	loop_timer_set(loop_of(remote), &remote->grace, BIOQ_NEVER);
	loop_timer_set(loop_of(remote), &remote->retry, BIOQ_NEVER);
	loop_undefer(loop_of(remote), &remote->pump);
	drop_link(remote);
	finish_stopping(remote);
}

static void close_remote(struct backend *backend)
{
	struct remote *remote = remote_of(backend);

	remote_link_close(&remote->link);
	remote_link_close(&remote->new_link);
	free(remote);
}

static const struct backend_ops remote_ops = {
	.start = start, .submit = submit, .stop = stop, .close = close_remote
};

int remote_open(struct backend **backend, const char *uri, bool read_only, struct bioq_error *error)
{
	struct remote *remote = calloc(1, sizeof(*remote));

	if (!remote)
		return bioq_fail(error, -ENOMEM, "out of memory");

	int code = remote_link_open(&remote->link, uri, error);

	if (code < 0) {
		free(remote);
		return code;
	}
	strlcpy(remote->uri, uri, sizeof(remote->uri));
	remote->backend = (struct backend){ .ops = &remote_ops, .info = remote->link.info };
	remote->backend.info.read_only |= read_only;
	remote->readable = (struct remote_poll){ .op.done = polled, .remote = remote };
	remote->writable = remote->readable;
	remote->pump.run = pump;
	remote->watchdog.run = watch_link;
	remote->grace.run = end_grace;
	remote->retry.run = retry;
	remote->retry_ns = RETRY_MIN_NS;
	remote->reconnection = (struct job){ .work = reconnect, .done = reconnected };
	TAILQ_INIT(&remote->unsent);
	TAILQ_INIT(&remote->sent);
	TAILQ_INIT(&remote->answered);
	*backend = &remote->backend;
	return 0;
}
