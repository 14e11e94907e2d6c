daemon_libbioqd_a_SOURCES += \
	daemon/stats/stats.c daemon/stats/stats.h daemon/stats/trace_ring.c \
	daemon/stats/trace_ring.h
