# One Makefile builds everything.  Each folder lists its files and tests in its local.mk.

AM_CPPFLAGS = -I$(top_srcdir) -include config.h \
	$(BSD_CFLAGS) $(JSON_CFLAGS) $(INIH_CFLAGS) $(URING_CFLAGS) $(NBD_CFLAGS) $(BLKID_CFLAGS) \
	$(SMARTCOLS_CFLAGS) $(TLS_CFLAGS) $(METRICS_CFLAGS) $(SYSTEMD_CFLAGS)
AM_CFLAGS = -std=gnu23 -pthread -Wall -Wextra -Wshadow -Wformat=2 -Wmissing-prototypes \
	-Wstrict-prototypes -Wvla -Wno-unused-parameter

sbin_PROGRAMS = daemon/bioqd
bin_PROGRAMS = ctl/bioqctl
noinst_LIBRARIES = lib/libbioq.a daemon/libbioqd.a

# The daemon is a library and a main(), so that tests and fuzzers can link its parts.
LIB_LIBS = lib/libbioq.a $(INIH_LIBS) $(BSD_LIBS) -lm
DAEMON_LIBS = daemon/libbioqd.a $(LIB_LIBS) $(URING_LIBS) $(NBD_LIBS) $(EV_LIBS) $(JSON_LIBS) \
	$(BLKID_LIBS) $(TLS_LIBS) $(METRICS_LIBS) $(SYSTEMD_LIBS)

lib_libbioq_a_SOURCES = lib/base.h lib/error.c lib/error.h lib/random.h
daemon_libbioqd_a_SOURCES =
daemon_bioqd_SOURCES = daemon/main.c
daemon_bioqd_LDADD = $(DAEMON_LIBS)
ctl_bioqctl_SOURCES =
ctl_bioqctl_LDADD = $(LIB_LIBS) $(JSON_LIBS) $(SMARTCOLS_LIBS) $(TOP_LIBS) $(BLKID_LIBS)

# What a C test links unless it says otherwise.
LDADD = $(LIB_LIBS) $(CMOCKA_LIBS)
check_PROGRAMS =
TESTS = $(check_PROGRAMS)

noinst_PROGRAMS =
BUILT_SOURCES =
CLEANFILES =
EXTRA_DIST = LICENSE autogen.sh pytest.ini tools .clang-format .clang-tidy .flake8

# ./check cannot be in EXTRA_DIST, where make would take it for the target of that name.
dist-hook:
	cp -p $(srcdir)/check $(distdir)/
	find $(distdir) -name __pycache__ -prune -exec rm -rf {} +

include lib/sched/local.mk
include lib/settings/local.mk
include lib/stats/local.mk
include lib/model/local.mk
include lib/sim/local.mk
include daemon/local.mk
include daemon/drive/local.mk
include daemon/backend/local.mk
include daemon/export/nbd/local.mk
include daemon/export/ublk/local.mk
include daemon/control/local.mk
include ctl/local.mk
include ctl/offline/local.mk
include ctl/setup/local.mk
include tests/local.mk
include conf/local.mk
include systemd/local.mk
include bench/local.mk
include docs/local.mk

# For tools/lint, which runs from the top of the sources.
print-compiler-flags:
	@echo $(DEFS) -I$(abs_top_srcdir) -I$(abs_top_builddir) $(AM_CPPFLAGS) $(AM_CFLAGS)
.PHONY: print-compiler-flags
