#include "ctl/offline/lines.h"

#include <signal.h>
#include <stdio.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "lib/stats/format.h"

static constexpr char BYTE_ORDER_MARK[] = "\xef\xbb\xbf";

struct reader {
	FILE *file;
	const char *name;
	uint64_t file_bytes; /* 0 for a pipe */
	uint64_t read_bytes;
	time_t next_progress;
	bool progress_on_screen;
	char buffer[LINE_BYTES_MAX + 1];
};

static int check_not_binary(const struct reader *reader, struct bioq_error *error)
{
	static const struct {
		const char *magic, *what, *filter;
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
				reader->name, kinds[i].what, kinds[i].filter);
	return 0;
}

/* Rewrites one line on a terminal, and adds a line now and then to a log. */
static void show_progress(struct reader *reader)
{
	time_t now = time(nullptr);
	char share[16] = "";

	if (now < reader->next_progress)
		return;
	reader->progress_on_screen = isatty(STDERR_FILENO);
	reader->next_progress = now + (reader->progress_on_screen ? 1 : 10);
	if (reader->file_bytes >= reader->read_bytes)
		snprintf(share, sizeof(share), " (%.0f%%)",
			 100.0 * (double)reader->read_bytes / (double)reader->file_bytes);
	fprintf(stderr, "bioqctl: read %s of the trace%s%s",
		bioq_format_bytes(reader->read_bytes).text, share,
		reader->progress_on_screen ? "\033[K\r" : "\n");
}

/* Unlike getline(), this stops at LINE_BYTES_MAX.  Returns false at the end or on an error. */
static bool read_line(struct reader *reader, struct line *line)
{
	size_t length = 0;
	int byte = 0;

	while (length < LINE_BYTES_MAX && (byte = getc_unlocked(reader->file)) != EOF &&
	       byte != '\n')
		reader->buffer[length++] = (char)byte;
	reader->read_bytes += length + (byte == '\n');
	line->truncated = length == LINE_BYTES_MAX;
	line->unterminated = byte == EOF;
	while (length && reader->buffer[length - 1] == '\r')
		length--;
	reader->buffer[length] = '\0';

	size_t skipped = strncmp(reader->buffer, BYTE_ORDER_MARK, 3) == 0 ? 3 : 0;

	line->text = reader->buffer + skipped;
	line->length = length - skipped;
	return byte != EOF || (length && !ferror(reader->file));
}

static int read_to_end(struct reader *reader, line_fn *on_line, void *context,
		       struct bioq_error *error)
{
	struct line line = {};

	for (bool continued = false; read_line(reader, &line); continued = line.truncated) {
		show_progress(reader);
		if (continued)
			continue;

		int code = line.number++ ? 0 : check_not_binary(reader, error);

		code = code ?: on_line(context, &line);
		if (code)
			return code;
	}
	if (ferror(reader->file))
		return bioq_fail(error, -errno, "cannot read %s: %s", reader->name,
				 strerror(errno));
	return 0;
}

static void do_nothing(int number)
{
}

/* Ctrl-C is how a live trace ends.  It stops the program that writes the pipe, whose output we
 * still have to read.  A second Ctrl-C stops this program too. */
static void ignore_one_interrupt(struct sigaction *before)
{
	struct sigaction once = { .sa_handler = do_nothing, .sa_flags = SA_RESETHAND | SA_RESTART };

	sigaction(SIGINT, &once, before);
}

int lines_read(const char *path, const char *name, line_fn *on_line, void *context,
	       struct bioq_error *error)
{
	bool is_stdin = strcmp(path, "-") == 0;
	FILE *file = is_stdin ? stdin : fopen(path, "re");
	struct reader reader = { file, name, .next_progress = time(nullptr) + 2 };
	struct sigaction before;
	struct stat status = {};

	if (!file)
		return bioq_fail(error, -errno, "cannot open %s: %s", name, strerror(errno));
	fstat(fileno(file), &status);
	reader.file_bytes = status.st_size;
	if (S_ISFIFO(status.st_mode))
		ignore_one_interrupt(&before);

	int code = read_to_end(&reader, on_line, context, error);

	if (S_ISFIFO(status.st_mode))
		sigaction(SIGINT, &before, nullptr);
	if (reader.progress_on_screen)
		fputs("\033[K", stderr);
	if (!is_stdin)
		fclose(file);
	return code;
}
