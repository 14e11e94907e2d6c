/* http.c - serves /metrics.  libmicrohttpd runs on the main loop, on sockets that we accept. */
#include <microhttpd.h>
#include <stdlib.h>
#include <unistd.h>

#include "daemon/control/server.h"
#include "daemon/listen/listener.h"

static constexpr int CONNECTIONS_MAX = 64;
static constexpr int CONNECTIONS_PER_HOST_MAX = 16;
static constexpr int IDLE_TIMEOUT_S = 10;

struct http_server {
	struct daemon *daemon;
	struct listener *listener;
	struct MHD_Daemon *mhd;
	ev_io watcher;
	ev_timer timer;
};

/* Takes over `body`. */
static enum MHD_Result respond(struct MHD_Connection *connection, unsigned status, char *body)
{
	struct MHD_Response *response =
		body ? MHD_create_response_from_buffer(strlen(body), body, MHD_RESPMEM_MUST_FREE)
		     : nullptr;

	if (!response) {
		free(body);
		return MHD_NO;
	}
	MHD_add_response_header(response, MHD_HTTP_HEADER_CONTENT_TYPE,
				"text/plain; version=0.0.4; charset=utf-8");
	MHD_add_response_header(response, MHD_HTTP_HEADER_ALLOW, "GET, HEAD");

	enum MHD_Result queued = MHD_queue_response(connection, status, response);

	MHD_destroy_response(response);
	return queued;
}

static void run(struct http_server *http)
{
	MHD_UNSIGNED_LONG_LONG timeout_ms;

	MHD_run(http->mhd);
	ev_timer_stop(http->daemon->loop, &http->timer);
	if (MHD_get_timeout(http->mhd, &timeout_ms) == MHD_YES) {
		ev_timer_set(&http->timer, (double)timeout_ms / 1000, 0);
		ev_timer_start(http->daemon->loop, &http->timer);
	}
}

static void on_query_done(struct query *query)
{
	respond(query->context, MHD_HTTP_OK, metrics_render(query));
	MHD_resume_connection(query->context);
	run(query->daemon->control->http);
}

/* Answering as soon as the header is in makes libmicrohttpd close the connection afterwards. */
static enum MHD_Result answer(void *context, struct MHD_Connection *connection, const char *path,
			      const char *method, const char *version, const char *upload,
			      size_t *upload_bytes, void **state)
{
	const struct http_server *http = context;

	if (strcmp(method, MHD_HTTP_METHOD_GET) != 0 && strcmp(method, MHD_HTTP_METHOD_HEAD) != 0)
		return respond(connection, MHD_HTTP_METHOD_NOT_ALLOWED, strdup("Use GET.\n"));
	if (strcmp(path, "/metrics") != 0)
		return respond(connection, MHD_HTTP_NOT_FOUND,
			       strdup("bioqd's metrics are at /metrics.\n"));
	if (!query_start(&(struct query){ .daemon = http->daemon,
					  .parts = METRICS_PARTS,
					  .done = on_query_done,
					  .context = connection }))
		return MHD_NO;
	MHD_suspend_connection(connection);
	return MHD_YES;
}

static void on_ready(struct ev_loop *loop, ev_io *watcher, int events)
{
	run(container_of(watcher, struct http_server, watcher));
}

static void on_timer(struct ev_loop *loop, ev_timer *timer, int events)
{
	run(container_of(timer, struct http_server, timer));
}

static void accepted(void *context, int fd, bool is_tcp)
{
	struct http_server *http = context;
	struct sockaddr_storage peer;
	socklen_t length = sizeof(peer);

	if (getpeername(fd, (struct sockaddr *)&peer, &length) != 0) {
		close(fd);
		return;
	}
	/* It closes the socket itself if it has too many. */
	MHD_add_connection(http->mhd, fd, (struct sockaddr *)&peer, length);
	run(http);
}

int http_start(struct control_server *server, struct bioq_error *error)
{
	struct daemon *daemon = server->daemon;
	struct http_server *http = server->http = calloc(1, sizeof(*http));

	if (!http)
		return bioq_fail(error, -ENOMEM, "out of memory");
	http->daemon = daemon;
	http->mhd = MHD_start_daemon(
		MHD_USE_EPOLL | MHD_USE_NO_LISTEN_SOCKET | MHD_ALLOW_SUSPEND_RESUME, 0, nullptr,
		nullptr, answer, http, MHD_OPTION_CONNECTION_LIMIT, CONNECTIONS_MAX,
		MHD_OPTION_PER_IP_CONNECTION_LIMIT, CONNECTIONS_PER_HOST_MAX,
		MHD_OPTION_CONNECTION_TIMEOUT, IDLE_TIMEOUT_S, MHD_OPTION_END);
	if (!http->mhd)
		return bioq_fail(error, -EIO, "cannot serve metrics: %s", strerror(errno));
	ev_io_init(&http->watcher, on_ready,
		   MHD_get_daemon_info(http->mhd, MHD_DAEMON_INFO_EPOLL_FD)->epoll_fd, EV_READ);
	ev_io_start(daemon->loop, &http->watcher);
	ev_init(&http->timer, on_timer);

	const struct endpoint endpoint =
		endpoint_resolve(daemon->settings.metrics, "", daemon->settings.group);
	const struct listen_options options = { .endpoint = &endpoint,
						.accepted = accepted,
						.context = http };

	return listener_open(&http->listener, daemon->loop, &options, error);
}

void http_stop(struct control_server *server)
{
	struct http_server *http = server->http;

	if (http && http->mhd) {
		listener_close(http->listener);
		ev_io_stop(http->daemon->loop, &http->watcher);
		ev_timer_stop(http->daemon->loop, &http->timer);
		MHD_stop_daemon(http->mhd);
	}
	free(http);
	server->http = nullptr;
}
