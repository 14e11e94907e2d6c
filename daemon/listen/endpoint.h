/* endpoint.h - where to listen, with every name looked up: a Unix path, or HOST:PORT. */
#pragma once

#include <netinet/in.h>
#include <sys/types.h>

#include "lib/settings/settings.h"

constexpr unsigned ENDPOINT_ADDRESSES_MAX = 8; /* of one host name */
constexpr id_t ID_UNCHANGED = (id_t)-1;

union inet_address {
	struct sockaddr any;
	struct sockaddr_in v4;
	struct sockaddr_in6 v6;
};

struct endpoint {
	char address[BIOQ_TEXT_SIZE];
	bool is_tcp;
	int code; /* 0, or a negative errno with `error` filled in */
	struct bioq_error error;

	union inet_address inet[ENDPOINT_ADDRESSES_MAX];
	unsigned inet_count;

	uid_t owner;
	gid_t group; /* with one, a Unix socket has mode 0660; else 0600 */
};

/* `owner` and `group` may be empty.  It blocks on DNS and on the user database, so the main thread
 * may call it only at start-up. */
struct endpoint endpoint_resolve(const char *address, const char *owner, const char *group);
