#include "daemon/listen.h"

#include <bsd/string.h>
#include <errno.h>
#include <netdb.h>
#include <netinet/in.h>
#include <stdlib.h>
#include <unistd.h>

#include "daemon/log.h"
#include "daemon/service.h"
#include "daemon/unix_socket.h"
#include "lib/settings/settings.h"
#include "lib/settings/units.h"

enum {
	SOCKETS_MAX = 8, /* addresses of one host name */
	ACCEPTS_PER_TURN = 64,
};

#define PAUSE_S 0.1

struct listener {
	struct ev_loop *loop;
	char address[BIOQ_TEXT_SIZE];
	bool is_tcp;
	void (*accepted)(void *context, int fd, bool is_tcp);
	void *context;

	ev_io sockets[SOCKETS_MAX];
	unsigned socket_count;
	struct unix_socket name;
	ev_timer pause;
	bool starved; /* and has said so */
};

static void watch(struct listener *listener, void (*start_or_stop)(struct ev_loop *, ev_io *))
{
	for (unsigned i = 0; i < listener->socket_count; i++)
		start_or_stop(listener->loop, &listener->sockets[i]);
}

static void resume(struct ev_loop *loop, ev_timer *timer, int events)
{
	watch(container_of(timer, struct listener, pause), ev_io_start);
}

/* Without a descriptor to spare the socket stays readable, and the loop would spin. */
static void pause_accepting(struct listener *listener, int cause)
{
	if (!listener->starved)
		log_line(
			LOG_WARNING,
			"%s: new connections must wait: %s; raise the limit on open files (LimitNOFILE), or lower max_connections",
			listener->address, strerror(cause));
	listener->starved = true;
	watch(listener, ev_io_stop);
	ev_timer_set(&listener->pause, PAUSE_S, 0);
	ev_timer_start(listener->loop, &listener->pause);
}

static void accept_waiting(struct ev_loop *loop, ev_io *watcher, int events)
{
	struct listener *listener = watcher->data;

	for (unsigned i = 0; i < ACCEPTS_PER_TURN; i++) {
		int fd = accept4(watcher->fd, nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC);

		if (fd >= 0) {
			listener->accepted(listener->context, fd, listener->is_tcp);
			continue;
		}
		if (errno == EAGAIN)
			listener->starved = false;
		else if (errno == EMFILE || errno == ENFILE || errno == ENOBUFS || errno == ENOMEM)
			pause_accepting(listener, errno);
		return;
	}
}

static void add_socket(struct listener *listener, int fd)
{
	ev_io *watcher = &listener->sockets[listener->socket_count++];

	ev_io_init(watcher, accept_waiting, fd, EV_READ);
	watcher->data = listener;
}

/* A bare number or a URI is no path that anybody means; they are refused as bad addresses. */
bool listen_address_is_tcp(const char *address)
{
	if (strchr(address, '/'))
		return *address != '/' && strstr(address, "://");
	return strchr(address, ':') || !address[strspn(address, "0123456789.")];
}

static int resolve(const char *address, struct addrinfo **found, struct bioq_error *error)
{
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

	int code = getaddrinfo(*host ? host : nullptr, bioq_exact_count(port).text, &hints, found);

	if (code)
		return bioq_fail(error, -EINVAL, "cannot listen on %s: %s; use an IP address",
				 address, gai_strerror(code));
	return 0;
}

static bool is_loopback(const struct addrinfo *info)
{
	const struct sockaddr_in *v4 = (const void *)info->ai_addr;
	const struct sockaddr_in6 *v6 = (const void *)info->ai_addr;

	if (info->ai_family == AF_INET)
		return ntohl(v4->sin_addr.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
	return IN6_IS_ADDR_LOOPBACK(&v6->sin6_addr);
}

static void enable(int fd, int level, int option)
{
	setsockopt(fd, level, option, &(int){ 1 }, sizeof(int));
}

static int listen_on(const struct addrinfo *info)
{
	int passed = service_passed_address(info->ai_addr, info->ai_addrlen);

	if (passed >= 0)
		return service_borrow(passed);

	int fd = socket(info->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

	if (fd < 0)
		return -errno;
	enable(fd, SOL_SOCKET, SO_REUSEADDR);
	if (info->ai_family == AF_INET6)
		enable(fd, IPPROTO_IPV6, IPV6_V6ONLY);
	/* At boot, bioqd starts before the network has its addresses. */
	if (service_is_supervised())
		enable(fd, IPPROTO_IP, IP_FREEBIND);
	if (bind(fd, info->ai_addr, info->ai_addrlen) == 0 && listen(fd, SOMAXCONN) == 0)
		return fd;

	int code = -errno;

	close(fd);
	return code;
}

static bool repeats_earlier(const struct addrinfo *first, const struct addrinfo *info)
{
	for (; first != info; first = first->ai_next)
		if (first->ai_addrlen == info->ai_addrlen &&
		    memcmp(first->ai_addr, info->ai_addr, info->ai_addrlen) == 0)
			return true;
	return false;
}

/* "localhost" names ::1 as well, even on a machine without IPv6: one address that works will do. */
static int listen_on_all(struct listener *listener, const struct addrinfo *first)
{
	int fd = -EADDRNOTAVAIL;

	for (const struct addrinfo *info = first; info && listener->socket_count < SOCKETS_MAX;
	     info = info->ai_next) {
		if (repeats_earlier(first, info))
			continue;
		fd = listen_on(info);
		if (fd >= 0)
			add_socket(listener, fd);
		else if (fd != -EADDRNOTAVAIL && fd != -EAFNOSUPPORT)
			return fd;
	}
	return listener->socket_count ? 0 : fd;
}

static int open_tcp(struct listener *listener, const struct listen_options *options,
		    struct bioq_error *error)
{
	struct addrinfo *found = nullptr;
	int code = resolve(options->address, &found, error);

	if (code)
		return code;
	for (const struct addrinfo *info = found; info && !code; info = info->ai_next)
		if (options->loopback_only_cure && !is_loopback(info))
			code = bioq_fail(error, -EPERM, "%s is not a loopback address; %s",
					 options->address, options->loopback_only_cure);
	if (!code) {
		code = listen_on_all(listener, found);
		if (code)
			bioq_fail(error, code, "cannot listen on %s: %s; choose %s",
				  options->address, strerror(-code),
				  code == -EADDRNOTAVAIL ? "an address of this machine"
							 : "another port");
	}
	freeaddrinfo(found);
	return code;
}

static int open_unix(struct listener *listener, const struct listen_options *options,
		     struct bioq_error *error)
{
	int fd = unix_socket_open(&listener->name, options, error);

	if (fd < 0)
		return fd;
	add_socket(listener, fd);
	return 0;
}

int listener_open(struct listener **result, struct ev_loop *loop,
		  const struct listen_options *options, struct bioq_error *error)
{
	struct listener *listener = calloc(1, sizeof(*listener));

	if (!listener)
		return bioq_fail(error, -ENOMEM, "out of memory");
	listener->loop = loop;
	listener->is_tcp = listen_address_is_tcp(options->address);
	listener->accepted = options->accepted;
	listener->context = options->context;
	strlcpy(listener->address, options->address, sizeof(listener->address));
	ev_init(&listener->pause, resume);

	int code = (listener->is_tcp ? open_tcp : open_unix)(listener, options, error);

	if (code) {
		listener_close(listener);
		return code;
	}
	watch(listener, ev_io_start);
	*result = listener;
	return 0;
}

void listener_close(struct listener *listener)
{
	if (!listener)
		return;
	unix_socket_remove(&listener->name);
	watch(listener, ev_io_stop);
	ev_timer_stop(listener->loop, &listener->pause);
	for (unsigned i = 0; i < listener->socket_count; i++)
		close(listener->sockets[i].fd);
	free(listener);
}

int listener_check(struct ev_loop *loop, const struct listen_options *options, bool ours,
		   struct bioq_error *error)
{
	struct listener *trial = nullptr;

	if (!listen_address_is_tcp(options->address))
		return unix_socket_check(options, ours, error);

	int code = ours ? 0 : listener_open(&trial, loop, options, error);

	listener_close(trial);
	return code;
}
