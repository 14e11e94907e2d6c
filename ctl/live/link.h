/* link.h - a connection to bioqd's control socket. */
#pragma once

#include <json.h>

#include "lib/error.h"

struct link {
	const char *path;
	int fd;	      /* -1 until the first request, and after link_close() */
	bool patient; /* waits for a reply however long it takes */

	char *buffer;
	size_t capacity;
	size_t start; /* of what has been received and not taken */
	size_t end;
};

#define LINK_TO(control_path) ((struct link){ .path = (control_path), .fd = -1 })

/* Connects if need be, and returns the reply.  nullptr if there is none, or it is a refusal. */
struct json_object *link_ask(struct link *link, struct json_object *request,
			     struct bioq_error *error);
void link_close(struct link *link);

/* For what streams after a reply.  Receiving gives the number of bytes, 0 at the end, or a
 * negative errno. */
int link_send(struct link *link, const char *text);
ssize_t link_receive(struct link *link);

/* Takes the next whole line of what has been received, with its newline; nullptr if there is none.
 */
const char *link_take_line(struct link *link, size_t *length);
