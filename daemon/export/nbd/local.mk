daemon_libbioqd_a_SOURCES += \
	daemon/export/nbd/access.c daemon/export/nbd/connection.c daemon/export/nbd/connection.h \
	daemon/export/nbd/handshake.c daemon/export/nbd/handshake.h \
	daemon/export/nbd/leftovers.c \
	daemon/export/nbd/negotiation.c daemon/export/nbd/negotiation.h \
	daemon/export/nbd/protocol.h daemon/export/nbd/receive.c daemon/export/nbd/reply.c \
	daemon/export/nbd/request.c daemon/export/nbd/server.c daemon/export/nbd/server.h \
	daemon/export/nbd/tls.h daemon/export/nbd/transmission.h daemon/export/nbd/transport.c \
	daemon/export/nbd/transport.h

if WITH_TLS
daemon_libbioqd_a_SOURCES += \
	daemon/export/nbd/tls.c \
	daemon/export/nbd/tls_keys.c \
	daemon/export/nbd/tls_keys.h
else
daemon_libbioqd_a_SOURCES += daemon/export/nbd/tls_absent.c
endif
