# What bioqd and bioqctl share that does I/O.
noinst_LIBRARIES += os/libos.a
os_libos_a_SOURCES = \
	os/disk.c os/disk.h os/identity.c os/identity.h os/sysfs.c os/sysfs.h os/ublk_control.c \
	os/ublk_control.h os/ublk_registry.c os/ublk_registry.h os/ublk_usage.c os/ublk_usage.h

check_PROGRAMS += tests/unit/test_sysfs
tests_unit_test_sysfs_LDADD = os/libos.a $(CMOCKA_LIBS)
