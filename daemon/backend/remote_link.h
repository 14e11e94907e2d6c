/* remote_link.h - one connection to a remote NBD export, and what the export offers on it. */
#pragma once

#include <libnbd.h>

#include "daemon/backend/backend.h"

struct remote_link {
	struct nbd_handle *nbd; /* nullptr: not connected */
	struct backend_info info;
	uint64_t payload_bytes; /* the most that one read or write may carry */
	uint64_t range_bytes;	/* ... and that any other command may span, as far as is known */
	bool can_flush;
	bool can_fua;
	bool can_zero;
};

/* With FUA but no flush, every write is sent with FUA. */
static inline bool remote_link_writes_through(const struct remote_link *link)
{
	return link->can_fua && !link->can_flush;
}

/* Connects and negotiates.  It blocks, for a few seconds at most once the name is looked up. */
[[nodiscard]] int remote_link_open(struct remote_link *link, const char *uri,
				   struct bioq_error *error);

/* Sends NBD_CMD_DISC if that needs no waiting.  No callback runs after this. */
void remote_link_close(struct remote_link *link);

/* Whether a TCP peer has acknowledged nothing for half a minute, though it was asked to. */
bool remote_link_is_silent(const struct remote_link *link);
