/* systemd.h - systemd's notifications and socket activation.  Without systemd, these do nothing. */
#pragma once

#include <sys/socket.h>

#include "lib/base.h"

bool systemd_is_supervising(void);

/* Sends lines like "READY=1"; see sd_notify(3). */
void systemd_notify(const char *format, ...) PRINTF_LIKE(1, 2);

/* How often the watchdog must hear from us, or 0. */
uint64_t systemd_watchdog_ns(void);

/* The listening socket that was passed for this place, or -1. */
[[nodiscard]] int systemd_socket_for_path(const char *path);
[[nodiscard]] int systemd_socket_for_address(const struct sockaddr *address, socklen_t length);

/* A non-blocking copy of a passed socket, so that a reload may close it and ask again.  Or a
 * negative errno. */
[[nodiscard]] int systemd_dup_socket(int passed);
