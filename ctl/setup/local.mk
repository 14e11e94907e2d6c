ctl_bioqctl_SOURCES += ctl/setup/disk.c ctl/setup/disk.h ctl/setup/init.c \
	ctl/setup/obstacles.c ctl/setup/obstacles.h
AM_CPPFLAGS += -DSYSCONFDIR='"$(sysconfdir)"'

pkglibexec_PROGRAMS = ctl/setup/backing
ctl_setup_backing_SOURCES = ctl/setup/backing.c ctl/setup/disk.c
ctl_setup_backing_LDADD = $(LIB_LIBS)
