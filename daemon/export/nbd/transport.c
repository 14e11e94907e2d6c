#include "daemon/export/nbd/transport.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>
#include <unistd.h>

#include "daemon/export/nbd/tls.h"

/* A Unix socket's buffer does not grow by itself, and the default holds a fifth of one
 * large reply: both ends would sleep and wake several times for each. */
static constexpr int UNIX_SEND_BUFFER_BYTES = 2 * MIB;

/* A host that vanishes gives up its connection after two minutes. */
static constexpr int KEEPALIVE_IDLE_S = 60;
static constexpr int KEEPALIVE_INTERVAL_S = 10;
static constexpr int KEEPALIVE_PROBES = 6;

static bool set_option(int fd, int level, int name, int value)
{
	return setsockopt(fd, level, name, &value, sizeof(value)) == 0;
}

/* A connection works without any of these options. */
void transport_init(struct transport *transport, int fd, bool is_tcp)
{
	*transport = (struct transport){ .socket.fd = fd };
	if (is_tcp) {
		set_option(fd, IPPROTO_TCP, TCP_NODELAY, 1);
		set_option(fd, SOL_SOCKET, SO_KEEPALIVE, 1);
		set_option(fd, IPPROTO_TCP, TCP_KEEPIDLE, KEEPALIVE_IDLE_S);
		set_option(fd, IPPROTO_TCP, TCP_KEEPINTVL, KEEPALIVE_INTERVAL_S);
		set_option(fd, IPPROTO_TCP, TCP_KEEPCNT, KEEPALIVE_PROBES);
	} else if (!set_option(fd, SOL_SOCKET, SO_SNDBUFFORCE, UNIX_SEND_BUFFER_BYTES)) {
		set_option(fd, SOL_SOCKET, SO_SNDBUF, UNIX_SEND_BUFFER_BYTES);
	}
}

void transport_close(struct transport *transport)
{
	if (transport->tls)
		tls_close(transport->tls, &transport->socket);
	close(transport->socket.fd);
}

ssize_t transport_receive(struct transport *transport, struct iovec *iov, unsigned count)
{
	if (transport->tls)
		return tls_receive(transport->tls, &transport->socket, iov, count);
	return socket_receive(&transport->socket, iov, count);
}

ssize_t transport_send(struct transport *transport, struct iovec *iov, unsigned count)
{
	if (transport->tls)
		return tls_send(transport->tls, &transport->socket, iov, count);
	return socket_send(&transport->socket, iov, count);
}

int transport_flush(struct transport *transport)
{
	return transport->tls ? tls_flush(transport->tls, &transport->socket) : 0;
}

ssize_t socket_receive(struct raw_socket *socket, struct iovec *iov, unsigned count)
{
	if (socket->drained && !socket->peer_closed)
		return -EAGAIN;

	struct msghdr message = { .msg_iov = iov, .msg_iovlen = count };
	ssize_t received = recvmsg(socket->fd, &message, MSG_DONTWAIT);
	ssize_t room = 0;

	for (unsigned i = 0; i < count; i++)
		room += (ssize_t)iov[i].iov_len;
	socket->drained = received < room;
	return received < 0 ? -errno : received;
}

ssize_t socket_send(struct raw_socket *socket, struct iovec *iov, unsigned count)
{
	struct msghdr message = { .msg_iov = iov, .msg_iovlen = count };
	ssize_t sent = sendmsg(socket->fd, &message, MSG_DONTWAIT | MSG_NOSIGNAL);

	return sent < 0 ? -errno : sent;
}
