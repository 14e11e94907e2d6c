lib_libbioq_a_SOURCES += \
	lib/sim/sim.c \
	lib/sim/sim.h
