systemdunitdir = $(prefix)/lib/systemd/system

SERVICES = systemd/bioqd.service systemd/bioqd-disks.service systemd/bioqd-shutdown.service
SOCKETS = systemd/bioqd-control.socket systemd/bioqd-nbd.socket
TEMPLATED += $(SERVICES) systemd/lifecycle
EXTRA_DIST += $(SOCKETS)

if WITH_SYSTEMD
systemdunit_DATA = $(SERVICES) $(SOCKETS)
pkglibexec_SCRIPTS = systemd/lifecycle
endif
