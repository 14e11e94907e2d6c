daemon_libbioqd_a_SOURCES += \
	daemon/manage/layout.c daemon/manage/layout.h daemon/manage/managed_drive.c \
	daemon/manage/managed_drive.h daemon/manage/managed_export.c \
	daemon/manage/managed_export.h daemon/manage/placement.c daemon/manage/placement.h \
	daemon/manage/reconcile.c daemon/manage/reconcile.h daemon/manage/reload.c \
	daemon/manage/reload.h daemon/manage/uevent.c daemon/manage/uevent.h
