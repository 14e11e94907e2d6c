lib_libbioq_a_SOURCES += \
	lib/sched/account.c \
	lib/sched/adaptive.c \
	lib/sched/blame.c \
	lib/sched/command.c \
	lib/sched/company.h \
	lib/sched/feed.c \
	lib/sched/flow.c \
	lib/sched/gate.c \
	lib/sched/gate.h \
	lib/sched/index.c \
	lib/sched/index.h \
	lib/sched/pacer.c \
	lib/sched/pacer.h \
	lib/sched/policy.c \
	lib/sched/queue.c \
	lib/sched/queue.h \
	lib/sched/request.c \
	lib/sched/request.h \
	lib/sched/sched.c \
	lib/sched/sched.h \
	lib/sched/share.c \
	lib/sched/share.h \
	lib/sched/state.h \
	lib/sched/tenant.c \
	lib/sched/traits.c \
	lib/sched/traits.h \
	lib/sched/turns.c
