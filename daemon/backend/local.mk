daemon_libbioqd_a_SOURCES += \
	daemon/backend/backend.c daemon/backend/backend.h daemon/backend/blockdev.c \
	daemon/backend/blockdev.h daemon/backend/emulated.c daemon/backend/file.c \
	daemon/backend/file.h daemon/backend/kinds.h daemon/backend/local.c \
	daemon/backend/lost_writes.c daemon/backend/lost_writes.h daemon/backend/remote.c \
	daemon/backend/remote_io.c daemon/backend/remote_io.h daemon/backend/remote_link.c \
	daemon/backend/remote_link.h

check_PROGRAMS += tests/unit/test_backend_file tests/unit/test_lost_writes
tests_unit_test_backend_file_LDADD = $(DAEMON_LIBS) $(CMOCKA_LIBS)
tests_unit_test_lost_writes_LDADD = $(DAEMON_LIBS) $(CMOCKA_LIBS)
