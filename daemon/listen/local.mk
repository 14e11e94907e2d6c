daemon_libbioqd_a_SOURCES += \
	daemon/listen/endpoint.c daemon/listen/endpoint.h daemon/listen/listener.c \
	daemon/listen/listener.h daemon/listen/systemd.c daemon/listen/systemd.h \
	daemon/listen/unix_socket.c daemon/listen/unix_socket.h
