daemon_libbioqd_a_SOURCES += \
	daemon/engine/buffers.c daemon/engine/client.h daemon/engine/device.c \
	daemon/engine/dispatch.c daemon/engine/engine.c daemon/engine/engine.h \
	daemon/engine/export.c daemon/engine/fence.c daemon/engine/internal.h \
	daemon/engine/pool.c daemon/engine/pool.h daemon/engine/unaligned.c
