/* remote_io.h - one operation, as the NBD commands that a link needs for it. */
#pragma once

#include "daemon/backend/remote_link.h"

struct remote_io {
	struct backend_io *io;

	/* Called when the last command is answered, perhaps from inside send() or libnbd. */
	void (*answered)(struct remote_io *remote_io);

	uint64_t range_bytes; /* the most that one trim, zero or block status spans */
	int error;	      /* the first, as a negative errno */
	unsigned unanswered;
};

/* Sends the operation, which stays as it is and so can be sent again.  FUA goes with it only if
 * the link has it. */
void remote_io_send(struct remote_io *remote_io, const struct remote_link *link);

/* Sends a flush in its name. */
void remote_io_flush(struct remote_io *remote_io, const struct remote_link *link);

/* Reads the first sector in its name, to see that the server is alive. */
void remote_io_ping(struct remote_io *remote_io, const struct remote_link *link, void *sector);

/* Makes range_bytes smaller for the next send.  False if that cannot help. */
bool remote_io_shrink(struct remote_io *remote_io, const struct remote_link *link);
