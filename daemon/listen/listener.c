#include "daemon/listen/listener.h"

#include <bsd/string.h>
#include <stdlib.h>
#include <unistd.h>

#include "daemon/event/log.h"
#include "daemon/listen/systemd.h"
#include "daemon/listen/unix_socket.h"

static constexpr int ACCEPTS_PER_EVENT = 64;

static constexpr double PAUSE_S = 0.1;

struct listener {
	struct listener *next;
	struct ev_loop *loop;
	char address[BIOQ_TEXT_SIZE];
	bool is_tcp;
	void (*accepted)(void *context, int fd, bool is_tcp);
	void *context;

	ev_io sockets[ENDPOINT_ADDRESSES_MAX];
	unsigned socket_count;
	struct unix_socket name;
	ev_timer pause;
	bool starved; /* of descriptors, and that has been logged */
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

static void pause_accepting(struct listener *listener)
{
	watch(listener, ev_io_stop);
	ev_timer_set(&listener->pause, PAUSE_S, 0);
	ev_timer_start(listener->loop, &listener->pause);
}

void listeners_defer(struct ev_loop *loop, bool deferred)
{
	ev_set_userdata(loop, deferred ? loop : nullptr);
}

/* Without a descriptor to spare the socket stays readable, and the loop would spin. */
static void await_descriptors(struct listener *listener, int cause)
{
	if (!listener->starved)
		log_line(
			LOG_WARNING,
			"%s: new connections must wait: %s; raise the limit on open files (LimitNOFILE), or lower max_connections",
			listener->address, strerror(cause));
	listener->starved = true;
	pause_accepting(listener);
}

static void accept_waiting(struct ev_loop *loop, ev_io *watcher, int events)
{
	struct listener *listener = watcher->data;

	if (ev_userdata(loop)) {
		pause_accepting(listener);
		return;
	}
	for (unsigned i = 0; i < ACCEPTS_PER_EVENT; i++) {
		int fd = accept4(watcher->fd, nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC);

		if (fd >= 0) {
			listener->accepted(listener->context, fd, listener->is_tcp);
			continue;
		}
		if (errno == EAGAIN)
			listener->starved = false;
		else if (errno == EMFILE || errno == ENFILE || errno == ENOBUFS || errno == ENOMEM)
			await_descriptors(listener, errno);
		return;
	}
}

static void add_socket(struct listener *listener, int fd)
{
	ev_io *watcher = &listener->sockets[listener->socket_count++];

	ev_io_init(watcher, accept_waiting, fd, EV_READ);
	watcher->data = listener;
}

static bool is_loopback(const union inet_address *address)
{
	if (address->any.sa_family == AF_INET)
		return ntohl(address->v4.sin_addr.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
	return IN6_IS_ADDR_LOOPBACK(&address->v6.sin6_addr);
}

static void enable(int fd, int level, int option)
{
	setsockopt(fd, level, option, &(int){ 1 }, sizeof(int));
}

static bool is_unavailable(int code)
{
	return code == -EADDRNOTAVAIL || code == -EAFNOSUPPORT;
}

static int listen_on(const union inet_address *address)
{
	int family = address->any.sa_family;
	socklen_t length = family == AF_INET ? sizeof(address->v4) : sizeof(address->v6);
	int passed = systemd_socket_for_address(&address->any, length);

	if (passed >= 0)
		return systemd_dup_socket(passed);

	int fd = socket(family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

	if (fd < 0)
		return -errno;
	enable(fd, SOL_SOCKET, SO_REUSEADDR);
	if (family == AF_INET6)
		enable(fd, IPPROTO_IPV6, IPV6_V6ONLY);
	/* At boot, bioqd starts before the network has its addresses. */
	if (systemd_is_supervising())
		enable(fd, IPPROTO_IP, IP_FREEBIND);
	if (bind(fd, &address->any, length) == 0 && listen(fd, SOMAXCONN) == 0)
		return fd;

	int code = -errno;

	close(fd);
	return code;
}

static int open_tcp(struct listener *listener, const struct listen_options *options,
		    struct bioq_error *error)
{
	const struct endpoint *endpoint = options->endpoint;
	int code = -EADDRNOTAVAIL;

	for (unsigned i = 0; i < endpoint->inet_count; i++)
		if (options->loopback_only_hint && !is_loopback(&endpoint->inet[i]))
			return bioq_fail(error, -EPERM, "%s is not a loopback address; %s",
					 endpoint->address, options->loopback_only_hint);

	/* "localhost" names ::1 as well, even without IPv6, so one address that works is enough. */
	for (unsigned i = 0; i < endpoint->inet_count; i++) {
		code = listen_on(&endpoint->inet[i]);
		if (code >= 0)
			add_socket(listener, code);
		else if (!is_unavailable(code))
			break;
	}
	if (listener->socket_count && (code >= 0 || is_unavailable(code)))
		return 0;
	return bioq_fail(error, code, "cannot listen on %s: %s; choose %s", endpoint->address,
			 strerror(-code),
			 code == -EADDRNOTAVAIL ? "an address of this machine" : "another port");
}

static int open_unix(struct listener *listener, const struct listen_options *options,
		     struct bioq_error *error)
{
	int fd = unix_socket_open(&listener->name, options->endpoint, error);

	if (fd < 0)
		return fd;
	add_socket(listener, fd);
	return 0;
}

int listener_open(struct listener **result, struct ev_loop *loop,
		  const struct listen_options *options, struct bioq_error *error)
{
	const struct endpoint *endpoint = options->endpoint;

	if (endpoint->code)
		return bioq_fail(error, endpoint->code, "%s", endpoint->error.text);

	struct listener *listener = calloc(1, sizeof(*listener));

	if (!listener)
		return bioq_fail(error, -ENOMEM, "out of memory");
	listener->loop = loop;
	listener->is_tcp = endpoint->is_tcp;
	listener->accepted = options->accepted;
	listener->context = options->context;
	strlcpy(listener->address, endpoint->address, sizeof(listener->address));
	ev_init(&listener->pause, resume);

	int code = (listener->is_tcp ? open_tcp : open_unix)(listener, options, error);

	if (code) {
		listener_close(listener);
		return code;
	}
	watch(listener, ev_io_start);
	listener->next = *result;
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
	listener_close(listener->next);
	free(listener);
}

int listener_check(struct ev_loop *loop, const struct listen_options *options, bool ours,
		   struct bioq_error *error)
{
	const struct endpoint *endpoint = options->endpoint;
	struct listener *trial = nullptr;

	if (endpoint->code)
		return bioq_fail(error, endpoint->code, "%s", endpoint->error.text);
	if (ours)
		return 0;
	if (!endpoint->is_tcp)
		return unix_socket_check(endpoint->address, error);

	int code = listener_open(&trial, loop, options, error);

	listener_close(trial);
	return code;
}
