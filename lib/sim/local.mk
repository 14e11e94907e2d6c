lib_libbioq_a_SOURCES += \
	lib/sim/sim.c \
	lib/sim/sim.h

check_LIBRARIES = tests/sim/libscene.a
tests_sim_libscene_a_SOURCES = tests/sim/bounds.h tests/sim/scene.c tests/sim/scene.h

check_PROGRAMS += tests/sim/test_adaptive tests/sim/test_bioq_order tests/sim/test_promises \
	tests/sim/test_published tests/sim/test_sharing
tests_sim_test_adaptive_LDADD = tests/sim/libscene.a $(LDADD)
tests_sim_test_bioq_order_LDADD = tests/sim/libscene.a $(LDADD)
tests_sim_test_promises_LDADD = tests/sim/libscene.a $(LDADD)
tests_sim_test_published_LDADD = tests/sim/libscene.a $(LDADD)
tests_sim_test_sharing_LDADD = tests/sim/libscene.a $(LDADD)
