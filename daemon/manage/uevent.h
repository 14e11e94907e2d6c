/* uevent.h - listens to device events, to notice the removal of an idle drive, and to undo udev's
 * choice of a scheduler.  Main thread. */
#pragma once

#include "daemon/core/daemon.h"

/* Without permission to listen, a removal is noticed at the drive's next request. */
void uevent_start(struct daemon *daemon, ev_io *watcher);
void uevent_stop(struct daemon *daemon, ev_io *watcher);
