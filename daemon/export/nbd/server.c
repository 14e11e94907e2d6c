#include "daemon/export/nbd/server.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "daemon/export/nbd/negotiation.h"
#include "daemon/export/nbd/tls.h"
#include "daemon/listen/listener.h"

bool nbd_list_next(const char **list, char entry[BIOQ_TEXT_SIZE])
{
	const char *start = *list + strspn(*list, ", \t");
	size_t bytes = strcspn(start, ",");

	*list = start + bytes;
	while (bytes > 0 && isblank((unsigned char)start[bytes - 1]))
		bytes--;
	snprintf(entry, BIOQ_TEXT_SIZE, "%.*s", (int)bytes, start);
	return bytes > 0;
}

static const char *loopback_only_hint(const struct nbd_server *server)
{
	if (server->keys || server->daemon->settings.nbd_open_to_anyone)
		return nullptr;
	return "set tls_certificates or tls_psk so that clients must prove who they are, or "
	       "nbd_open_to_anyone = yes to let anyone who can reach it read and write the disks";
}

static void accept_on_shared_socket(void *context, int fd, bool is_tcp)
{
	negotiation_start(context, nullptr, fd, is_tcp);
}

static void accept_on_own_socket(void *context, int fd, bool is_tcp)
{
	struct export *export = context;

	negotiation_start(export->drive->daemon->nbd, export, fd, is_tcp);
}

static int open_shared_socket(struct nbd_server *server, const char *address,
			      struct bioq_error *error)
{
	const struct endpoint endpoint =
		endpoint_resolve(address, "", server->daemon->settings.group);
	struct listen_options options = {
		.endpoint = &endpoint,
		.loopback_only_hint = loopback_only_hint(server),
		.accepted = accept_on_shared_socket,
		.context = server,
	};
	return listener_open(&server->listeners, server->daemon->loop, &options, error);
}

int nbd_server_start(struct daemon *daemon, struct bioq_error *error)
{
	const struct bioq_daemon_settings *settings = &daemon->settings;
	struct nbd_server *server = calloc(1, sizeof(*server));
	char address[BIOQ_TEXT_SIZE];
	int result = 0;

	if (!server)
		return bioq_fail(error, -ENOMEM, "out of memory");
	server->daemon = daemon;
	TAILQ_INIT(&server->negotiations);
	daemon->nbd = server;

	if (settings->tls_certificates[0] || settings->tls_psk[0])
		result = tls_keys_load(&server->keys, settings, error);
	for (const char *list = settings->nbd; result == 0 && nbd_list_next(&list, address);)
		result = open_shared_socket(server, address, error);
	if (result < 0)
		nbd_server_stop(daemon);
	return result;
}

void nbd_server_stop(struct daemon *daemon)
{
	struct nbd_server *server = daemon->nbd;
	struct export *export;

	if (!server)
		return;
	TAILQ_FOREACH(export, &daemon->exports, link)
		nbd_server_withdraw(daemon, export);
	listener_close(server->listeners);
	negotiations_end(server, nullptr);
	if (server->keys)
		tls_keys_release(server->keys);
	free(server);
	daemon->nbd = nullptr;
}

int nbd_server_check_socket(const struct daemon *daemon, const struct endpoint *endpoint,
			    struct bioq_error *error)
{
	const struct listen_options options = { .endpoint = endpoint,
						.loopback_only_hint =
							loopback_only_hint(daemon->nbd) };
	const struct export *holder;

	TAILQ_FOREACH(holder, &daemon->exports, link)
		if (strcmp(holder->settings.socket, endpoint->address) == 0)
			break;
	return listener_check(daemon->loop, &options, holder != nullptr, error);
}

int nbd_server_publish(struct daemon *daemon, struct export *export,
		       const struct endpoint *endpoint, struct bioq_error *error)
{
	if (export->settings.allow[0] && !daemon->nbd->keys)
		return bioq_fail(error, -EINVAL,
				 "export \"%s\": allow names TLS identities, but there is no TLS; "
				 "set tls_certificates or tls_psk",
				 export->spec.name);

	const struct listen_options options = { endpoint, loopback_only_hint(daemon->nbd),
						accept_on_own_socket, export };
	int result = export->settings.socket[0]
			     ? listener_open(&export->listener, daemon->loop, &options, error)
			     : 0;

	export->on_nbd = result == 0;
	return result;
}

void nbd_server_withdraw(struct daemon *daemon, struct export *export)
{
	if (!export->on_nbd)
		return;
	listener_close(export->listener);
	negotiations_end(daemon->nbd, export);
	export->listener = nullptr;
	export->on_nbd = false;
}
