/* Lines go through a ring of slots to a thread that writes them.  A stalled journal or a full pipe
 * therefore costs lines, which are counted, and never a request's time.  The journal may itself
 * be waiting for one of our exports.
 */
#include "daemon/event/log.h"

#include <errno.h>
#include <poll.h>
#include <semaphore.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "daemon/event/worker.h"
#include "lib/escape.h"

constexpr int SLOT_COUNT = 1024;
constexpr int TEXT_SIZE = 1200;
constexpr int STOP_TIMEOUT_S = 5;

struct slot {
	atomic_bool filled;
	int priority;
	char text[TEXT_SIZE];
};

static struct {
	struct slot slots[SLOT_COUNT];
	atomic_ulong claimed, written, dropped;
	atomic_bool started, stopping;
	sem_t wake, drained;
	pthread_t writer;
} ring;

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
	char line[4 * TEXT_SIZE + 16];
	char *end = line + (stderr_is_journal() ? sprintf(line, "<%d>", priority)
						: sprintf(line, "bioqd: "));

	end = bioq_escape(end, sizeof(line) - (size_t)(end - line), text, BIOQ_SYNTAX_PLAIN);
	*end++ = '\n';
	write_all(line, (size_t)(end - line));
}

static void write_pending(void)
{
	struct slot *slot;

	while ((slot = &ring.slots[ring.written % SLOT_COUNT])->filled) {
		write_line(slot->priority, slot->text);
		slot->filled = false;
		ring.written++;
	}

	unsigned long dropped = atomic_exchange(&ring.dropped, 0);
	char text[TEXT_SIZE];

	if (dropped) {
		snprintf(text, sizeof(text),
			 "%lu lines were lost: the log was not read fast enough", dropped);
		write_line(LOG_WARNING, text);
	}
}

static void *run_writer(void *unused)
{
	for (bool last = false; !last;) {
		sem_wait(&ring.wake);
		last = ring.stopping;
		write_pending();
	}
	sem_post(&ring.drained);
	return nullptr;
}

static struct slot *claim_slot(void)
{
	for (;;) {
		unsigned long written = ring.written, place = ring.claimed;

		if (place - written >= SLOT_COUNT)
			return nullptr;
		if (atomic_compare_exchange_weak(&ring.claimed, &place, place + 1))
			return &ring.slots[place % SLOT_COUNT];
	}
}

void log_line(int priority, const char *format, ...)
{
	struct slot direct, *slot = ring.started ? claim_slot() : &direct;
	va_list arguments;

	if (!slot) {
		ring.dropped++;
		return;
	}
	va_start(arguments, format);
	vsnprintf(slot->text, sizeof(slot->text), format, arguments);
	va_end(arguments);
	if (slot == &direct) {
		write_line(priority, direct.text);
		return;
	}
	slot->priority = priority;
	slot->filled = true;
	sem_post(&ring.wake);
}

int log_start(void)
{
	sem_init(&ring.wake, 0, 0);
	sem_init(&ring.drained, 0, 0);

	int code = thread_start(&ring.writer, "log", run_writer, nullptr);

	ring.started = code == 0;
	return code;
}

void log_stop(void)
{
	struct timespec deadline;

	if (!ring.started)
		return;
	ring.stopping = true;
	sem_post(&ring.wake);
	clock_gettime(CLOCK_MONOTONIC, &deadline);
	deadline.tv_sec += STOP_TIMEOUT_S;
	while (sem_clockwait(&ring.drained, CLOCK_MONOTONIC, &deadline) && errno == EINTR)
		continue;
	pthread_detach(ring.writer);
}
