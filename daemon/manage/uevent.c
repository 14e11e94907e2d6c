#include "daemon/manage/uevent.h"

#include <linux/netlink.h>
#include <sys/socket.h>
#include <unistd.h>

#include "daemon/export/ublk/ublk.h"
#include "daemon/manage/managed_drive.h"

static constexpr int EVENTS_PER_WAKEUP = 256;

/* udev repeats each of the kernel's events once its rules have run. */
static constexpr unsigned KERNEL_GROUP = 1;
static constexpr unsigned UDEV_GROUP = 2;

/* Events can be lost, and one for a controller can concern a disk.  So they are not parsed: any of
 * them makes each drive look at its own device. */
static void on_uevent(struct ev_loop *loop, ev_io *watcher, int events)
{
	const struct daemon *daemon = watcher->data;
	struct managed_drive *mdrive;
	const struct export *export;
	char byte;

	for (int i = 0; i < EVENTS_PER_WAKEUP && recv(watcher->fd, &byte, 1, 0) >= 0; i++)
		continue;
	TAILQ_FOREACH(mdrive, &daemon->managed_drives, link)
		managed_drive_check_device(mdrive);
	TAILQ_FOREACH(export, &daemon->exports, link)
		ublk_hold_queue(export);
}

void uevent_start(struct daemon *daemon, ev_io *watcher)
{
	const struct sockaddr_nl groups = { .nl_family = AF_NETLINK,
					    .nl_groups = KERNEL_GROUP | UDEV_GROUP };
	int fd = socket(AF_NETLINK, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC,
			NETLINK_KOBJECT_UEVENT);

	ev_io_init(watcher, on_uevent, fd, EV_READ);
	watcher->data = daemon;
	if (fd >= 0 && bind(fd, (const struct sockaddr *)&groups, sizeof(groups)) == 0)
		ev_io_start(daemon->loop, watcher);
}

void uevent_stop(struct daemon *daemon, ev_io *watcher)
{
	ev_io_stop(daemon->loop, watcher);
	if (watcher->fd >= 0)
		close(watcher->fd);
}
