/* loop.h - a drive thread's event loop: one io_uring, timers, deferred tasks and messages.
 *
 * An iteration runs completions, then due timers, then tasks until none is left, and only then
 * submits and sleeps.  So work put in a task is done once for a whole batch of events.
 */
#pragma once

#include <liburing.h>

#include "daemon/event/mailbox.h"

/* Not a limit: a full submission queue is submitted early, and the kernel keeps any completions
 * that do not fit.  But a ublk queue can be only as deep as what one system call can submit. */
constexpr unsigned LOOP_RING_ENTRIES = 1024;

/* Embedded in whatever waits for a completion. */
struct loop_op {
	void (*done)(struct loop_op *op, int result, unsigned cqe_flags);
};

/* Zero a timer or a task, and set run(), before first use. */
struct loop_timer {
	void (*run)(struct loop_timer *timer);
	uint64_t due_ns;
	bool armed;
	RB_ENTRY(loop_timer) node;
};

struct loop_task {
	void (*run)(struct loop_task *task);
	bool queued;
	TAILQ_ENTRY(loop_task) link;
};

struct loop {
	struct io_uring ring;
	struct mailbox mailbox;
	uint64_t now_ns; /* read at each wake-up, and by loop_clock() */
	bool stopping;
	bool coalesce_wakeups; /* set it to collect events for a moment in the next sleep */

	RB_HEAD(loop_timers, loop_timer) timers;
	TAILQ_HEAD(, loop_task) tasks;
	struct loop_op mail_op;
};

/* CLOCK_MONOTONIC.  Any thread. */
uint64_t monotonic_ns(void);

/* For a zeroed loop whose mailbox is set up.  Another thread may then run it. */
[[nodiscard]] int loop_init(struct loop *loop, struct bioq_error *error);
void loop_run(struct loop *loop); /* until `stopping` */
void loop_destroy(struct loop *loop);

/* Brings now_ns up to date, and returns it. */
uint64_t loop_clock(struct loop *loop);

/* A zeroed entry to prepare; never nullptr.  Its completions go to `op`, or nowhere if that is
 * nullptr. The io_uring_prep functions leave user_data alone. */
struct io_uring_sqe *loop_sqe(struct loop *loop, struct loop_op *op);

/* Arms or moves a timer; BIOQ_NEVER disarms it. */
void loop_timer_set(struct loop *loop, struct loop_timer *timer, uint64_t due_ns);

/* Runs the task once before the loop next sleeps, however often it is asked for. */
void loop_defer(struct loop *loop, struct loop_task *task);
void loop_undefer(struct loop *loop, struct loop_task *task);
