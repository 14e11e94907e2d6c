/* listen.h - listening sockets on the main thread: a Unix path, or HOST:PORT. */
#pragma once

#include <ev.h>

#include "lib/error.h"

struct listen_options {
	const char *address;
	const char *owner; /* nullptr or empty: the daemon's */
	const char *group; /* with one, mode 0660; else 0600 */

	/* nullptr allows any TCP address.  Otherwise only loopback is, and this says how to lift
	 * that.
	 */
	const char *loopback_only_cure;

	/* Takes over `fd`, which is non-blocking and close-on-exec. */
	void (*accepted)(void *context, int fd, bool is_tcp);
	void *context;
};

struct listener;

bool listen_address_is_tcp(const char *address);

/* Uses a socket that systemd passed for this address, if there is one.  A path appears only once
 * it accepts connections.  One left by a crash is replaced; a live one is an error. */
int listener_open(struct listener **result, struct ev_loop *loop,
		  const struct listen_options *options, struct bioq_error *error);
void listener_close(struct listener *listener);

/* Whether listener_open() would fail; no path appears and no connection is taken.  With `ours`,
 * the listener that has the address now will have been closed by then. */
int listener_check(struct ev_loop *loop, const struct listen_options *options, bool ours,
		   struct bioq_error *error);
