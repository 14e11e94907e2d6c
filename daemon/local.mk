# The daemon is a library and a main(), so that tests and fuzzers can link its parts.
noinst_LIBRARIES += daemon/libbioqd.a
DAEMON_LIBS = daemon/libbioqd.a os/libos.a $(LIB_LIBS) $(URING_LIBS) $(NBD_LIBS) $(EV_LIBS) $(JSON_LIBS) \
	$(BLKID_LIBS) $(TLS_LIBS) $(METRICS_LIBS) $(SYSTEMD_LIBS)

sbin_PROGRAMS = daemon/bioqd
daemon_bioqd_SOURCES = daemon/startup/main.c
daemon_bioqd_LDADD = $(DAEMON_LIBS)

daemon_libbioqd_a_SOURCES =

include os/local.mk
include daemon/backend/local.mk
include daemon/control/local.mk
include daemon/core/local.mk
include daemon/engine/local.mk
include daemon/event/local.mk
include daemon/export/nbd/local.mk
include daemon/export/ublk/local.mk
include daemon/listen/local.mk
include daemon/manage/local.mk
include daemon/startup/local.mk
include daemon/stats/local.mk
