#include "daemon/drive/mailbox.h"

#include <errno.h>
#include <sched.h>
#include <sys/eventfd.h>
#include <unistd.h>

int mailbox_init(struct mailbox *mailbox)
{
	atomic_init(&mailbox->newest, nullptr);
	atomic_init(&mailbox->posting, 0);
	mailbox->fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	return mailbox->fd < 0 ? -errno : 0;
}

void mailbox_destroy(struct mailbox *mailbox)
{
	/* The last message can be delivered before its poster has rung the bell. */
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
	eventfd_t rings;

	eventfd_read(mailbox->fd, &rings);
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
