#include "daemon/listen/endpoint.h"

#include <bsd/string.h>
#include <grp.h>
#include <netdb.h>
#include <pthread.h>
#include <pwd.h>

#include "lib/settings/units.h"

/* A bare number or a URI is surely not meant as a path, so it is refused as a bad address. */
static bool is_tcp_address(const char *address)
{
	if (strchr(address, '/'))
		return *address != '/' && strstr(address, "://");
	return strchr(address, ':') || !address[strspn(address, "0123456789.")];
}

static void add_address(struct endpoint *endpoint, const struct addrinfo *info)
{
	for (unsigned i = 0; i < endpoint->inet_count; i++)
		if (memcmp(&endpoint->inet[i], info->ai_addr, info->ai_addrlen) == 0)
			return;
	if (endpoint->inet_count < ENDPOINT_ADDRESSES_MAX)
		memcpy(&endpoint->inet[endpoint->inet_count++], info->ai_addr, info->ai_addrlen);
}

static int resolve_host(struct endpoint *endpoint, struct bioq_error *error)
{
	const char *address = endpoint->address;
	struct addrinfo *found;
	const struct addrinfo hints = { .ai_flags = AI_PASSIVE | AI_NUMERICSERV,
					.ai_socktype = SOCK_STREAM };
	char copy[BIOQ_TEXT_SIZE], *host = copy;
	uint64_t port;

	strlcpy(copy, address, sizeof(copy));

	char *colon = strrchr(copy, ':');
	bool bracketed = colon && *copy == '[' && colon[-1] == ']';

	if (!colon || (!bracketed && strchr(copy, ':') != colon) ||
	    bioq_parse_count(colon + 1, &port, error) || port < 1 || port > UINT16_MAX)
		return bioq_fail(
			error, -EINVAL,
			"\"%s\" is not an address; write a path, or HOST:PORT like 127.0.0.1:10809 or [::1]:10809",
			address);
	colon[-bracketed] = '\0';
	host += bracketed;

	int code = getaddrinfo(*host ? host : nullptr, bioq_exact_count(port).text, &hints, &found);

	if (code)
		return bioq_fail(error, -EINVAL, "cannot listen on %s: %s; use an IP address",
				 address, gai_strerror(code));
	for (const struct addrinfo *info = found; info; info = info->ai_next)
		add_address(endpoint, info);
	freeaddrinfo(found);
	return 0;
}

static bool parse_id(const char *text, id_t *id)
{
	struct bioq_error unused;
	uint64_t number;

	if (bioq_parse_count(text, &number, &unused) || number >= ID_UNCHANGED)
		return false;
	*id = (id_t)number;
	return true;
}

static int resolve_ids(struct endpoint *endpoint, const char *owner, const char *group)
{
	const struct passwd *user = *owner ? getpwnam(owner) : nullptr;
	const struct group *members = *group ? getgrnam(group) : nullptr;

	endpoint->owner = user ? user->pw_uid : ID_UNCHANGED;
	endpoint->group = members ? members->gr_gid : ID_UNCHANGED;

	bool has_owner = !*owner || user || parse_id(owner, &endpoint->owner);

	if (has_owner && (!*group || members || parse_id(group, &endpoint->group)))
		return 0;
	return bioq_fail(&endpoint->error, -EINVAL,
			 "socket %s: there is no %s \"%s\"; create it, or give its number",
			 endpoint->address, has_owner ? "group" : "user",
			 has_owner ? group : owner);
}

struct endpoint endpoint_resolve(const char *address, const char *owner, const char *group)
{
	/* getpwnam() and getgrnam() return static buffers. */
	static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
	struct endpoint endpoint = { .is_tcp = is_tcp_address(address) };

	strlcpy(endpoint.address, address, sizeof(endpoint.address));
	if (endpoint.is_tcp) {
		endpoint.code = resolve_host(&endpoint, &endpoint.error);
	} else if (*owner || *group) {
		pthread_mutex_lock(&lock);
		endpoint.code = resolve_ids(&endpoint, owner, group);
		pthread_mutex_unlock(&lock);
	} else {
		endpoint.owner = endpoint.group = ID_UNCHANGED;
	}
	return endpoint;
}
