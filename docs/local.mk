MANUALS = docs/man/bioqd.8 docs/man/bioqctl.8 docs/man/bioqd.conf.5
man_MANS = $(MANUALS)

# In the same folders as here, so that the links between pages hold.
nobase_dist_doc_DATA = $(shell cd $(srcdir) && \
	find *.md docs -path docs/man -prune -o -type f ! -name local.mk ! -name '.*' -print)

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

# Half a page must not pass for a whole one, but the log of a failed `make check` is wanted.
.DELETE_ON_ERROR:
.PRECIOUS: test-suite.log

EXTRA_DIST += $(MANUALS:=.scd) docs/man/describe-commands
CLEANFILES += $(MANUALS) $(MANUALS:=.part)
