/* log.h - lines for standard error or the journal.  Any thread may log, and none waits to. */
#pragma once

#include <syslog.h>

#include "lib/base.h"

/* `priority` is LOG_ERR, LOG_WARNING, LOG_NOTICE or LOG_INFO.  Control characters are escaped. */
void log_line(int priority, const char *format, ...) PRINTF_LIKE(2, 3);

/* Starts the thread that writes.  Until then, the caller does. */
int log_start(void);

/* Waits for what has been logged to be written; not for long, if nobody reads it. */
void log_stop(void);
