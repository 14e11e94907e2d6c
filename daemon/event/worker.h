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

/* Starts a thread with a small stack and every signal blocked.  Returns 0 or a negative errno. */
[[nodiscard]] int thread_start(pthread_t *thread, const char *name, void *(*run)(void *),
			       void *argument);
