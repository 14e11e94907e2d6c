include tests/fuzz/local.mk

EXTRA_DIST += $(wildcard $(srcdir)/tests/*.py $(srcdir)/tests/fuzz/*.py $(srcdir)/tests/fuzz/*.dict) \
	tests/fuzz/samples tests/guest tests/packaging tests/system
