/* unix_socket.h - creates and removes the path of a listening Unix socket. */
#pragma once

#include <sys/stat.h>

#include "daemon/listen/endpoint.h"

struct unix_socket {
	char path[108]; /* empty unless the name is ours to remove */
	struct stat made;
};

/* Returns a listening descriptor, or a negative errno. */
[[nodiscard]] int unix_socket_open(struct unix_socket *name, const struct endpoint *endpoint,
				   struct bioq_error *error);

/* Leaves the name alone if it has become someone else's. */
void unix_socket_remove(const struct unix_socket *name);

[[nodiscard]] int unix_socket_check(const char *path, struct bioq_error *error);
