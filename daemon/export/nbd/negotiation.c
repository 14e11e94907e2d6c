#include "daemon/export/nbd/negotiation.h"

#include <netdb.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "daemon/event/log.h"
#include "daemon/export/nbd/connection.h"
#include "daemon/export/nbd/tls.h"

static constexpr int HANDSHAKE_LIMIT_S = 10;
static constexpr int LOG_INTERVAL_S = 1;
static constexpr int STEPS_PER_EVENT = 64; /* so that one busy client cannot hold the thread */

/* As many may negotiate as may be connected, but never fewer than this. */
static constexpr unsigned NEGOTIATIONS_MIN = 64;

/* What a step leaves to do: EV_READ or EV_WRITE to wait for, or one of these. */
static constexpr int CONTINUE = 0;
static constexpr int FINISHED = -1; /* the negotiation has been freed */

void negotiation_log(struct negotiation *negotiation, const char *why)
{
	struct nbd_server *server = negotiation->server;
	ev_tstamp now = ev_now(server->daemon->loop);

	if (now < server->quiet_until)
		return;
	server->quiet_until = now + LOG_INTERVAL_S;
	log_line(LOG_NOTICE, "NBD client %s: %s", negotiation->peer, why);
}

static void free_negotiation(struct negotiation *negotiation)
{
	struct nbd_server *server = negotiation->server;

	ev_io_stop(server->daemon->loop, &negotiation->watcher);
	ev_timer_stop(server->daemon->loop, &negotiation->deadline);
	TAILQ_REMOVE(&server->negotiations, negotiation, link);
	server->negotiation_count--;
	nbd_handshake_destroy(&negotiation->handshake);
	free(negotiation);
}

/* An empty reason is not worth a line in the log. */
static int disconnect(struct negotiation *negotiation, const char *why)
{
	struct transport transport = negotiation->transport;

	if (*why)
		negotiation_log(negotiation, why);
	free_negotiation(negotiation);
	transport_close(&transport);
	return FINISHED;
}

static int start_transmission(struct negotiation *negotiation)
{
	struct nbd_handshake *handshake = &negotiation->handshake;

	ev_io_stop(negotiation->server->daemon->loop, &negotiation->watcher);
	if (nbd_connection_start(handshake->export->engine_export, &negotiation->transport,
				 handshake->features, negotiation->peer) < 0)
		return disconnect(negotiation, "out of memory");
	free_negotiation(negotiation);
	return FINISHED;
}

/* 0 once nothing is left to send. */
static int send_output(struct negotiation *negotiation)
{
	struct nbd_handshake *handshake = &negotiation->handshake;

	while (negotiation->sent_bytes < handshake->output_bytes) {
		struct iovec rest = { handshake->output + negotiation->sent_bytes,
				      handshake->output_bytes - negotiation->sent_bytes };
		ssize_t sent = transport_send(&negotiation->transport, &rest, 1);

		if (sent < 0)
			return (int)sent;
		negotiation->sent_bytes += sent;
	}
	negotiation->sent_bytes = handshake->output_bytes = 0;
	return transport_flush(&negotiation->transport);
}

static int receive_input(struct negotiation *negotiation)
{
	struct iovec space = nbd_handshake_space(&negotiation->handshake);
	ssize_t received = transport_receive(&negotiation->transport, &space, 1);

	if (received == -EAGAIN)
		return EV_READ;
	if (received <= 0)
		return disconnect(negotiation, "");
	nbd_handshake_received(&negotiation->handshake, received);
	return CONTINUE;
}

static int secure(struct negotiation *negotiation)
{
	struct transport *transport = &negotiation->transport;
	struct bioq_error error;

	if (!transport->tls)
		transport->tls = tls_open(negotiation->server->keys);
	if (!transport->tls)
		return disconnect(negotiation, "out of memory");

	int result = tls_handshake(transport->tls, &transport->socket, &error);

	if (result == -EAGAIN)
		return transport_flush(transport) == 0 ? EV_READ : EV_WRITE;
	if (result < 0)
		return disconnect(negotiation, error.text);
	nbd_handshake_secured(&negotiation->handshake);
	return CONTINUE;
}

static int step(struct negotiation *negotiation)
{
	int result = send_output(negotiation);

	if (result < 0)
		return result == -EAGAIN ? EV_WRITE : disconnect(negotiation, "");

	switch (negotiation->handshake.state) {
	case NBD_NEGOTIATING:
		return receive_input(negotiation);
	case NBD_STARTING_TLS:
		return secure(negotiation);
	case NBD_AGREED:
		return start_transmission(negotiation);
	default:
		return disconnect(negotiation, negotiation->handshake.problem.text);
	}
}

static void on_ready(struct ev_loop *loop, ev_io *watcher, int events)
{
	struct negotiation *negotiation = container_of(watcher, struct negotiation, watcher);
	int next = CONTINUE;

	negotiation->transport.socket.drained = false;
	for (int steps = 0; next == CONTINUE; steps++)
		next = steps < STEPS_PER_EVENT ? step(negotiation) : EV_WRITE;
	if (next == FINISHED)
		return;
	ev_io_stop(loop, watcher);
	ev_io_modify(watcher, next);
	ev_io_start(loop, watcher);
}

static void on_deadline(struct ev_loop *loop, ev_timer *timer, int events)
{
	struct bioq_error error;

	bioq_fail(&error, -ETIMEDOUT, "the handshake took more than %d s", HANDSHAKE_LIMIT_S);
	disconnect(container_of(timer, struct negotiation, deadline), error.text);
}

static void name_peer(struct negotiation *negotiation, int fd, bool is_tcp)
{
	struct sockaddr_storage address;
	struct ucred process = {};
	socklen_t bytes = is_tcp ? sizeof(address) : sizeof(process);

	strcpy(negotiation->peer, "unknown");
	if (!is_tcp && getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &process, &bytes) == 0)
		snprintf(negotiation->peer, sizeof(negotiation->peer), "pid %d", process.pid);
	if (is_tcp && getpeername(fd, (struct sockaddr *)&address, &bytes) == 0)
		getnameinfo((struct sockaddr *)&address, bytes, negotiation->peer,
			    sizeof(negotiation->peer), nullptr, 0, NI_NUMERICHOST);
}

/* File permissions guard a Unix socket.  Nothing but TLS guards a port, even on loopback. */
static enum nbd_tls_mode tls_mode(const struct nbd_server *server, bool is_tcp)
{
	if (!server->keys)
		return NBD_TLS_OFF;
	if (is_tcp && !server->daemon->settings.nbd_open_to_anyone)
		return NBD_TLS_REQUIRED;
	return NBD_TLS_OPTIONAL;
}

void negotiation_start(struct nbd_server *server, struct export *only, int fd, bool is_tcp)
{
	struct daemon *daemon = server->daemon;
	struct negotiation *negotiation = calloc(1, sizeof(*negotiation));

	if (!negotiation) {
		close(fd);
		return;
	}
	/* Drop the oldest, so that clients which stall cannot keep out one that does not. */
	if (server->negotiation_count >= MAX(daemon->settings.max_connections, NEGOTIATIONS_MIN))
		disconnect(TAILQ_FIRST(&server->negotiations), "too many handshakes at once");
	TAILQ_INSERT_TAIL(&server->negotiations, negotiation, link);
	server->negotiation_count++;

	negotiation->server = server;
	negotiation->only = only;
	name_peer(negotiation, fd, is_tcp);
	transport_init(&negotiation->transport, fd, is_tcp);
	nbd_handshake_init(&negotiation->handshake, &nbd_access_rules, tls_mode(server, is_tcp));
	ev_io_init(&negotiation->watcher, on_ready, fd, EV_WRITE);
	ev_io_start(daemon->loop, &negotiation->watcher);
	ev_timer_init(&negotiation->deadline, on_deadline, HANDSHAKE_LIMIT_S, 0);
	ev_timer_start(daemon->loop, &negotiation->deadline);
}

void negotiations_end(struct nbd_server *server, const struct export *export)
{
	struct negotiation *negotiation;
	struct negotiation *next;

	TAILQ_FOREACH_SAFE(negotiation, &server->negotiations, link, next)
		if (!export || negotiation->only == export ||
		    negotiation->handshake.export == export)
			disconnect(negotiation, "");
}
