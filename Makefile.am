# One Makefile builds everything.  Each folder lists its files, tests and subfolders in its local.mk.

AM_CPPFLAGS = -I$(top_srcdir) -include config.h \
	$(BSD_CFLAGS) $(JSON_CFLAGS) $(URING_CFLAGS) $(NBD_CFLAGS) $(BLKID_CFLAGS) \
	$(SMARTCOLS_CFLAGS) $(TLS_CFLAGS) $(METRICS_CFLAGS) $(SYSTEMD_CFLAGS)
AM_CFLAGS = -std=gnu23 -pthread -Wall -Wextra -Wshadow -Wformat=2 -Wmissing-prototypes \
	-Wstrict-prototypes -Wvla -Wno-unused-parameter $(HARDENING_CFLAGS)
AM_LDFLAGS = $(HARDENING_LDFLAGS)

# What a C test links unless it says otherwise.
LDADD = $(LIB_LIBS) $(CMOCKA_LIBS)
check_PROGRAMS =
TESTS = $(check_PROGRAMS)

noinst_LIBRARIES =
noinst_PROGRAMS =
BUILT_SOURCES =
CLEANFILES =
EXTRA_DIST = LICENSE autogen.sh pytest.ini tools .clang-format .clang-tidy .flake8

# ./check cannot be in EXTRA_DIST, where make would take it for the target of that name.
dist-hook:
	cp -p $(srcdir)/check $(distdir)/
	find $(distdir) -name __pycache__ -prune -exec rm -rf {} +

include lib/local.mk
include ctl/local.mk
include daemon/local.mk
include tests/local.mk
include conf/local.mk
include systemd/local.mk
include bench/local.mk
include docs/local.mk

# For tools/lint: the compiler, and its flags.
print-compiler: config.h
	@echo $(CC)
	@echo $(DEFS) $(AM_CPPFLAGS) $(AM_CFLAGS)
.PHONY: print-compiler
