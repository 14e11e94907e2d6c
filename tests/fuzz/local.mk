EXTRA_DIST += tests/fuzz/fuzz.h

# Targets are built only by `tools/build fuzz`.
FUZZ_LINK_FLAGS = -fsanitize=fuzzer

if FUZZING
noinst_PROGRAMS += tests/fuzz/fuzz_nbd_handshake
tests_fuzz_fuzz_nbd_handshake_LDFLAGS = $(FUZZ_LINK_FLAGS)
tests_fuzz_fuzz_nbd_handshake_LDADD = $(DAEMON_LIBS)

noinst_PROGRAMS += tests/fuzz/fuzz_nbd_requests
tests_fuzz_fuzz_nbd_requests_LDFLAGS = $(FUZZ_LINK_FLAGS)
tests_fuzz_fuzz_nbd_requests_LDADD = $(DAEMON_LIBS)
endif
