/* connection.h - a connection to bioqd's control socket. */
#pragma once

#include <json.h>
#include <stdio.h>

#include "lib/error.h"

/* The caller sets `path`, and zeroes the rest. */
struct connection {
	const char *path;
	_Atomic bool no_timeout; /* a signal handler may clear it */
	FILE *stream;		 /* nullptr while not connected */
	int fd;
	char *line;
	size_t line_capacity;
	char buffer[128 * KIB];
};

/* Connects if necessary, and returns the reply.  nullptr if there is none, or it is an error. */
[[nodiscard]] struct json_object *connection_request(struct connection *connection,
						     struct json_object *request,
						     struct bioq_error *error);
void connection_close(struct connection *connection);

/* Async-signal-safe.  A failure shows at the next read, after any reason that bioqd has given. */
void connection_send(const struct connection *connection, const char *text);

/* Reads into connection->line.  Returns the length with the newline, 0 at the end, or a negative
 * errno. */
[[nodiscard]] ssize_t connection_read_line(struct connection *connection);
