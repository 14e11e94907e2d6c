/* log.h - lines for standard error or the journal.  Any thread may log, without blocking. */
#pragma once

#include <syslog.h>

#include "lib/base.h"

/* `priority` is LOG_ERR, LOG_WARNING, LOG_NOTICE or LOG_INFO.  Control characters are escaped. */
void log_line(int priority, const char *format, ...) PRINTF_LIKE(2, 3);

/* Starts the thread that writes.  Until then, the caller does. */
[[nodiscard]] int log_start(void);

/* Writes out the queued lines, giving up after a few seconds if nobody reads them. */
void log_stop(void);
