#include <stdlib.h>

#include "daemon/control/server.h"
#include "daemon/listen/listener.h"

static void accepted(void *context, int fd, bool is_tcp)
{
	control_client_accept(context, fd);
}

static int listen_for_clients(struct control_server *server, struct bioq_error *error)
{
	const struct bioq_daemon_settings *settings = &server->daemon->settings;
	const struct endpoint endpoint = endpoint_resolve(settings->control, "", settings->group);
	const struct listen_options options = { .endpoint = &endpoint,
						.accepted = accepted,
						.context = server };

	/* Nothing but the socket's mode says who may change settings. */
	if (endpoint.is_tcp)
		return bioq_fail(error, -EINVAL,
				 "the control socket cannot be on TCP; give it a path, like ./%s",
				 settings->control);
	return listener_open(&server->listener, server->daemon->loop, &options, error);
}

int control_start(struct daemon *daemon, struct bioq_error *error)
{
	struct control_server *server = calloc(1, sizeof(*server));
	int code = 0;

	if (!server)
		return bioq_fail(error, -ENOMEM, "out of memory");
	server->daemon = daemon;
	TAILQ_INIT(&server->clients);
	TAILQ_INIT(&server->tracers);
	daemon->control = server;
	daemon->export_added = tracers_follow;

	if (*daemon->settings.metrics)
		code = http_start(server, error);
	if (!code && *daemon->settings.control)
		code = listen_for_clients(server, error);
	if (code)
		control_stop(daemon);
	return code;
}

void control_stop(struct daemon *daemon)
{
	struct control_server *server = daemon->control;

	if (!server)
		return;
	listener_close(server->listener);
	queries_finish(daemon);
	http_stop(server);
	tracers_close(server);
	while (!TAILQ_EMPTY(&server->clients))
		control_client_close(TAILQ_FIRST(&server->clients));
	free(server);
	daemon->control = nullptr;
	daemon->export_added = nullptr;
}
