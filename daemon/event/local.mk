daemon_libbioqd_a_SOURCES += \
	daemon/event/log.c daemon/event/log.h daemon/event/loop.c daemon/event/loop.h \
	daemon/event/mailbox.c daemon/event/mailbox.h daemon/event/worker.c \
	daemon/event/worker.h
