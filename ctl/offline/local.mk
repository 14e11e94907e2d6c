# All but the command lines, so that the fuzzer can link it too.
noinst_LIBRARIES += ctl/offline/liboffline.a
ctl_offline_liboffline_a_SOURCES = \
	ctl/offline/blkevent.c ctl/offline/blkevent.h ctl/offline/blkpair.c ctl/offline/blkpair.h \
	ctl/offline/chart.c ctl/offline/chart.h ctl/offline/grid.c ctl/offline/grid.h \
	ctl/offline/html.c ctl/offline/html.h ctl/offline/input.c ctl/offline/input.h \
	ctl/offline/lines.c ctl/offline/lines.h ctl/offline/plan.c ctl/offline/plan.h \
	ctl/offline/player.c ctl/offline/player.h ctl/offline/replay.c ctl/offline/replay.h \
	ctl/offline/replay_stats.c ctl/offline/replay_stats.h ctl/offline/report.css \
	ctl/offline/summary.c ctl/offline/summary.h ctl/offline/timers.h

ctl_bioqctl_SOURCES += ctl/offline/arguments.c ctl/offline/arguments.h \
	ctl/offline/replay_command.c ctl/offline/report_command.c \
	ctl/offline/results.c ctl/offline/results.h
ctl_bioqctl_LDADD += ctl/offline/liboffline.a $(LIB_LIBS)

if FUZZING
noinst_PROGRAMS += tests/fuzz/fuzz_trace
tests_fuzz_fuzz_trace_LDFLAGS = $(FUZZ_LINK_FLAGS)
tests_fuzz_fuzz_trace_LDADD = ctl/offline/liboffline.a $(LIB_LIBS)
endif
