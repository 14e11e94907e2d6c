bioqd(8) "bioqd @PACKAGE_VERSION@"

# NAME

bioqd - keep busy hard disks responsive

# SYNOPSIS

*bioqd* *--config* _FILE_ [*--check*]

*bioqd* *--drive* _PATH_|_URI_ [*--nbd* _SOCKET_|_HOST_:_PORT_] [*--ublk*]
\[*--control* _SOCKET_] [*--set* _KEY_=_VALUE_]...

# DESCRIPTION

*bioqd* exports hard disks, sector for sector, as ublk block devices or over
NBD. It decides what each disk sees and when, so that small requests are answered
promptly beside streams. It stores nothing on the disk and caches nothing, and it
answers a request only after the disk has.

It stays in the foreground and logs to standard error. *bioqctl*(8) shows what it
is doing and changes its settings.

# OPTIONS

*--config* _FILE_
	Serves the drives and exports of _FILE_; see *bioqd.conf*(5).

*--check*
	Checks the configuration and exits. No drive is opened.

*--drive* _PATH_|_URI_
	Serves one drive whole, with no configuration file: a block device, a file,
	an NBD URI, or *emulated:*_MODEL_. The drive and its export are both named
	*default*.

*--nbd* _SOCKET_|_HOST_:_PORT_
	Serves that drive to NBD clients.

*--ublk*
	Serves that drive as /dev/ublkb_N_. This needs Linux 6.6 or later, and root.

*--control* _SOCKET_
	Where *bioqctl* connects.

*--set* _KEY_=_VALUE_
	Sets a key of *bioqd.conf*(5) for that drive or its export.

*--help*, *--version*
	Prints the usage or the version.

# SIGNALS

*SIGHUP*
	Reads the configuration again.

*SIGTERM*, *SIGINT*
	Finishes the requests it has accepted, flushes the drives and exits. A ublk
	device that is mounted or open stays, paused: its users wait until the next
	*bioqd* takes it over. The same holds after *SIGKILL*.

*SIGURG*
	The network is about to go down. Closes each remote drive that has no NBD
	client, as *SIGTERM* would, until the next reload.

# SYSTEMD AND UDEV

*bioqd.service* starts before local file systems are mounted, so an export of a local
disk needs no options in _/etc/fstab_. One of a remote drive needs *\_netdev*. Restarting it unmounts nothing. At shutdown it runs until the
power goes off if an array or a pool is still on an export.

*bioqd-control.socket* and *bioqd-nbd.socket* keep the sockets open through a
restart. *bioqd-disks.service*, *bioqd-remote.service* and *bioqd-shutdown.service* are
its steps at boot and at shutdown, and are never started by hand.

udev gives the UUIDs and labels on a configured disk to its export, and hides the disk
from md, LVM, btrfs and ZFS even while *bioqd* is not running.

# EXIT STATUS

*0*
	Success.

*1*
	A failure, which the last line of the log explains.

*2*
	A mistake on the command line.

*78*
	A mistake in the configuration.

# FILES

_@sysconfdir@/bioqd.conf_
	The service's configuration.

_/run/bioqd/control_, _/run/bioqd/nbd_
	The default sockets.

_/dev/bioq/NAME_, _/dev/bioq/NAME-partN_
	The export _NAME_ and its partitions.

_/dev/bioq-backing/NAME_
	The disk of the drive _NAME_, for *smartctl*(8).

_@docdir@/docs_
	The manual. Start with _install.md_.

# SEE ALSO

*bioqctl*(8), *bioqd.conf*(5)
