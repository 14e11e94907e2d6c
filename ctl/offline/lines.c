#include "ctl/offline/lines.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "lib/stats/format.h"

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

struct reader {
	int fd;
	const char *name;
	int (*take)(void *context, struct line *line);
	void *context;

	uint64_t file_bytes; /* 0 for a pipe */
	uint64_t read_bytes;
	uint64_t lines;
	time_t show_at;
	bool progress_on_screen;

	bool skipping; /* the rest of a line that was cut */
	size_t held_bytes;
	char buffer[LINE_BYTES_MAX + 1];
};

static int refuse_binary(const struct reader *reader, struct bioq_error *error)
{
	static const struct {
		const char *magic, *what, *cure;
	} kinds[] = {
		{ "\x07tae", "blktrace's binary output", "blkparse" },
		{ "\x1f\x8b", "compressed", "zcat" },
		{ "\x28\xb5\x2f\xfd", "compressed", "zstdcat" },
		{ "\xfd\x37zXZ", "compressed", "xzcat" },
		{ "BZh", "compressed", "bzcat" },
		{ "\xff\xfe", "in UTF-16", "iconv -f UTF-16 -t UTF-8" },
		{ "\xfe\xff", "in UTF-16", "iconv -f UTF-16 -t UTF-8" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(kinds); i++)
		if (strncmp(reader->buffer, kinds[i].magic, strlen(kinds[i].magic)) == 0)
			return bioq_fail(
				error, -EINVAL,
				"%s is %s; pipe it from `%s FILE`, and give - as the trace",
				reader->name, kinds[i].what, kinds[i].cure);
	return 0;
}

/* Rewrites one line on a terminal, and adds a line now and then to a log. */
static void show_progress(struct reader *reader)
{
	time_t now = time(nullptr);
	char share[16] = "";

	if (now < reader->show_at)
		return;
	reader->progress_on_screen = isatty(STDERR_FILENO);
	reader->show_at = now + (reader->progress_on_screen ? 1 : 10);
	if (reader->file_bytes >= reader->read_bytes)
		snprintf(share, sizeof(share), " (%.0f%%)",
			 100.0 * (double)reader->read_bytes / (double)reader->file_bytes);
	fprintf(stderr, "bioqctl: read %s of the trace%s%s",
		bioq_format_bytes(reader->read_bytes).text, share,
		reader->progress_on_screen ? "\033[K\r" : "\n");
}

static int deliver(struct reader *reader, char *text, size_t length, bool ended)
{
	if (reader->skipping)
		return 0;
	while (length && text[length - 1] == '\r')
		length--;
	text[length] = '\0';

	size_t mark_bytes = strncmp(text, BYTE_ORDER_MARK, 3) == 0 ? 3 : 0;
	struct line line = { text + mark_bytes, length - mark_bytes, ++reader->lines, ended };

	return reader->take(reader->context, &line);
}

static int deliver_whole_lines(struct reader *reader)
{
	char *start = reader->buffer, *end = start + reader->held_bytes, *newline;
	int code = 0;

	while (!code && (newline = memchr(start, '\n', end - start))) {
		code = deliver(reader, start, newline - start, true);
		reader->skipping = false;
		start = newline + 1;
	}
	if (!code && end - start == LINE_BYTES_MAX) {
		code = deliver(reader, start, LINE_BYTES_MAX, true);
		reader->skipping = true;
		start = end;
	}
	reader->held_bytes = end - start;
	memmove(reader->buffer, start, reader->held_bytes);
	return code;
}

static int read_to_end(struct reader *reader, struct bioq_error *error)
{
	for (;;) {
		ssize_t got = read(reader->fd, reader->buffer + reader->held_bytes,
				   LINE_BYTES_MAX - reader->held_bytes);

		if (got < 0)
			return bioq_fail(error, -errno, "cannot read %s: %s", reader->name,
					 strerror(errno));
		if (got == 0)
			return deliver(reader, reader->buffer, reader->held_bytes, false);

		int code = reader->read_bytes ? 0 : refuse_binary(reader, error);

		reader->read_bytes += got;
		reader->held_bytes += got;
		code = code ?: deliver_whole_lines(reader);
		if (code)
			return code;
		show_progress(reader);
	}
}

static void do_nothing(int number)
{
}

/* Ctrl-C is how a live trace ends.  It stops the program that writes the pipe, and what that has
 * written is still wanted.  A second Ctrl-C stops this one. */
static void outlive_one_interrupt(struct sigaction *before)
{
	struct sigaction once = { .sa_handler = do_nothing, .sa_flags = SA_RESETHAND | SA_RESTART };

	sigaction(SIGINT, &once, before);
}

int lines_read(const char *path, const char *name, int (*take)(void *context, struct line *line),
	       void *context, struct bioq_error *error)
{
	int fd = strcmp(path, "-") == 0 ? dup(STDIN_FILENO) : open(path, O_RDONLY | O_CLOEXEC);
	struct reader reader = { fd, name, take, context, .show_at = time(nullptr) + 2 };
	struct sigaction before;
	struct stat status;

	if (fd < 0 || fstat(fd, &status) < 0)
		return bioq_fail(error, -errno, "cannot open %s: %s", name, strerror(errno));
	reader.file_bytes = status.st_size;
	if (S_ISFIFO(status.st_mode))
		outlive_one_interrupt(&before);

	int code = read_to_end(&reader, error);

	if (S_ISFIFO(status.st_mode))
		sigaction(SIGINT, &before, nullptr);
	if (reader.progress_on_screen)
		fputs("\033[K", stderr);
	close(fd);
	return code;
}
