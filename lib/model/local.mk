lib_libbioq_a_SOURCES += \
	lib/model/actuator.c \
	lib/model/cache.c \
	lib/model/cache.h \
	lib/model/extents.c \
	lib/model/extents.h \
	lib/model/firmware.c \
	lib/model/mechanism.h \
	lib/model/model.c \
	lib/model/model.h \
	lib/model/platter.h \
	lib/model/spec.c

check_PROGRAMS += tests/sim/test_model
check_PROGRAMS += tests/sim/test_power_cuts
