lib_libbioq_a_SOURCES += lib/settings/config.c lib/settings/config.h lib/settings/file.c \
	lib/settings/ini.c lib/settings/rules.c lib/settings/settings.c lib/settings/settings.h \
	lib/settings/table.c lib/settings/table.h lib/settings/units.c lib/settings/units.h

noinst_PROGRAMS += lib/settings/reference
lib_settings_reference_LDADD = $(LIB_LIBS)

check_PROGRAMS += tests/unit/test_config tests/unit/test_settings tests/unit/test_units

if FUZZING
noinst_PROGRAMS += tests/fuzz/fuzz_config
tests_fuzz_fuzz_config_LDFLAGS = $(FUZZ_LINK_FLAGS)
tests_fuzz_fuzz_config_LDADD = $(LIB_LIBS)
endif
