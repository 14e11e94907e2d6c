/* mailbox.h - how threads talk: any thread posts, without a lock, and the owner delivers. */
#pragma once

#include <stdatomic.h>

#include "lib/error.h"

/* Embedded in what it carries.  The poster leaves it alone until run() is called. */
struct message {
	void (*run)(struct message *message);
	struct message *next;
};

struct mailbox {
	int fd; /* an eventfd, readable when there is mail */
	_Atomic(struct message *) newest;
	atomic_uint posting; /* threads now inside mailbox_post() */
};

int mailbox_init(struct mailbox *mailbox);
void mailbox_destroy(struct mailbox *mailbox);
void mailbox_post(struct mailbox *mailbox, struct message *message);

/* Runs what has been posted, oldest first.  For the owner, when `fd` is readable. */
void mailbox_deliver(struct mailbox *mailbox);

/* The answer to a slow call of the main thread.  The caller sets message.run, which is later
 * called on the main thread, and never from inside the call. */
struct outcome {
	struct message message;
	int code; /* 0, or a negative errno with `error` filled in */
	struct bioq_error error;
};
