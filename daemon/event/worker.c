#include "daemon/event/worker.h"

#include <poll.h>
#include <signal.h>
#include <stdio.h>

/* Room for libblkid, GnuTLS and name lookup.  Only the pages touched take memory. */
static constexpr uint64_t STACK_BYTES = 512 * KIB;

int thread_start(pthread_t *thread, const char *name, void *(*run)(void *), void *argument)
{
	pthread_attr_t attributes;
	sigset_t all, saved;
	char short_name[16];

	sigfillset(&all);
	pthread_attr_init(&attributes);
	pthread_attr_setstacksize(&attributes, STACK_BYTES);

	/* The thread inherits our mask.  AddressSanitizer ignores pthread_attr_setsigmask_np(). */
	pthread_sigmask(SIG_SETMASK, &all, &saved);
	int code = pthread_create(thread, &attributes, run, argument);
	pthread_sigmask(SIG_SETMASK, &saved, nullptr);
	pthread_attr_destroy(&attributes);
	if (code)
		return -code;

	snprintf(short_name, sizeof(short_name), "%s", name);
	pthread_setname_np(*thread, short_name);
	return 0;
}

static void *worker_main(void *argument)
{
	struct worker *worker = argument;
	struct pollfd mail = { .fd = worker->mailbox.fd, .events = POLLIN };

	while (!worker->stopping)
		if (poll(&mail, 1, -1) > 0)
			mailbox_deliver(&worker->mailbox);
	return nullptr;
}

int worker_start(struct worker *worker, const char *name)
{
	int code = mailbox_init(&worker->mailbox);

	if (code)
		return code;
	worker->stopping = false;
	code = thread_start(&worker->thread, name, worker_main, worker);
	if (code)
		mailbox_destroy(&worker->mailbox);
	return code;
}

static void on_stop(struct message *message)
{
	container_of(message, struct worker, stop)->stopping = true;
}

void worker_stop(struct worker *worker)
{
	worker->stop.run = on_stop;
	mailbox_post(&worker->mailbox, &worker->stop);
	pthread_join(worker->thread, nullptr);
	mailbox_destroy(&worker->mailbox);
}
