daemon_libbioqd_a_SOURCES += daemon/bay.c daemon/bay.h daemon/commands.c daemon/commands.h \
	daemon/daemon.c daemon/daemon.h daemon/life.c daemon/life.h daemon/listen.c daemon/listen.h \
	daemon/log.c daemon/log.h daemon/options.c daemon/options.h daemon/outlet.c daemon/outlet.h \
	daemon/placement.c daemon/placement.h daemon/reconcile.c daemon/reconcile.h daemon/reload.c \
	daemon/reload.h daemon/service.c daemon/service.h daemon/layout.c daemon/layout.h \
	daemon/unix_socket.c daemon/unix_socket.h
