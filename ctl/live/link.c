#include "ctl/live/link.h"

#include <bsd/string.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "lib/json_helpers.h"

enum {
	PROTOCOL_VERSION = 1,
	PATIENCE_S = 30,
	RECEIVE_BYTES = 128 * 1024,
};

static const char *cure_for(int cause)
{
	if (cause == EACCES || cause == EPERM)
		return "run as root, or as a member of the group in bioqd's configuration";
	return "start bioqd, or name its socket with --control";
}

static int connect_to_daemon(struct link *link, struct bioq_error *error)
{
	const struct timeval patience = { .tv_sec = link->patient ? 0 : PATIENCE_S };
	struct sockaddr_un address = { .sun_family = AF_UNIX };

	if (strlcpy(address.sun_path, link->path, sizeof(address.sun_path)) >=
	    sizeof(address.sun_path))
		return bioq_fail(error, -ENAMETOOLONG, "%s: a socket's path has at most %zu bytes",
				 link->path, sizeof(address.sun_path) - 1);
	link->fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
	if (link->fd >= 0 &&
	    setsockopt(link->fd, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof(patience)) == 0 &&
	    connect(link->fd, (struct sockaddr *)&address, sizeof(address)) == 0)
		return 0;
	return bioq_fail(error, -ENOTCONN, "cannot reach bioqd at %s: %s; %s", link->path,
			 strerror(errno), cure_for(errno));
}

void link_close(struct link *link)
{
	if (link->fd >= 0)
		close(link->fd);
	free(link->buffer);
	*link = (struct link){ .path = link->path, .fd = -1, .patient = link->patient };
}

int link_send(struct link *link, const char *text)
{
	for (size_t left = strlen(text); left;) {
		ssize_t sent = send(link->fd, text, left, MSG_NOSIGNAL);

		if (sent < 0)
			return -errno;
		text += sent;
		left -= sent;
	}
	return 0;
}

ssize_t link_receive(struct link *link)
{
	if (link->start) {
		link->end -= link->start;
		memmove(link->buffer, link->buffer + link->start, link->end);
		link->start = 0;
	}
	if (link->capacity - link->end < RECEIVE_BYTES) {
		size_t capacity = 2 * (link->end + RECEIVE_BYTES);
		char *buffer = realloc(link->buffer, capacity);

		if (!buffer)
			return -ENOMEM;
		link->buffer = buffer;
		link->capacity = capacity;
	}

	ssize_t received = recv(link->fd, link->buffer + link->end, link->capacity - link->end, 0);

	if (received < 0)
		return errno == ECONNRESET ? 0 : -errno;
	link->end += received;
	return received;
}

const char *link_take_line(struct link *link, size_t *length)
{
	if (link->start == link->end)
		return nullptr;

	const char *line = link->buffer + link->start;
	const char *newline = memchr(line, '\n', link->end - link->start);

	if (!newline)
		return nullptr;
	*length = newline + 1 - line;
	link->start += *length;
	return line;
}

static struct json_object *parse(const char *line, size_t length)
{
	struct json_tokener *tokener = json_tokener_new();

	if (!tokener)
		return nullptr;

	struct json_object *reply = json_tokener_parse_ex(tokener, line, (int)length);

	json_tokener_free(tokener);
	return reply;
}

static int fail_as_stranger(const struct link *link, struct bioq_error *error)
{
	return bioq_fail(error, -EPROTO,
			 "%s is not bioqd's control socket; name that with --control", link->path);
}

static int await_reply(struct link *link, struct json_object **reply, struct bioq_error *error)
{
	const char *line;
	size_t length;

	while (!(line = link_take_line(link, &length))) {
		ssize_t received = link_receive(link);

		if (received > 0 && link->buffer[0] != '{')
			return fail_as_stranger(link, error);
		if (received == -EAGAIN)
			return bioq_fail(error, -ETIMEDOUT,
					 "bioqd has not answered in %d s; it may be stopped",
					 PATIENCE_S);
		if (received == 0)
			return bioq_fail(error, -EPIPE, "bioqd closed the connection; see its log");
		if (received < 0 && received != -EINTR)
			return bioq_fail(error, -EIO, "%s: %s", link->path,
					 strerror((int)-received));
	}
	*reply = parse(line, length);
	return get_member(*reply, "version") ? 0 : fail_as_stranger(link, error);
}

struct json_object *link_ask(struct link *link, struct json_object *request,
			     struct bioq_error *error)
{
	struct json_object *reply = nullptr;
	int code = link->fd < 0 ? connect_to_daemon(link, error) : 0;

	if (!code) {
		put_count(request, "version", PROTOCOL_VERSION);
		/* If this fails because bioqd has hung up, its reason is still there to be read. */
		if (link_send(link, json_object_to_json_string_ext(request, 0)) == 0)
			link_send(link, "\n");
		code = await_reply(link, &reply, error);
	}
	if (!code && get_member(reply, "error"))
		code = bioq_fail(error, -EINVAL, "%s", get_text(reply, "error"));
	if (!code)
		return reply;
	json_object_put(reply);
	link_close(link);
	return nullptr;
}
