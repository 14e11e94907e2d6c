/* remote_io.h - one operation, as the NBD commands that a link needs for it. */
#pragma once

#include "daemon/backend/remote_link.h"

struct remote_io {
	struct backend_io *io;

	/* Called when the last command is answered, perhaps from inside send() or libnbd. */
	void (*answered)(struct remote_io *remote_io);

	int error; /* the first, as a negative errno */
	unsigned unanswered;
};

/* Sends the operation, which stays as it is and so can be sent again.  FUA goes with it only if
 * the link has it. */
void remote_io_send(struct remote_io *remote_io, const struct remote_link *link);

/* Sends a flush in its name. */
void remote_io_flush(struct remote_io *remote_io, const struct remote_link *link);
