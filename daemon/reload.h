/* reload.h - reloads, one at a time, for SIGHUP and the control socket.  Main thread. */
#pragma once

#include "daemon/control/control.h"

int reload_init(struct daemon *daemon);

/* `call` may be nullptr.  It is answered by a reload that reads the file after this moment. */
void reload_request(struct daemon *daemon, struct control_call *call);

/* For a daemon that has just begun to run: takes up what was asked meanwhile. */
void reload_resume(struct daemon *daemon);

/* For a daemon that has begun to stop: refuses whoever waits, and frees all. */
void reload_end(struct daemon *daemon);
