daemon_libbioqd_a_SOURCES += \
	daemon/control/client.c daemon/control/control.c daemon/control/control.h \
	daemon/control/filter.c daemon/control/filter.h daemon/control/get_set.c \
	daemon/control/metrics.c daemon/control/query.c daemon/control/query.h \
	daemon/control/request.c daemon/control/server.h daemon/control/slow.c \
	daemon/control/stat.c daemon/control/status.c daemon/control/trace.c

if WITH_METRICS
daemon_libbioqd_a_SOURCES += daemon/control/http.c
else
daemon_libbioqd_a_SOURCES += daemon/control/http_absent.c
endif

if FUZZING
noinst_PROGRAMS += tests/fuzz/fuzz_control
tests_fuzz_fuzz_control_LDFLAGS = $(FUZZ_LINK_FLAGS)
tests_fuzz_fuzz_control_LDADD = $(DAEMON_LIBS)
endif
