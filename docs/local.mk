MANUALS = docs/man/bioqd.8 docs/man/bioqctl.8 docs/man/bioqd.conf.5
man_MANS = $(MANUALS)
doc_DATA = $(wildcard $(srcdir)/*.md $(srcdir)/docs/*.md)

# The keys in bioqd.conf(5) come from the table of settings.
docs/man/keys.scd: lib/settings/reference$(EXEEXT)
	$(AM_V_GEN)$(MKDIR_P) $(@D) && $< scdoc >$@

$(MANUALS): %: %.scd docs/man/keys.scd Makefile
	$(AM_V_GEN)$(FILL_IN) -e '/^@KEYS@$$/{r docs/man/keys.scd' -e 'd}' $< | $(SCDOC) >$@

.DELETE_ON_ERROR:

EXTRA_DIST += $(wildcard $(srcdir)/*.md) docs
CLEANFILES += $(MANUALS) docs/man/keys.scd
