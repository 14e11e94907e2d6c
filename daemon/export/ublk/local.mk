# What bioqctl needs too, to list and remove devices with no daemon running.
ublk_shared_sources = \
	daemon/export/ublk/driver.c daemon/export/ublk/driver.h \
	daemon/export/ublk/registry.c daemon/export/ublk/registry.h \
	daemon/export/ublk/usage.c daemon/export/ublk/usage.h

daemon_libbioqd_a_SOURCES += $(ublk_shared_sources) \
	daemon/export/ublk/attributes.c daemon/export/ublk/attributes.h \
	daemon/export/ublk/queue.c daemon/export/ublk/queue.h \
	daemon/export/ublk/takeover.c daemon/export/ublk/takeover.h \
	daemon/export/ublk/ublk.c daemon/export/ublk/ublk.h

ctl_bioqctl_SOURCES += $(ublk_shared_sources) ctl/devices.c
ctl_bioqctl_LDADD += $(URING_LIBS)
