noinst_LIBRARIES += lib/libbioq.a
LIB_LIBS = lib/libbioq.a $(JSON_LIBS) $(BSD_LIBS) -lm

lib_libbioq_a_SOURCES = lib/base.h lib/error.c lib/error.h lib/escape.c lib/escape.h \
	lib/json_helpers.h lib/random.h

include lib/model/local.mk
include lib/sched/local.mk
include lib/settings/local.mk
include lib/sim/local.mk
include lib/stats/local.mk
