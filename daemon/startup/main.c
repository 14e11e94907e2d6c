/* bioqd: reads the command line, prepares the process, and runs the daemon. */
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#include "daemon/event/log.h"
#include "daemon/startup/lifecycle.h"

static struct rlimit raise_limit(int resource)
{
	struct rlimit limit = {};

	if (getrlimit(resource, &limit) == 0) {
		limit.rlim_cur = limit.rlim_max;
		setrlimit(resource, &limit);
	}
	return limit;
}

/* Reclaim may wait for one of our exports, so it must never take a page that we need.
 *
 * Locking under a finite limit would make later allocations fail.  With the limit at one byte for
 * the moment, only a process that is exempt from it succeeds. */
static void lock_memory(void)
{
	struct rlimit limit = raise_limit(RLIMIT_MEMLOCK);

	if (limit.rlim_max != RLIM_INFINITY)
		setrlimit(RLIMIT_MEMLOCK,
			  &(struct rlimit){ MIN(1, limit.rlim_max), limit.rlim_max });
	mlockall(MCL_CURRENT | MCL_FUTURE | MCL_ONFAULT);
	raise_limit(RLIMIT_MEMLOCK);
}

/* Each needs a privilege, which a daemon that serves only NBD can do without. */
static void prepare_process(void)
{
	raise_limit(RLIMIT_NOFILE);
	lock_memory();
	prctl(PR_SET_IO_FLUSHER, 1, 0, 0, 0); /* so that reclaim in our threads does no I/O */
}

int main(int argc, char **argv)
{
	struct options options = {};
	int status = options_read(&options, argc, argv);

	if (status != RUN_DAEMON)
		return status;
	signal(SIGPIPE, SIG_IGN);
	signal(SIGXFSZ, SIG_IGN);
	prepare_process();

	int code = log_start();

	if (code) {
		log_line(LOG_ERR, "cannot start a thread: %s; raise the limit on tasks",
			 strerror(-code));
		return EXIT_FAILURE;
	}
	status = lifecycle_run(&options);
	log_stop();
	return status;
}
