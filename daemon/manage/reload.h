/* reload.h - reloads, one at a time, for SIGHUP and the control socket.  Main thread. */
#pragma once

#include <json.h>

#include "daemon/core/daemon.h"

/* Takes over `result`, {"changes":[TEXT...], "problems":[TEXT...]}.  If that is nullptr, the reload
 * was refused with `error`. */
typedef void reload_callback(void *context, struct json_object *result,
			     const struct bioq_error *error);

[[nodiscard]] int reload_init(struct daemon *daemon);

/* `done` may be nullptr.  It is called after a reload that reads the file later than this call. */
void reload_request(struct daemon *daemon, reload_callback *done, void *context);

/* For a daemon that has just begun to run: starts a reload that was requested meanwhile. */
void reload_resume(struct daemon *daemon);

/* For a daemon that has begun to stop: refuses every request.  Clears daemon->reload, at once or
 * when the worker has finished reading the file. */
void reload_end(struct daemon *daemon);
