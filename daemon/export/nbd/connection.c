/* connection.c - runs a connection on its drive's thread.
 *
 * Event handlers only set flags and defer serve(), which then runs once for a whole batch.
 */
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/socket.h>

#include "daemon/event/log.h"
#include "daemon/export/nbd/transmission.h"

/* Received between two iterations of the loop.  It keeps connections fair, the data in the
 * processor's cache, and the client busy with one batch while we serve the next. */
static constexpr int BUDGET_BYTES = 128 * KIB;

/* A peer that keeps us waiting, and moves less than this in STALL_NS, has stalled. */
static constexpr int STALL_BYTES = 64 * KIB;

static constexpr int DEEP_REQUESTS = 16;

static constexpr uint64_t STALL_NS = 2 * NS_PER_S;

void stall_update(struct stall *stall, uint64_t moved_bytes, bool waiting, uint64_t now_ns)
{
	stall->moved_bytes += moved_bytes;
	if (stall->moved_bytes >= STALL_BYTES)
		*stall = (struct stall){};
	if (waiting && !stall->since_ns)
		*stall = (struct stall){ .since_ns = now_ns };
}

static bool has_stalled(const struct stall *stall, uint64_t now_ns)
{
	return stall->since_ns && now_ns - stall->since_ns >= STALL_NS;
}

static void wake(struct connection *connection)
{
	loop_defer(connection->loop, &connection->task);
}

static void renew_budget(struct connection *connection)
{
	connection->budget_bytes = BUDGET_BYTES;
	wake(connection);
}

static void on_peer_closed(struct connection *connection, bool both_ways)
{
	struct raw_socket *socket = &connection->transport.socket;
	bool known = socket->peer_closed;

	socket->peer_closed = true;
	connection->reset |= both_ways;
	if (!known && !connection->got_disc && !leftovers_adopt(connection)) {
		connection->dead = connection->reset = true;
		shutdown(socket->fd, SHUT_RDWR);
		client_cancel(&connection->client);
	}
	wake(connection);
}

void connection_hang_up(struct connection *connection, const char *why)
{
	if (connection->reset)
		return;
	if (why)
		log_line(LOG_NOTICE, "export \"%s\": hanging up on NBD client %s: %s",
			 connection->client.export->spec.name, connection->peer, why);
	shutdown(connection->transport.socket.fd, SHUT_RDWR);
	on_peer_closed(connection, true);
}

/* A socket polls as writable only when it is half empty, so try a send before the check. */
static void request_stall_check(struct connection *connection)
{
	connection->check_stall = true;
	connection->output_blocked = false;
	wake(connection);
}

static void hang_up_if_stalled(struct connection *connection)
{
	connection->check_stall = false;
	if (has_stalled(&connection->output_stall, connection->loop->now_ns))
		connection_hang_up(connection, "it has stopped reading its replies");
	if (has_stalled(&connection->input_stall, connection->loop->now_ns))
		connection_hang_up(connection, "it has stopped in the middle of a write");
}

static void on_input_poll(struct loop_op *op, int events, unsigned cqe_flags)
{
	struct connection *connection = container_of(op, struct connection, input_poll);

	connection->polling_input = cqe_flags & IORING_CQE_F_MORE;
	if (events < 0)
		events = events == -ECANCELED ? 0 : POLLERR;
	if (events & (POLLRDHUP | POLLHUP | POLLERR))
		on_peer_closed(connection, events & (POLLHUP | POLLERR));
	connection->transport.socket.drained = false;
	renew_budget(connection);
}

static void on_output_poll(struct loop_op *op, int events, unsigned cqe_flags)
{
	struct connection *connection = container_of(op, struct connection, output_poll);

	connection->polling_output = cqe_flags & IORING_CQE_F_MORE;
	connection->output_blocked = false;
	renew_budget(connection);
}

static void on_yield(struct loop_op *op, int result, unsigned cqe_flags)
{
	struct connection *connection = container_of(op, struct connection, yield_op);

	connection->yielding = false;
	renew_budget(connection);
}

static void on_cancellation(struct loop_op *op, int result, unsigned cqe_flags)
{
	struct connection *connection = container_of(op, struct connection, cancellation);

	connection->cancellations--;
	wake(connection);
}

static void poll_socket(struct connection *connection, struct loop_op *op, unsigned events,
			bool repeatedly)
{
	struct io_uring_sqe *sqe = loop_sqe(connection->loop, op);

	if (repeatedly)
		io_uring_prep_poll_multishot(sqe, connection->transport.socket.fd, events);
	else
		io_uring_prep_poll_add(sqe, connection->transport.socket.fd, events);
}

static void await_events(struct connection *connection)
{
	if (!connection->polling_input) {
		connection->polling_input = true;
		poll_socket(connection, &connection->input_poll, POLLIN | POLLRDHUP, true);
	}
	/* Every new poll reports a closed side at once, so asking afresh each time would spin. */
	if (connection->output_blocked && !connection->polling_output) {
		connection->polling_output = true;
		poll_socket(connection, &connection->output_poll, POLLOUT,
			    connection->transport.socket.peer_closed);
	}
	if (connection->budget_bytes <= 0 && !connection->yielding) {
		connection->yielding = true;
		io_uring_prep_nop(loop_sqe(connection->loop, &connection->yield_op));
	}
}

static void cancel_poll(struct connection *connection, struct loop_op *op)
{
	connection->cancellations++;
	io_uring_prep_cancel(loop_sqe(connection->loop, &connection->cancellation), op, 0);
}

/* Frees the connection once the ring has no operation left on it. */
static void free_when_idle(struct connection *connection)
{
	if (connection->cancellations > 0)
		return;
	if (connection->polling_input)
		cancel_poll(connection, &connection->input_poll);
	if (connection->polling_output)
		cancel_poll(connection, &connection->output_poll);
	if (connection->cancellations > 0 || connection->yielding)
		return;

	loop_undefer(connection->loop, &connection->task);
	loop_timer_set(connection->loop, &connection->stop_timer, BIOQ_NEVER);
	client_detach(&connection->client);
	transport_close(&connection->transport);
	if (connection->input != connection->input_buffer)
		free(connection->input);
	munmap(connection, sizeof(*connection));
}

/* Waking us for every request costs a peer with a deep queue a quarter of its rate. */
static void receive_batch(struct connection *connection)
{
	struct loop *loop = connection->loop;
	unsigned open_before = connection->open_requests;

	receive_requests(connection);
	if (connection->open_requests >= open_before + DEEP_REQUESTS)
		connection->deep_until_ns = loop->now_ns + NS_PER_S;
	if (connection->open_requests > open_before + 1 && loop->now_ns < connection->deep_until_ns)
		loop->coalesce_wakeups = true;
}

static void serve(struct loop_task *task)
{
	struct connection *connection = container_of(task, struct connection, task);

	/* Sending first makes room for more. */
	reply_send(connection);
	receive_batch(connection);
	if (connection->check_stall)
		hang_up_if_stalled(connection);
	if (connection->dead) {
		receive_abort(connection);
		reply_send(connection);
	} else if (!connection->output_blocked && !TAILQ_EMPTY(&connection->output)) {
		wake(connection);
	}

	bool answered = connection->closing && !connection->output_blocked &&
			TAILQ_EMPTY(&connection->output);

	if (connection->open_requests == 0 && (connection->dead || answered))
		free_when_idle(connection);
	else if (!connection->dead)
		await_events(connection);
}

static void on_stop_timer(struct loop_timer *timer)
{
	struct connection *connection = container_of(timer, struct connection, stop_timer);

	request_stall_check(connection);
	loop_timer_set(connection->loop, timer, connection->loop->now_ns + STALL_NS / 4);
}

static void on_done(struct io *io)
{
	struct connection *connection = connection_of(io->client);

	reply_piece_done(connection, container_of(io, struct piece, io));
	wake(connection);
}

static void on_wake(struct client *client)
{
	wake(connection_of(client));
}

static void on_reclaim(struct client *client)
{
	request_stall_check(connection_of(client));
}

static void on_stop(struct client *client)
{
	struct connection *connection = connection_of(client);

	/* What came before NBD_CMD_DISC counts as accepted. */
	connection->closing |= !connection->transport.socket.peer_closed;
	loop_timer_set(connection->loop, &connection->stop_timer, connection->loop->now_ns);
	wake(connection);
}

static const struct client_ops connection_ops = {
	.start = on_wake, /* with no budget, so that a close is seen before any request */
	.done = on_done,
	.buffer_available = on_wake,
	.reclaim = on_reclaim,
	.stop = on_stop,
};

int nbd_connection_start(struct engine_export *export, const struct transport *transport,
			 struct nbd_features features, const char *peer)
{
	/* Mapped, so that it costs only the pages that it comes to use, and returns them all. */
	struct connection *connection = mmap(nullptr, sizeof(*connection), PROT_READ | PROT_WRITE,
					     MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (connection == MAP_FAILED)
		return -ENOMEM;
	madvise(connection, sizeof(*connection), MADV_NOHUGEPAGE);
	connection->loop = export->loop;
	connection->transport = *transport;
	connection->transport.socket.drained = false;
	connection->input = connection->input_buffer;
	connection->features = features;
	snprintf(connection->peer, sizeof(connection->peer), "%s", peer);
	connection->task.run = serve;
	connection->stop_timer.run = on_stop_timer;
	connection->input_poll.done = on_input_poll;
	connection->output_poll.done = on_output_poll;
	connection->yield_op.done = on_yield;
	connection->cancellation.done = on_cancellation;
	TAILQ_INIT(&connection->output);
	TAILQ_INIT(&connection->free_pieces);
	client_attach(&connection->client, &connection_ops, export);
	return 0;
}
