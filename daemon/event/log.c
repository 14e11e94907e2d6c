/* Lines go through a non-blocking pipe to a thread that writes them.  A stalled journal therefore
 * costs lines, which are counted, and never a request's time.  The journal may itself be waiting
 * for one of our exports.
 */
#include "daemon/event/log.h"

#include <fcntl.h>
#include <poll.h>
#include <semaphore.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "daemon/event/worker.h"
#include "lib/escape.h"

static constexpr int PIPE_BYTES = MIB; /* several hundred lines */
static constexpr int STOP_TIMEOUT_S = 5;

struct entry {
	int priority;
	char text[1200];
};

static_assert(sizeof(struct entry) <= PIPE_BUF, "an entry must be written atomically");

static struct {
	int pipe[2];
	atomic_bool started;
	atomic_ulong dropped;
	sem_t drained;
} logger;

/* The variable may be inherited by a program whose output goes elsewhere, so compare the file. */
static bool stderr_is_journal(void)
{
	const char *stream = getenv("JOURNAL_STREAM");
	struct stat status;
	char own[48];

	if (!stream || fstat(STDERR_FILENO, &status))
		return false;
	snprintf(own, sizeof(own), "%ju:%ju", (uintmax_t)status.st_dev, (uintmax_t)status.st_ino);
	return strcmp(stream, own) == 0;
}

static void write_all(const char *text, size_t bytes)
{
	while (bytes) {
		ssize_t done = write(STDERR_FILENO, text, bytes);

		if (done > 0) {
			text += done;
			bytes -= (size_t)done;
		} else if (errno == EAGAIN) {
			poll(&(struct pollfd){ STDERR_FILENO, POLLOUT, 0 }, 1, -1);
		} else if (errno != EINTR) {
			return;
		}
	}
}

static void write_line(int priority, const char *text)
{
	char line[4 * sizeof(struct entry) + 16];
	char *end = line + (stderr_is_journal() ? sprintf(line, "<%d>", priority)
						: sprintf(line, "bioqd: "));

	end = bioq_escape(end, sizeof(line) - (size_t)(end - line), text, BIOQ_SYNTAX_PLAIN);
	*end++ = '\n';
	write_all(line, (size_t)(end - line));
}

static void *run_writer(void *unused)
{
	struct entry entry;

	while (read(logger.pipe[0], &entry, sizeof(entry)) > 0) {
		write_line(entry.priority, entry.text);

		unsigned long dropped = atomic_exchange(&logger.dropped, 0);

		if (dropped) {
			snprintf(entry.text, sizeof(entry.text),
				 "%lu lines were lost: the log was not read fast enough", dropped);
			write_line(LOG_WARNING, entry.text);
		}
	}
	sem_post(&logger.drained);
	return nullptr;
}

void log_line(int priority, const char *format, ...)
{
	struct entry entry = { .priority = priority };
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(entry.text, sizeof(entry.text), format, arguments);
	va_end(arguments);
	if (!logger.started)
		write_line(priority, entry.text);
	else if (write(logger.pipe[1], &entry, sizeof(entry)) < 0)
		logger.dropped++;
}

int log_start(void)
{
	pthread_t writer;

	if (pipe2(logger.pipe, O_CLOEXEC) || fcntl(logger.pipe[1], F_SETFL, O_NONBLOCK))
		return -errno;
	fcntl(logger.pipe[1], F_SETPIPE_SZ, PIPE_BYTES);
	sem_init(&logger.drained, 0, 0);

	int code = thread_start(&writer, "log", run_writer, nullptr);

	logger.started = code == 0;
	return code ? code : -pthread_detach(writer);
}

void log_stop(void)
{
	struct timespec deadline;

	if (!logger.started)
		return;
	/* Closes the writing end, but keeps its number taken: a hung thread may yet log to it. */
	dup3(logger.pipe[0], logger.pipe[1], O_CLOEXEC);
	clock_gettime(CLOCK_MONOTONIC, &deadline);
	deadline.tv_sec += STOP_TIMEOUT_S;
	while (sem_clockwait(&logger.drained, CLOCK_MONOTONIC, &deadline) && errno == EINTR)
		continue;
}
