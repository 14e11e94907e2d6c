systemdunitdir = $(prefix)/lib/systemd/system
# systemd does not look for these under /usr/local.
systemdsleepdir = $(systemdunitdir:/usr/local/%=/usr/%)-sleep

SERVICES = systemd/bioqd.service systemd/bioqd-disks.service systemd/bioqd-remote.service \
	systemd/bioqd-shutdown.service
SOCKETS = systemd/bioqd-control.socket systemd/bioqd-nbd.socket
TEMPLATED += $(SERVICES) systemd/lifecycle systemd/sleep/bioqd
EXTRA_DIST += $(SOCKETS)

if WITH_SYSTEMD
systemdunit_DATA = $(SERVICES) $(SOCKETS)
pkglibexec_SCRIPTS = systemd/lifecycle
systemdsleep_SCRIPTS = systemd/sleep/bioqd
endif
