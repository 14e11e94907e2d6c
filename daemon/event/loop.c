#include "daemon/event/loop.h"

#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "daemon/event/log.h"

static constexpr uint64_t COALESCE_NS = 20 * NS_PER_US;
static constexpr int COALESCED_EVENTS_MAX = 32;

static int compare_timers(const struct loop_timer *a, const struct loop_timer *b)
{
	return a->due_ns != b->due_ns ? compare_u64(a->due_ns, b->due_ns)
				      : compare_u64((uintptr_t)a, (uintptr_t)b);
}

BIOQ_TREE(loop_timers, loop_timer, node, compare_timers)

uint64_t monotonic_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (uint64_t)now.tv_sec * NS_PER_S + (uint64_t)now.tv_nsec;
}

uint64_t loop_clock(struct loop *loop)
{
	return loop->now_ns = monotonic_ns();
}

/* A ring that fails for good leaves requests that nobody can answer.  Aborting hands them, and
 * the exports, to the next daemon. */
static void check_ring(int result)
{
	if (result >= 0 || result == -ETIME || result == -EINTR || result == -EAGAIN ||
	    result == -EBUSY || result == -ENOMEM)
		return;
	log_line(LOG_ERR, "io_uring has failed: %s", strerror(-result));
	abort();
}

struct io_uring_sqe *loop_sqe(struct loop *loop, struct loop_op *op)
{
	struct io_uring_sqe *sqe;

	while (!(sqe = io_uring_get_sqe(&loop->ring)))
		check_ring(io_uring_submit(&loop->ring));
	memset(sqe, 0, sizeof(*sqe));
	io_uring_sqe_set_data(sqe, op);
	return sqe;
}

void loop_timer_set(struct loop *loop, struct loop_timer *timer, uint64_t due_ns)
{
	if (timer->armed && timer->due_ns == due_ns)
		return;
	if (timer->armed)
		RB_REMOVE(loop_timers, &loop->timers, timer);
	timer->due_ns = due_ns;
	timer->armed = due_ns != BIOQ_NEVER;
	if (timer->armed)
		RB_INSERT(loop_timers, &loop->timers, timer);
}

void loop_defer(struct loop *loop, struct loop_task *task)
{
	if (!task->queued)
		TAILQ_INSERT_TAIL(&loop->tasks, task, link);
	task->queued = true;
}

void loop_undefer(struct loop *loop, struct loop_task *task)
{
	if (task->queued)
		TAILQ_REMOVE(&loop->tasks, task, link);
	task->queued = false;
}

static void watch_mailbox(struct loop *loop)
{
	io_uring_prep_poll_add(loop_sqe(loop, &loop->mail_op), loop->mailbox.fd, POLLIN);
}

static void on_mail(struct loop_op *op, int result, unsigned cqe_flags)
{
	struct loop *loop = container_of(op, struct loop, mail_op);

	mailbox_deliver(&loop->mailbox);
	watch_mailbox(loop);
}

static int explain_setup_failure(int code, struct bioq_error *error)
{
	switch (code) {
	case -EPERM:
	case -EACCES:
	case -ENOSYS:
		return bioq_fail(
			error, code,
			"io_uring is forbidden here; set the sysctl kernel.io_uring_disabled to 0, "
			"or, in a container, allow io_uring in its seccomp profile");
	case -EINVAL:
		return bioq_fail(error, code,
				 "this kernel's io_uring is too old; use Linux 6.1 or later");
	case -ENOMEM:
		return bioq_fail(
			error, code,
			"no memory for io_uring; raise the limit on locked memory (ulimit -l)");
	default:
		return bioq_fail(error, code, "cannot set up io_uring: %s", strerror(-code));
	}
}

int loop_init(struct loop *loop, struct bioq_error *error)
{
	struct io_uring_params parameters = {
		.flags = IORING_SETUP_SINGLE_ISSUER | IORING_SETUP_DEFER_TASKRUN |
			 IORING_SETUP_SUBMIT_ALL | IORING_SETUP_CQSIZE | IORING_SETUP_R_DISABLED,
		.cq_entries = LOOP_RING_ENTRIES,
	};
	int code = io_uring_queue_init_params(LOOP_RING_ENTRIES, &loop->ring, &parameters);

	if (code)
		return explain_setup_failure(code, error);
	RB_INIT(&loop->timers);
	TAILQ_INIT(&loop->tasks);

	loop->mail_op.done = on_mail;
	watch_mailbox(loop);
	loop_clock(loop);
	return 0;
}

void loop_destroy(struct loop *loop)
{
	io_uring_queue_exit(&loop->ring);
}

static void submit_and_sleep(struct loop *loop)
{
	const struct loop_timer *first = RB_MIN(loop_timers, &loop->timers);
	struct io_uring_cqe *cqe;

	bool coalesces = loop->coalesce_wakeups && !io_uring_sq_ready(&loop->ring) &&
			 (!first || first->due_ns > loop->now_ns + COALESCE_NS);

	loop->coalesce_wakeups = false;
	if (coalesces) {
		struct __kernel_timespec wait = { .tv_nsec = COALESCE_NS };

		check_ring(io_uring_submit_and_wait_timeout(&loop->ring, &cqe, COALESCED_EVENTS_MAX,
							    &wait, nullptr));
	} else if (!first) {
		check_ring(io_uring_submit_and_wait(&loop->ring, 1));
	} else if (first->due_ns <= loop_clock(loop)) {
		check_ring(io_uring_submit_and_get_events(&loop->ring));
	} else {
		uint64_t wait_ns = first->due_ns - loop->now_ns;
		struct __kernel_timespec wait = { .tv_sec = (int64_t)(wait_ns / NS_PER_S),
						  .tv_nsec = (int64_t)(wait_ns % NS_PER_S) };

		check_ring(io_uring_submit_and_wait_timeout(&loop->ring, &cqe, 1, &wait, nullptr));
	}
}

static void run_completions(struct loop *loop)
{
	struct io_uring_cqe *cqe;
	unsigned head, count = 0;

	io_uring_for_each_cqe(&loop->ring, head, cqe) {
		struct loop_op *op = io_uring_cqe_get_data(cqe);

		if (op)
			op->done(op, cqe->res, cqe->flags);
		count++;
	}
	io_uring_cq_advance(&loop->ring, count);
}

static void run_timers(struct loop *loop)
{
	uint64_t now_ns = loop->now_ns;
	struct loop_timer *timer;

	while ((timer = RB_MIN(loop_timers, &loop->timers)) && timer->due_ns <= now_ns) {
		RB_REMOVE(loop_timers, &loop->timers, timer);
		timer->armed = false;
		timer->run(timer);
	}
}

static void run_tasks(struct loop *loop)
{
	struct loop_task *task;

	while ((task = TAILQ_FIRST(&loop->tasks))) {
		loop_undefer(loop, task);
		task->run(task);
	}
}

void loop_run(struct loop *loop)
{
	/* The thread that enables the ring becomes its single issuer. */
	check_ring(io_uring_register(loop->ring.ring_fd, IORING_REGISTER_ENABLE_RINGS, nullptr, 0));
	for (run_tasks(loop); !loop->stopping; run_tasks(loop)) {
		submit_and_sleep(loop);
		loop_clock(loop);
		run_completions(loop);
		run_timers(loop);
	}
}
