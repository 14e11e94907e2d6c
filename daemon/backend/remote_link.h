/* remote_link.h - one connection to a remote NBD export, and what the export offers on it. */
#pragma once

#include <libnbd.h>

#include "daemon/backend/backend.h"

struct remote_link {
	struct nbd_handle *nbd; /* nullptr: not connected */
	struct backend_info info;
	uint64_t payload_bytes; /* the most that one read or write may carry */
	bool can_flush;
	bool can_fua;
	bool can_zero;
};

/* Connects and negotiates.  It blocks, for a few seconds at most once the name is looked up. */
[[nodiscard]] int remote_link_open(struct remote_link *link, const char *uri,
				   struct bioq_error *error);

/* Sends NBD_CMD_DISC if that needs no waiting.  No callback runs after this. */
void remote_link_close(struct remote_link *link);
