#include "daemon/event/mailbox.h"

#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "daemon/event/log.h"

int mailbox_init(struct mailbox *mailbox)
{
	atomic_init(&mailbox->newest, nullptr);
	atomic_init(&mailbox->posting, 0);
	mailbox->fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	return mailbox->fd < 0 ? -errno : 0;
}

void mailbox_destroy(struct mailbox *mailbox)
{
	/* The last message can be delivered before its sender has written to the eventfd. */
	while (atomic_load(&mailbox->posting))
		sched_yield();
	close(mailbox->fd);
}

void mailbox_post(struct mailbox *mailbox, struct message *message)
{
	struct message *newest = atomic_load(&mailbox->newest);

	atomic_fetch_add(&mailbox->posting, 1);
	do
		message->next = newest;
	while (!atomic_compare_exchange_weak(&mailbox->newest, &newest, message));
	if (!newest)
		eventfd_write(mailbox->fd, 1);
	atomic_fetch_sub(&mailbox->posting, 1);
}

void mailbox_deliver(struct mailbox *mailbox)
{
	struct message *oldest = nullptr, *message, *next;
	eventfd_t count;

	eventfd_read(mailbox->fd, &count);
	for (message = atomic_exchange(&mailbox->newest, nullptr); message; message = next) {
		next = message->next;
		message->next = oldest;
		oldest = message;
	}
	for (message = oldest; message; message = next) {
		next = message->next;
		message->run(message);
	}
}

struct call {
	struct message message;
	void (*function)(void *target, void *argument);
	void *target;
	max_align_t argument[];
};

static void run_call(struct message *message)
{
	struct call *call = container_of(message, struct call, message);

	call->function(call->target, call->argument);
	free(call);
}

bool mailbox_call(struct mailbox *mailbox, void (*function)(void *target, void *argument),
		  void *target, const void *argument, size_t argument_bytes)
{
	struct call *call = malloc(sizeof(*call) + argument_bytes);

	if (!call) {
		log_line(LOG_ERR,
			 "out of memory; a change to a drive or an export was not applied");
		return false;
	}
	*call = (struct call){ { .run = run_call }, function, target };
	if (argument_bytes)
		memcpy(call->argument, argument, argument_bytes);
	mailbox_post(mailbox, &call->message);
	return true;
}

static void on_job_done(struct message *message)
{
	struct job *job = container_of(message, struct job, message);

	job->done(job);
}

static void on_job(struct message *message)
{
	struct job *job = container_of(message, struct job, message);

	job->work(job);
	message->run = on_job_done;
	mailbox_post(job->reply_to, message);
}

void job_post(struct mailbox *mailbox, struct job *job, struct mailbox *reply_to)
{
	job->reply_to = reply_to;
	job->message.run = on_job;
	mailbox_post(mailbox, &job->message);
}
