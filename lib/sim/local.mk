lib_libbioq_a_SOURCES += \
	lib/sim/sim.c \
	lib/sim/sim.h

noinst_LIBRARIES += tests/sim/libscenario.a
tests_sim_libscenario_a_SOURCES = tests/sim/bounds.h tests/sim/draw.c tests/sim/job.c \
	tests/sim/job.h tests/sim/loads.c tests/sim/loads.h tests/sim/regret.c tests/sim/regret.h \
	tests/sim/run.c tests/sim/scenario.c tests/sim/scenario.h

check_PROGRAMS += tests/sim/test_adaptive tests/sim/test_bioq_order tests/sim/test_promises \
	tests/sim/test_loads tests/sim/test_published tests/sim/test_regret tests/sim/test_rules \
	tests/sim/test_sharing
tests_sim_test_adaptive_LDADD = tests/sim/libscenario.a $(LDADD)
tests_sim_test_bioq_order_LDADD = tests/sim/libscenario.a $(LDADD)
tests_sim_test_loads_LDADD = tests/sim/libscenario.a $(LDADD)
tests_sim_test_promises_LDADD = tests/sim/libscenario.a $(LDADD)
tests_sim_test_published_LDADD = tests/sim/libscenario.a $(LDADD)
tests_sim_test_sharing_LDADD = tests/sim/libscenario.a $(LDADD)
tests_sim_test_regret_LDADD = tests/sim/libscenario.a $(LDADD)
tests_sim_test_rules_LDADD = tests/sim/libscenario.a $(LDADD)
