daemon_libbioqd_a_SOURCES += \
	daemon/startup/lifecycle.c daemon/startup/lifecycle.h daemon/startup/options.c \
	daemon/startup/options.h
