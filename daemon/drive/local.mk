daemon_libbioqd_a_SOURCES += \
	daemon/drive/buffers.c \
	daemon/drive/client.h \
	daemon/drive/device.c \
	daemon/drive/drive.c \
	daemon/drive/drive.h \
	daemon/drive/engine.c \
	daemon/drive/engine.h \
	daemon/drive/export.c \
	daemon/drive/loop.c \
	daemon/drive/loop.h \
	daemon/drive/mailbox.c \
	daemon/drive/mailbox.h \
	daemon/drive/pool.c \
	daemon/drive/pool.h \
	daemon/drive/unaligned.c \
	daemon/drive/worker.c \
	daemon/drive/worker.h
