/* listener.h - listening sockets on the main thread: a Unix path, or HOST:PORT. */
#pragma once

#include <ev.h>

#include "daemon/listen/endpoint.h"

struct listen_options {
	const struct endpoint *endpoint;

	/* If set, TCP is allowed only on loopback, and this tells the user how to change that. */
	const char *loopback_only_hint;

	/* Takes over `fd`, which is non-blocking and close-on-exec. */
	void (*accepted)(void *context, int fd, bool is_tcp);
	void *context;
};

struct listener;

/* Adds a listener to the list at *result, which starts as nullptr; listener_close() closes a whole
 * list.  It uses a socket that systemd passed for this address, if there is one.  A path appears
 * only once it accepts connections.  One left by a crash is replaced; a live one is an error. */
[[nodiscard]] int listener_open(struct listener **result, struct ev_loop *loop,
				const struct listen_options *options, struct bioq_error *error);
void listener_close(struct listener *listener);

/* While deferred, the loop's listeners leave new connections waiting. */
void listeners_defer(struct ev_loop *loop, bool deferred);

/* Whether listener_open() would fail; no path appears and no connection is taken.  With `ours`,
 * the listener that has the address now will have been closed by then. */
[[nodiscard]] int listener_check(struct ev_loop *loop, const struct listen_options *options,
				 bool ours, struct bioq_error *error);
