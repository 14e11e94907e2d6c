daemon_libbioqd_a_SOURCES += \
	daemon/core/daemon.c daemon/core/daemon.h daemon/core/drive.c daemon/core/drive.h
