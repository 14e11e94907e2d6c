/* control.h - the control socket, one JSON object a line, and the metrics port.  Main thread. */
#pragma once

#include <json.h>

#include "daemon/core/daemon.h"

/* Listens as daemon->settings say, and sets daemon->control. */
[[nodiscard]] int control_start(struct daemon *daemon, struct bioq_error *error);
void control_stop(struct daemon *daemon);

/* One command from a client.  It gets exactly one reply, at once or later; it stays valid until
 * then, even if the client has left or control_stop() has been called. */
struct control_call;

/* Takes over `result`, an object. */
void control_reply(struct control_call *call, struct json_object *result);
void control_refuse(struct control_call *call, const struct bioq_error *error);
