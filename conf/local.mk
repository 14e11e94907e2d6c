# A distribution may set these on make's command line.
udevrulesdir = $(prefix)/lib/udev/rules.d
initramfshookdir = $(sysconfdir)/initramfs-tools/hooks
completiondir = $(datadir)/bash-completion/completions

# The installed paths are filled in by make, not by configure, so that they are fully expanded.
TEMPLATED = conf/64-bioqd.rules conf/initramfs/bioqd
FILL_IN = $(SED) $(foreach name,bindir sbindir sysconfdir pkglibexecdir docdir udevrulesdir \
	PACKAGE_VERSION,-e 's|@$(name)@|$($(name))|g')

$(TEMPLATED): %: %.in Makefile
	$(AM_V_GEN)$(MKDIR_P) $(@D) && $(FILL_IN) $< >$@

udevrules_DATA = conf/64-bioqd.rules
initramfshook_SCRIPTS = conf/initramfs/bioqd
completion_DATA = conf/completion/bioqctl conf/completion/bioqd
examplesdir = $(docdir)/examples
examples_DATA = $(wildcard $(srcdir)/conf/*.conf $(srcdir)/conf/*.yml)

EXTRA_DIST += $(TEMPLATED:=.in) $(completion_DATA) $(examples_DATA) debian
CLEANFILES += $(TEMPLATED)

# The user's configuration is never replaced, and is removed only if it was never edited.
installed_config = $(DESTDIR)$(sysconfdir)/bioqd.conf
install-data-local:
	$(MKDIR_P) "$(DESTDIR)$(sysconfdir)"
	test -e "$(installed_config)" || $(INSTALL_DATA) $(srcdir)/conf/bioqd.conf "$(installed_config)"
uninstall-local:
	! cmp -s $(srcdir)/conf/bioqd.conf "$(installed_config)" || rm "$(installed_config)"
