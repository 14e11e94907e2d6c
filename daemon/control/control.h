/* control.h - the control socket, one JSON object a line, and the metrics port.  Main thread. */
#pragma once

#include <json.h>

#include "daemon/core/daemon.h"

/* Listens as daemon->settings say, and sets daemon->control. */
[[nodiscard]] int control_start(struct daemon *daemon, struct bioq_error *error);
void control_stop(struct daemon *daemon);

/* Each command gets exactly one reply, at once or later.  Its client is not closed until then, so
 * a reload must have answered before control_stop(). */
struct control_client;

/* Takes over `result`, an object. */
void control_reply(struct control_client *client, struct json_object *result);
void control_refuse(struct control_client *client, const struct bioq_error *error);
