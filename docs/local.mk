MANUALS = docs/man/bioqd.8 docs/man/bioqctl.8 docs/man/bioqd.conf.5
man_MANS = $(MANUALS)
doc_DATA = $(wildcard $(srcdir)/*.md $(srcdir)/docs/*.md)

# The keys and the commands come from the programs, so the man pages cannot disagree with them.
docs/man/bioqd.conf.5: docs/man/bioqd.conf.5.part
docs/man/bioqd.conf.5.part: lib/settings/reference$(EXEEXT)
	$(AM_V_GEN)$(MKDIR_P) $(@D) && $< scdoc >$@

docs/man/bioqctl.8: docs/man/bioqctl.8.part
docs/man/bioqctl.8.part: ctl/bioqctl$(EXEEXT) docs/man/describe-commands
	$(AM_V_GEN)$(MKDIR_P) $(@D) && $(srcdir)/docs/man/describe-commands $< >$@

$(MANUALS): %: %.scd Makefile
	$(AM_V_GEN)$(MKDIR_P) $(@D) && \
		$(FILL_IN) -e '/^@GENERATED@$$/{r $@.part' -e 'd}' $< | $(SCDOC) >$@

.DELETE_ON_ERROR:

EXTRA_DIST += $(doc_DATA) $(MANUALS:=.scd) docs/man/describe-commands
CLEANFILES += $(MANUALS) $(MANUALS:=.part)
