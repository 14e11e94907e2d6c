/* worker.h - a thread for the calls that must block.  It does its jobs one at a time, in order. */
#pragma once

#include <pthread.h>

#include "daemon/drive/mailbox.h"

struct worker_job {
	void (*work)(struct worker_job *job); /* on the worker */
	void (*done)(struct worker_job *job); /* then on the thread that owns `reply_to` */

	struct mailbox *reply_to;
	struct message message;
};

struct worker {
	pthread_t thread;
	struct mailbox mailbox;
	struct message stop;
	bool stopping;
};

int worker_start(struct worker *worker, const char *name);

/* Waits for the jobs already given. */
void worker_stop(struct worker *worker);

/* From any thread. */
void worker_run(struct worker *worker, struct worker_job *job, struct mailbox *reply_to);

/* Starts a thread with a small stack and every signal blocked.  Returns 0 or a negative errno. */
int thread_start(pthread_t *thread, const char *name, void *(*run)(void *), void *argument);
