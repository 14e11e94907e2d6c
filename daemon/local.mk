# The daemon is a library and a main(), so that tests and fuzzers can link its parts.
noinst_LIBRARIES += daemon/libbioqd.a
DAEMON_LIBS = daemon/libbioqd.a $(LIB_LIBS) $(URING_LIBS) $(NBD_LIBS) $(EV_LIBS) $(JSON_LIBS) \
	$(BLKID_LIBS) $(TLS_LIBS) $(METRICS_LIBS) $(SYSTEMD_LIBS)

sbin_PROGRAMS = daemon/bioqd
daemon_bioqd_SOURCES = daemon/main.c
daemon_bioqd_LDADD = $(DAEMON_LIBS)

daemon_libbioqd_a_SOURCES = daemon/bay.c daemon/bay.h daemon/commands.c daemon/commands.h \
	daemon/daemon.c daemon/daemon.h daemon/life.c daemon/life.h daemon/listen.c daemon/listen.h \
	daemon/log.c daemon/log.h daemon/options.c daemon/options.h daemon/outlet.c daemon/outlet.h \
	daemon/placement.c daemon/placement.h daemon/reconcile.c daemon/reconcile.h daemon/reload.c \
	daemon/reload.h daemon/service.c daemon/service.h daemon/layout.c daemon/layout.h \
	daemon/unix_socket.c daemon/unix_socket.h

include daemon/backend/local.mk
include daemon/control/local.mk
include daemon/drive/local.mk
include daemon/export/nbd/local.mk
include daemon/export/ublk/local.mk
