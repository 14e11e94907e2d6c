#include "daemon/listen/systemd.h"

#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#ifdef WITH_SYSTEMD
#include <systemd/sd-daemon.h>
#else
#define SD_LISTEN_FDS_START 3
#define sd_notify(...) ((void)0)
#define sd_watchdog_enabled(...) 0
#define sd_listen_fds(...) 0
#define sd_is_socket_unix(...) 0
#define sd_is_socket_sockaddr(...) 0
#endif

bool systemd_is_supervising(void)
{
	return getenv("NOTIFY_SOCKET");
}

void systemd_notify(const char *format, ...)
{
	char state[512];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(state, sizeof(state), format, arguments);
	va_end(arguments);
	sd_notify(false, state);
}

uint64_t systemd_watchdog_ns(void)
{
	uint64_t us = 0;

	return sd_watchdog_enabled(false, &us) > 0 ? us * NS_PER_US : 0;
}

static int end_of_passed(void)
{
	return SD_LISTEN_FDS_START + sd_listen_fds(false);
}

int systemd_socket_for_path(const char *path)
{
	for (int fd = SD_LISTEN_FDS_START, end = end_of_passed(); fd < end; fd++)
		if (sd_is_socket_unix(fd, SOCK_STREAM, true, path, 0) > 0)
			return fd;
	return -1;
}

int systemd_socket_for_address(const struct sockaddr *address, socklen_t length)
{
	for (int fd = SD_LISTEN_FDS_START, end = end_of_passed(); fd < end; fd++)
		if (sd_is_socket_sockaddr(fd, SOCK_STREAM, address, length, true) > 0)
			return fd;
	return -1;
}

int systemd_dup_socket(int passed)
{
	int fd = fcntl(passed, F_SETFL, O_NONBLOCK) ? -1 : fcntl(passed, F_DUPFD_CLOEXEC, 0);

	return fd < 0 ? -errno : fd;
}
