/* Sends bytes to the control socket of a whole daemon, which runs on a thread of this process,
 * and checks that all it answers is JSON, one versioned object a line. */
#include <assert.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "daemon/startup/lifecycle.h"
#include "lib/json_helpers.h"
#include "tests/fuzz/fuzz.h"

static void *run_daemon(void *unused)
{
	char *words[] = { "bioqd",	 "--drive=emulated:ssd,size=1G",
			  "--nbd=./nbd", "--control",
			  "./control",	 nullptr };
	struct options options = {};

	if (options_read(&options, ARRAY_SIZE(words) - 1, words) == RUN_DAEMON)
		(void)lifecycle_run(&options);
	abort();
}

static int connect_to_daemon(void)
{
	const struct sockaddr_un address = { AF_UNIX, "./control" };
	int fd = socket(AF_UNIX, SOCK_STREAM, 0);

	if (fd < 0)
		abort();
	while (connect(fd, (const struct sockaddr *)&address, sizeof(address)) != 0)
		usleep(1000);
	return fd;
}

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
	pthread_t thread;

	if (pthread_create(&thread, nullptr, run_daemon, nullptr) != 0)
		abort();
	close(connect_to_daemon());
	return 0;
}

static void check_reply(const char *line, ssize_t length)
{
	struct json_tokener *tokener = json_tokener_new();

	json_tokener_set_flags(tokener, JSON_TOKENER_STRICT | JSON_TOKENER_VALIDATE_UTF8);

	struct json_object *reply = json_tokener_parse_ex(tokener, line, (int)length);

	assert(line[length - 1] == '\n' && get_count(reply, "version") == 1);
	assert(!get_member(reply, "error") || *get_text(reply, "error"));
	json_object_put(reply);
	json_tokener_free(tokener);
}

/* The fuzzer's clock would otherwise cut a reply short. */
static void restart_reads_after_alarms(void)
{
	struct sigaction action;

	sigaction(SIGALRM, nullptr, &action);
	action.sa_flags |= SA_RESTART;
	sigaction(SIGALRM, &action, nullptr);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	/* It ends a trace, and otherwise gets a reply, so there is always one. */
	static const char last_line[] = "\n{}\n";
	int fd = connect_to_daemon();
	FILE *replies = fdopen(fd, "r");
	size_t capacity = 0, count = 0;
	char *line = nullptr;

	restart_reads_after_alarms();
	/* No more than the socket holds, since nothing is read meanwhile. */
	send(fd, data, MIN(size, 32 * KIB), MSG_NOSIGNAL);
	send(fd, last_line, strlen(last_line), MSG_NOSIGNAL);
	shutdown(fd, SHUT_WR);
	if (!replies)
		abort();
	for (ssize_t length; (length = getline(&line, &capacity, replies)) > 0; count++)
		check_reply(line, length);
	assert(count > 0);
	free(line);
	fclose(replies);
	return 0;
}
