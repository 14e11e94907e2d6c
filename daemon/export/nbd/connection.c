/* connection.c - a connection's life on its drive's thread.
 *
 * Events only take note and defer serve(), which so runs once for a whole batch of them.
 */
#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/socket.h>

#include "daemon/export/nbd/transmission.h"
#include "daemon/log.h"

enum {
	/* Taken in between two looks at the ring.  It keeps connections fair, the data in the
	 * processor's cache, and the client busy with one batch while we serve the next. */
	TURN_BYTES = 128 * KIB,

	/* A peer that keeps us waiting, and moves less than this in STALL_NS, has stalled. */
	STALL_BYTES = 64 * KIB,

	DEEP_REQUESTS = 16,
};

#define STALL_NS (2 * NS_PER_S)

void stall_note(struct stall *stall, uint64_t moved_bytes, bool waiting, uint64_t now_ns)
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

static void begin_turn(struct connection *connection)
{
	connection->turn_bytes = TURN_BYTES;
	wake(connection);
}

void connection_drop(struct connection *connection, const char *why)
{
	if (connection->dead)
		return;
	if (why)
		log_line(LOG_NOTICE, "export \"%s\": hanging up on NBD client %s: %s",
			 connection->client.export->name, connection->peer, why);
	connection->dead = true;
	shutdown(connection->transport.socket.fd, SHUT_RDWR);

	/* What came before a goodbye is still owed, and already has its place in the order. */
	if (!connection->said_goodbye)
		client_cancel(&connection->client);
	wake(connection);
}

/* A socket is reported writable only when it is half empty, so try it before judging the peer. */
static void suspect(struct connection *connection)
{
	connection->suspected = true;
	connection->output_blocked = false;
	wake(connection);
}

static void drop_if_stalled(struct connection *connection)
{
	connection->suspected = false;
	if (has_stalled(&connection->output_stall, connection->loop->now_ns))
		connection_drop(connection, "it has stopped reading its replies");
	if (has_stalled(&connection->input_stall, connection->loop->now_ns))
		connection_drop(connection, "it has stopped in the middle of a write");
}

void connection_note_close(struct connection *connection, bool both_ways)
{
	struct socket_end *socket = &connection->transport.socket;

	if (!socket->peer_closed)
		connection->writes_accounted = connection->client.export->nbd_writes;
	socket->peer_closed = true;
	connection->reset |= both_ways;
}

static void on_input_poll(struct loop_op *op, int events, unsigned cqe_flags)
{
	struct connection *connection = container_of(op, struct connection, input_poll);

	connection->polling_input = cqe_flags & IORING_CQE_F_MORE;
	if (events < 0)
		events = events == -ECANCELED ? 0 : POLLERR;
	if (events & (POLLRDHUP | POLLHUP | POLLERR))
		connection_note_close(connection, events & (POLLHUP | POLLERR));
	connection->transport.socket.drained = false;
	begin_turn(connection);
}

static void on_output_poll(struct loop_op *op, int events, unsigned cqe_flags)
{
	struct connection *connection = container_of(op, struct connection, output_poll);

	connection->polling_output = cqe_flags & IORING_CQE_F_MORE;
	connection->output_blocked = false;
	begin_turn(connection);
}

static void on_next_turn(struct loop_op *op, int result, unsigned cqe_flags)
{
	struct connection *connection = container_of(op, struct connection, next_turn);

	connection->turn_requested = false;
	begin_turn(connection);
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
	if (connection->turn_bytes <= 0 && !connection->turn_requested) {
		connection->turn_requested = true;
		io_uring_prep_nop(loop_sqe(connection->loop, &connection->next_turn));
	}
}

static void cancel_poll(struct connection *connection, struct loop_op *op)
{
	connection->cancellations++;
	io_uring_prep_cancel(loop_sqe(connection->loop, &connection->cancellation), op, 0);
}

/* Frees the connection once the ring has let go of it. */
static void wind_up(struct connection *connection)
{
	if (connection->cancellations > 0)
		return;
	if (connection->polling_input)
		cancel_poll(connection, &connection->input_poll);
	if (connection->polling_output)
		cancel_poll(connection, &connection->output_poll);
	if (connection->cancellations > 0 || connection->turn_requested)
		return;

	loop_undefer(connection->loop, &connection->task);
	loop_timer_set(connection->loop, &connection->stop_timer, BIOQ_NEVER);
	client_detach(&connection->client);
	transport_close(&connection->transport);
	munmap(connection, sizeof(*connection));
}

/* Waking us for every request costs a peer with a deep queue a quarter of its rate. */
static void take_in(struct connection *connection)
{
	struct loop *loop = connection->loop;
	unsigned open_before = connection->open_requests;

	intake_run(connection);
	if (connection->open_requests >= open_before + DEEP_REQUESTS)
		connection->deep_until_ns = loop->now_ns + NS_PER_S;
	if (connection->open_requests > open_before + 1 && loop->now_ns < connection->deep_until_ns)
		loop->lets_events_gather = true;
}

/* A goodbye may yet follow what a vanished peer left in the socket.  We wait for room to find out
 * only while nobody else has written, since a close can be heard later than a successor's writes.
 */
static bool is_past_waiting_for(const struct connection *connection)
{
	return connection->reset && connection->turn_bytes > 0 &&
	       connection->writes_if_alone != connection->client.export->nbd_writes;
}

static void serve(struct loop_task *task)
{
	struct connection *connection = container_of(task, struct connection, task);

	/* Sending first makes room for more. */
	reply_send(connection);
	take_in(connection);
	if (connection->suspected)
		drop_if_stalled(connection);
	if (is_past_waiting_for(connection))
		connection_drop(connection, nullptr);
	if (connection->dead) {
		intake_abandon(connection);
		reply_send(connection);
	} else if (!connection->output_blocked && !TAILQ_EMPTY(&connection->output)) {
		wake(connection);
	}

	bool answered = connection->closing && !connection->output_blocked &&
			TAILQ_EMPTY(&connection->output);

	if (connection->open_requests == 0 && (connection->dead || answered))
		wind_up(connection);
	else if (!connection->dead)
		await_events(connection);
}

static void on_stop_timer(struct loop_timer *timer)
{
	struct connection *connection = container_of(timer, struct connection, stop_timer);

	suspect(connection);
	loop_timer_set(connection->loop, timer, connection->loop->now_ns + STALL_NS / 4);
}

static void on_start(struct client *client)
{
	connection_of(client)->writes_if_alone = client->export->nbd_writes;
	begin_turn(connection_of(client));
}

static void on_done(struct io *io)
{
	struct connection *connection = connection_of(io->client);

	reply_piece_done(connection, container_of(io, struct piece, io));
	wake(connection);
}

static void on_room(struct client *client)
{
	wake(connection_of(client));
}

static void on_squeezed(struct client *client)
{
	suspect(connection_of(client));
}

static void on_stop(struct client *client)
{
	struct connection *connection = connection_of(client);

	connection->closing = true;
	loop_timer_set(connection->loop, &connection->stop_timer, connection->loop->now_ns);
	wake(connection);
}

static const struct client_ops connection_ops = {
	.start = on_start,
	.done = on_done,
	.room = on_room,
	.squeezed = on_squeezed,
	.stop = on_stop,
};

int nbd_connection_start(struct export *export, const struct transport *transport,
			 struct nbd_terms terms, const char *peer)
{
	/* Mapped, so that it costs only the pages that it comes to use, and returns them all. */
	struct connection *connection = mmap(nullptr, sizeof(*connection), PROT_READ | PROT_WRITE,
					     MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (connection == MAP_FAILED)
		return -ENOMEM;
	madvise(connection, sizeof(*connection), MADV_NOHUGEPAGE);
	connection->loop = &export->drive->loop;
	connection->transport = *transport;
	connection->transport.socket.drained = false;
	connection->terms = terms;
	snprintf(connection->peer, sizeof(connection->peer), "%s", peer);
	connection->task.run = serve;
	connection->stop_timer.run = on_stop_timer;
	connection->input_poll.done = on_input_poll;
	connection->output_poll.done = on_output_poll;
	connection->next_turn.done = on_next_turn;
	connection->cancellation.done = on_cancellation;
	TAILQ_INIT(&connection->output);
	TAILQ_INIT(&connection->free_pieces);
	client_attach(&connection->client, &connection_ops, export);
	return 0;
}
