noinst_PROGRAMS += bench/flood
bench_flood_SOURCES = bench/flood.c
bench_flood_LDADD = $(NBD_LIBS)

# Not the folder itself, which would bring along what was built in it.
EXTRA_DIST += $(filter-out %/flood %/decisions %/regret %.o,$(wildcard $(srcdir)/bench/*)) demo

noinst_PROGRAMS += bench/decisions
bench_decisions_LDADD = $(LIB_LIBS)

noinst_PROGRAMS += bench/regret
bench_regret_LDADD = tests/sim/libscenario.a $(LIB_LIBS)
