/* client.c - a connection to the control socket.
 *
 * It reads a line, waits for the answer, sends it, and only then looks at the next line.  So a
 * client that does not read holds one reply at most, and one that floods gets one command for
 * each iteration of the loop.
 */
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "daemon/control/server.h"
#include "lib/json_helpers.h"

struct control_client {
	struct control_server *server;
	TAILQ_ENTRY(control_client) link;
	ev_io watcher;
	struct baselines baselines;
	bool has_sent_command;
	bool input_ended;

	char *reply;
	size_t reply_length;
	size_t reply_sent;

	size_t input_used;   /* by the lines already run */
	size_t input_length; /* a NUL follows */
	char input[CONTROL_LINE_MAX + 2];
};

char *control_reply_line(struct json_object *result)
{
	char *line = nullptr;

	put_count(result, "version", CONTROL_VERSION);
	const char *text = json_object_to_json_string_ext(
		result, JSON_C_TO_STRING_PLAIN | JSON_C_TO_STRING_NOSLASHESCAPE);

	if (!result || !text || asprintf(&line, "%s\n", text) < 0)
		line = nullptr;
	json_object_put(result);
	return line;
}

static struct json_object *refusal(const struct bioq_error *error)
{
	struct json_object *result = json_object_new_object();

	put_text(result, "error", error->text);
	return result;
}

/* For a socket that is about to be closed.  The error is dropped if the socket is full. */
static void send_final_error(int fd, const struct bioq_error *error)
{
	char *line = control_reply_line(refusal(error));

	if (line)
		send(fd, line, strlen(line), MSG_NOSIGNAL);
	free(line);
}

static void watch(struct control_client *client, int events)
{
	struct ev_loop *loop = client->server->daemon->loop;

	ev_io_stop(loop, &client->watcher);
	if (!events)
		return;
	ev_io_modify(&client->watcher, events);
	ev_io_start(loop, &client->watcher);
}

/* Returns its socket. */
static int free_client(struct control_client *client)
{
	int fd = client->watcher.fd;

	watch(client, 0);
	baselines_prune(&client->baselines, nullptr);
	TAILQ_REMOVE(&client->server->clients, client, link);
	client->server->client_count--;
	free(client->reply);
	free(client);
	return fd;
}

/* False if the client has gone. */
static bool send_reply(struct control_client *client)
{
	ssize_t sent = send(client->watcher.fd, client->reply + client->reply_sent,
			    client->reply_length - client->reply_sent, MSG_NOSIGNAL);

	if (sent < 0)
		return errno == EAGAIN;
	client->reply_sent += sent;
	if (client->reply_sent == client->reply_length) {
		free(client->reply);
		client->reply = nullptr;
	}
	return true;
}

void control_client_close(struct control_client *client)
{
	if (client->reply)
		send_reply(client);
	close(free_client(client));
}

void control_reply(struct control_client *client, struct json_object *result)
{
	client->reply = control_reply_line(result);
	if (!client->reply) {
		control_client_close(client);
		return;
	}
	client->reply_length = strlen(client->reply);
	client->reply_sent = 0;
	watch(client, EV_WRITE);
}

void control_refuse(struct control_client *client, const struct bioq_error *error)
{
	control_reply(client, refusal(error));
}

void control_refuse_for_memory(struct control_client *client)
{
	control_refuse(client, &(struct bioq_error){ "out of memory" });
}

struct baselines *control_baselines(struct control_client *client)
{
	return &client->baselines;
}

static void skip_blank_lines(struct control_client *client)
{
	client->input_used += strspn(client->input + client->input_used, " \t\r\n");
}

int control_take_socket(struct control_client *client, bool *sent_more)
{
	skip_blank_lines(client);
	*sent_more = client->input_used < client->input_length;
	return free_client(client);
}

static void receive(struct control_client *client)
{
	client->input_length -= client->input_used;
	memmove(client->input, client->input + client->input_used, client->input_length);
	client->input_used = 0;

	ssize_t received = recv(client->watcher.fd, client->input + client->input_length,
				sizeof(client->input) - 1 - client->input_length, 0);

	if (received > 0)
		client->input_length += received;
	else if (received == 0 || errno != EAGAIN)
		client->input_ended = true;
	client->input[client->input_length] = '\0';
}

/* The client may be gone when this returns. */
static void run_line(struct control_client *client, const char *line, size_t length)
{
	client->input_used += length;
	client->has_sent_command = true;
	watch(client, 0);
	control_dispatch(client->server->daemon, client, line, length);
}

static void take_next_line(struct control_client *client)
{
	skip_blank_lines(client);

	const char *line = client->input + client->input_used;
	size_t available = client->input_length - client->input_used;
	const char *newline = memchr(line, '\n', available);
	struct bioq_error error;

	if (newline) {
		run_line(client, line, newline - line);
	} else if (available > CONTROL_LINE_MAX) {
		bioq_fail(&error, -E2BIG, "a line may have at most %d bytes", CONTROL_LINE_MAX);
		send_final_error(client->watcher.fd, &error);
		control_client_close(client);
	} else if (!client->input_ended) {
		watch(client, EV_READ);
	} else if (available) {
		run_line(client, line, available);
	} else {
		control_client_close(client);
	}
}

static void serve(struct ev_loop *loop, ev_io *watcher, int events)
{
	struct control_client *client = container_of(watcher, struct control_client, watcher);

	if (!client->reply)
		receive(client);
	else if (!send_reply(client)) {
		control_client_close(client);
		return;
	}
	if (!client->reply)
		take_next_line(client);
}

/* Connections that never send a command must not lock the operator out. */
static bool make_room(struct control_server *server, const struct bioq_error *why)
{
	struct control_client *client;

	TAILQ_FOREACH(client, &server->clients, link) {
		if (client->has_sent_command)
			continue;
		send_final_error(client->watcher.fd, why);
		control_client_close(client);
		return true;
	}
	return false;
}

void control_client_accept(struct control_server *server, int fd)
{
	struct bioq_error error = { "out of memory" };
	struct control_client *client = nullptr;
	bool full = server->client_count == CONTROL_CLIENTS_MAX;

	if (full)
		bioq_fail(&error, -EMFILE,
			  "the control socket serves at most %d clients at once; close some",
			  CONTROL_CLIENTS_MAX);
	if (!full || make_room(server, &error))
		client = calloc(1, sizeof(*client));
	if (!client) {
		send_final_error(fd, &error);
		close(fd);
		return;
	}
	client->server = server;
	TAILQ_INSERT_TAIL(&server->clients, client, link);
	server->client_count++;
	ev_io_init(&client->watcher, serve, fd, EV_READ);
	watch(client, EV_READ);
}
