/* unix_socket.h - the name of a listening Unix socket: its owner, its mode, and who had it before.
 */
#pragma once

#include <sys/stat.h>

#include "daemon/listen.h"

struct unix_socket {
	char path[108]; /* empty unless the name is ours to remove */
	struct stat made;
};

/* Returns a listening descriptor, or a negative errno. */
int unix_socket_open(struct unix_socket *name, const struct listen_options *options,
		     struct bioq_error *error);

/* Leaves the name alone if it has become someone else's. */
void unix_socket_remove(const struct unix_socket *name);

int unix_socket_check(const struct listen_options *options, bool ours, struct bioq_error *error);
