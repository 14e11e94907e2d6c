#include "ctl/live/connection.h"

#include <bsd/string.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "ctl/alloc.h"
#include "lib/json_helpers.h"

static constexpr int PROTOCOL_VERSION = 1;
static constexpr int TIMEOUT_S = 30;

/* The stream's read function.  What has been printed is flushed before each wait for more. */
static ssize_t receive(void *context, char *buffer, size_t size)
{
	const struct connection *connection = context;
	ssize_t received;

	if (fflush(stdout) != 0)
		return -1;
	do
		received = recv(connection->fd, buffer, size, 0);
	while (received < 0 && (errno == EINTR || (errno == EAGAIN && connection->no_timeout)));
	return received < 0 && errno == ECONNRESET ? 0 : received;
}

static bool connect_to_daemon(struct connection *connection, struct bioq_error *error)
{
	const struct timeval timeout = { .tv_sec = TIMEOUT_S };
	struct sockaddr_un address = { .sun_family = AF_UNIX };

	if (strlcpy(address.sun_path, connection->path, sizeof(address.sun_path)) >=
	    sizeof(address.sun_path)) {
		bioq_fail(error, -ENAMETOOLONG, "%s: a socket's path has at most %zu bytes",
			  connection->path, sizeof(address.sun_path) - 1);
		return false;
	}
	connection->stream = check_alloc(
		fopencookie(connection, "r", (cookie_io_functions_t){ .read = receive }));
	setbuffer(connection->stream, connection->buffer, sizeof(connection->buffer));
	connection->fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
	if (connection->fd >= 0 &&
	    setsockopt(connection->fd, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof(timeout)) == 0 &&
	    connect(connection->fd, (struct sockaddr *)&address, sizeof(address)) == 0)
		return true;
	bioq_fail(error, -ENOTCONN, "cannot reach bioqd at %s: %s; %s", connection->path,
		  strerror(errno),
		  errno == EACCES || errno == EPERM
			  ? "run as root, or as a member of the group in bioqd's configuration"
			  : "start bioqd, or name its socket with --control");
	return false;
}

void connection_close(struct connection *connection)
{
	if (!connection->stream)
		return;
	fclose(connection->stream);
	close(connection->fd);
	free(connection->line);
	*connection = (struct connection){ .path = connection->path, .fd = -1 };
}

void connection_send(const struct connection *connection, const char *text)
{
	for (ssize_t sent = 0; sent >= 0 && *(text += sent);)
		sent = send(connection->fd, text, strlen(text), MSG_NOSIGNAL);
}

ssize_t connection_read_line(struct connection *connection)
{
	ssize_t length = getline(&connection->line, &connection->line_capacity, connection->stream);

	if (length > 0 && connection->line[length - 1] == '\n')
		return length;
	return feof(connection->stream) ? 0 : -errno;
}

static int read_reply(struct connection *connection, struct json_object **reply,
		      struct bioq_error *error)
{
	/* Another server's greeting, such as NBD's, may never end in a newline. */
	int first = ungetc(getc(connection->stream), connection->stream);

	if (first == '{' && connection_read_line(connection) > 0)
		*reply = json_tokener_parse(connection->line);
	else if (feof(connection->stream))
		return bioq_fail(error, -EPIPE, "bioqd closed the connection; see its log");
	else if (ferror(connection->stream) && errno == EAGAIN)
		return bioq_fail(error, -ETIMEDOUT,
				 "bioqd has not answered in %d s; it may be stopped", TIMEOUT_S);
	else if (ferror(connection->stream))
		return bioq_fail(error, -EIO, "%s: %s", connection->path, strerror(errno));

	if (!get_member(*reply, "version"))
		return bioq_fail(error, -EPROTO,
				 "%s is not bioqd's control socket; name that with --control",
				 connection->path);
	if (get_member(*reply, "error"))
		return bioq_fail(error, -EINVAL, "%s", get_text(*reply, "error"));
	return 0;
}

struct json_object *connection_request(struct connection *connection, struct json_object *request,
				       struct bioq_error *error)
{
	struct json_object *reply = nullptr;

	put_count(request, "version", PROTOCOL_VERSION);
	if (connection->stream || connect_to_daemon(connection, error)) {
		connection_send(connection, json_object_to_json_string_ext(request, 0));
		connection_send(connection, "\n");
		if (read_reply(connection, &reply, error) == 0)
			return reply;
	}
	json_object_put(reply);
	connection_close(connection);
	return nullptr;
}
