lib_libbioq_a_SOURCES += lib/stats/explain.c lib/stats/format.c lib/stats/format.h \
	lib/stats/health.c lib/stats/health.h lib/stats/histogram.c lib/stats/histogram.h \
	lib/stats/record.h lib/stats/slowest.c lib/stats/slowest.h \
	lib/stats/counters.c lib/stats/counters.h \
	lib/stats/trace.h lib/stats/trace_read.c lib/stats/trace_write.c

check_PROGRAMS += tests/unit/test_format tests/unit/test_health tests/unit/test_stats \
	tests/unit/test_trace_line
