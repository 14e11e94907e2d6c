daemon_libbioqd_a_SOURCES += daemon/commands.h daemon/daemon.h daemon/listen.c daemon/listen.h \
	daemon/log.c daemon/log.h daemon/service.c daemon/service.h daemon/unix_socket.c \
	daemon/unix_socket.h
