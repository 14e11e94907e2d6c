bin_PROGRAMS = ctl/bioqctl
ctl_bioqctl_LDADD = $(LIB_LIBS) $(SMARTCOLS_LIBS) $(TOP_LIBS) $(BLKID_LIBS)

ctl_bioqctl_SOURCES = ctl/alloc.h ctl/cli.c ctl/cli.h ctl/commands.h ctl/main.c \
	ctl/table.c ctl/table.h \
	ctl/live/hist.c ctl/live/connection.c ctl/live/connection.h ctl/live/metrics.c \
	ctl/live/query.c ctl/live/query.h ctl/live/settings.c ctl/live/slow.c \
	ctl/live/stat.c ctl/live/status.c ctl/live/trace.c

if WITH_TOP
ctl_bioqctl_SOURCES += ctl/live/top.c ctl/live/top.h ctl/live/top_draw.c
else
ctl_bioqctl_SOURCES += ctl/live/top_absent.c
endif

include ctl/offline/local.mk
include ctl/setup/local.mk
