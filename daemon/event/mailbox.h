/* mailbox.h - message passing between threads.  Any thread posts, without a lock, and the thread
 * that owns the mailbox runs the messages in the order in which they were posted. */
#pragma once

#include <stdatomic.h>

#include "lib/error.h"

/* Embedded in the data that it carries, which the sender must not touch once it has posted it. */
struct message {
	void (*run)(struct message *message);
	struct message *next;
};

struct mailbox {
	int fd; /* an eventfd, readable when there are messages */
	_Atomic(struct message *) newest;
	atomic_uint posting; /* threads now inside mailbox_post() */
};

[[nodiscard]] int mailbox_init(struct mailbox *mailbox);
void mailbox_destroy(struct mailbox *mailbox);
void mailbox_post(struct mailbox *mailbox, struct message *message);

/* Runs what has been posted.  For the owner, when `fd` is readable. */
void mailbox_deliver(struct mailbox *mailbox);

/* Has the owner call function(target, a copy of the argument), and does not wait.  Without memory
 * it logs an error and returns false. */
bool mailbox_call(struct mailbox *mailbox, void (*function)(void *target, void *argument),
		  void *target, const void *argument, size_t argument_bytes);

/* A round trip to another thread. */
struct job {
	void (*work)(struct job *job); /* on the thread that it is posted to */
	void (*done)(struct job *job); /* then on the thread that owns `reply_to` */

	struct mailbox *reply_to;
	struct message message;
};

void job_post(struct mailbox *mailbox, struct job *job, struct mailbox *reply_to);

/* The result of an asynchronous call by the main thread.  The caller sets message.run, which is
 * later called on the main thread, and never from inside the call. */
struct completion {
	struct message message;
	int code; /* 0, or a negative errno with `error` filled in */
	struct bioq_error error;
};
