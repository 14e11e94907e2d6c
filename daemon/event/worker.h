/* worker.h - threads for the calls that must block. */
#pragma once

#include <pthread.h>

#include "daemon/event/mailbox.h"

/* Runs the jobs posted to its mailbox, one at a time. */
struct worker {
	pthread_t thread;
	struct mailbox mailbox;
	struct message stop;
	bool stopping;
};

[[nodiscard]] int worker_start(struct worker *worker, const char *name);

/* Waits for the jobs already posted. */
void worker_stop(struct worker *worker);

/* A job with a thread of its own, so that it delays no other job if it hangs. */
struct thread_job {
	void (*work)(struct thread_job *job);
	void (*done)(struct thread_job *job); /* later, on the thread that started it */

	struct mailbox *reply_to;
	struct message message;
	pthread_t thread;
	bool has_thread;
};

/* `reply_to` is the caller's mailbox.  At the limit on threads, the caller does the work. */
void thread_job_start(struct thread_job *job, const char *name, struct mailbox *reply_to);

/* Starts a thread with a small stack and every signal blocked.  Returns 0 or a negative errno. */
[[nodiscard]] int thread_start(pthread_t *thread, const char *name, void *(*run)(void *),
			       void *argument);
