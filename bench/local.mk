noinst_PROGRAMS += bench/flood
bench_flood_SOURCES = bench/flood.c
bench_flood_LDADD = $(NBD_LIBS)

EXTRA_DIST += bench demo
