ctl_bioqctl_SOURCES += ctl/devices.c ctl/setup/init.c ctl/setup/obstacles.c ctl/setup/obstacles.h
ctl_bioqctl_LDADD += os/libos.a $(LIB_LIBS) $(JSON_LIBS) $(URING_LIBS)
AM_CPPFLAGS += -DSYSCONFDIR='"$(sysconfdir)"'

pkglibexec_PROGRAMS = ctl/setup/backing
ctl_setup_backing_SOURCES = ctl/setup/backing.c
ctl_setup_backing_LDADD = os/libos.a $(LIB_LIBS)
