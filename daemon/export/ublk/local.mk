daemon_libbioqd_a_SOURCES += \
	daemon/export/ublk/attributes.c daemon/export/ublk/attributes.h \
	daemon/export/ublk/queue.c daemon/export/ublk/queue.h daemon/export/ublk/recovery.c \
	daemon/export/ublk/recovery.h daemon/export/ublk/ublk.c daemon/export/ublk/ublk.h \
	daemon/export/ublk/unused.c daemon/export/ublk/unused.h
