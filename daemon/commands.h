/* commands.h - the control commands that read and change settings.  `request` is only lent. */
#pragma once

#include "daemon/control/control.h"

/* {"command":"get", "name":GLOB?, "keys":[KEY...]?}
 * -> {"settings":[{"kind":"daemon"|"drive"|"export", "name", "key", "value", "source", "live"}]} */
void command_get(struct daemon *daemon, struct control_call *call, struct json_object *request);

/* {"command":"set", "name":GLOB, "settings":{KEY:VALUE...}} -> as get, for what was set */
void command_set(struct daemon *daemon, struct control_call *call, struct json_object *request);

/* {"command":"reload"} -> {"changes":[TEXT...], "problems":[TEXT...]} */
void command_reload(struct daemon *daemon, struct control_call *call, struct json_object *request);
