/* service.h - all that bioqd says to systemd, and takes from it.  Without it, these do nothing. */
#pragma once

#include <sys/socket.h>

#include "lib/base.h"

bool service_is_supervised(void);

/* Sends lines like "READY=1"; see sd_notify(3). */
void service_notify(const char *format, ...) PRINTF_LIKE(1, 2);

/* How often the watchdog must hear from us, or 0. */
uint64_t service_watchdog_ns(void);

/* The listening socket that was passed for this place, or -1. */
int service_passed_path(const char *path);
int service_passed_address(const struct sockaddr *address, socklen_t length);

/* A non-blocking copy of a passed socket, so that a reload may close it and ask again.  Or a
 * negative errno. */
int service_borrow(int passed);
