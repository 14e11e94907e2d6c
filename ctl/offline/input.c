#include "ctl/offline/input.h"

#include <bsd/string.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

#include "ctl/alloc.h"
#include "ctl/offline/blkpair.h"
#include "ctl/offline/lines.h"
#include "lib/stats/format.h"
#include "lib/stats/trace.h"

struct input {
	struct trace *trace;
	struct bioq_error *error;
	struct blk_pairer *pairer;
	bool from_bioqctl;
	uint64_t found, dropped, bad_lines;
	char other_drive[BIOQ_NAME_SIZE]; /* one that --drive left out */
};

const char *trace_name(const struct trace *trace)
{
	return strcmp(trace->options.path, "-") == 0 ? "standard input" : trace->options.path;
}

void trace_note(struct trace *trace, const char *format, ...)
{
	char text[TRACE_NOTE_SIZE];
	va_list arguments;

	if (trace->note_count == TRACE_NOTES_MAX)
		return;
	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	bioq_escape(trace->notes[trace->note_count++], TRACE_NOTE_SIZE, text, BIOQ_SYNTAX_PLAIN);
}

/* Adds the drive if it is new.  nullptr if there are too many. */
static struct trace_drive *find_drive(struct trace *trace, const char *name)
{
	for (unsigned i = 0; i < trace->drive_count; i++)
		if (strcmp(trace->drives[i]->name, name) == 0)
			return trace->drives[i];
	if (trace->drive_count == TRACE_DRIVES_MAX)
		return nullptr;

	struct trace_drive *drive = xcalloc(1, sizeof(*drive));

	strlcpy(drive->name, name, sizeof(drive->name));
	drive->index = trace->drive_count++;
	drive->first_ns = BIOQ_NEVER;
	return trace->drives[drive->index] = drive;
}

static unsigned find_source(struct trace_drive *drive, const char *name)
{
	unsigned source = 0;

	while (source < drive->source_count && strcmp(drive->sources[source], name) != 0)
		source++;
	if (source == TRACE_SOURCES_MAX)
		return source - 1;
	if (source == drive->source_count)
		strlcpy(drive->sources[drive->source_count++],
			source == TRACE_SOURCES_MAX - 1 ? "(others)" : name, BIOQ_NAME_SIZE);
	return source;
}

static bool is_selected(struct input *input, const char *drive, const struct bioq_record *record)
{
	struct trace *trace = input->trace;
	const struct trace_options *options = &trace->options;
	uint64_t at_ns = trace_time_ns(trace, record->timing.completed_ns);

	if (options->drive && strcmp(options->drive, drive) != 0) {
		strlcpy(input->other_drive, drive, sizeof(input->other_drive));
		return false;
	}
	return at_ns >= options->from_ns && at_ns < options->to_ns;
}

static int add_request(struct input *input, const char *drive_name, const char *source,
		       const char *behind, const struct bioq_record *record)
{
	if (record->bytes > TRACE_REQUEST_BYTES_MAX)
		return bioq_fail(input->error, -EINVAL, "a request of %s is above the limit of %s",
				 bioq_format_bytes(record->bytes).text,
				 bioq_format_bytes(TRACE_REQUEST_BYTES_MAX).text);
	if (!input->found++ && input->from_bioqctl)
		input->trace->origin_ns = record->timing.arrived_ns;
	if (!is_selected(input, drive_name, record))
		return 0;

	struct trace_drive *drive = find_drive(input->trace, drive_name);

	if (!drive)
		return bioq_fail(input->error, -E2BIG,
				 "a trace may have %d drives; choose one with --drive",
				 TRACE_DRIVES_MAX);

	struct trace_request request = { drive, find_source(drive, source), behind, record };

	input->trace->requests++;
	drive->requests++;
	drive->first_ns = MIN(drive->first_ns, record->timing.arrived_ns);
	drive->last_ns = MAX(drive->last_ns, record->timing.completed_ns);
	drive->end_offset = MAX(drive->end_offset, record->offset + record->bytes);
	input->trace->on_request(input->trace->context, &request);
	return 0;
}

static int add_paired_request(void *input, const char *device, const char *process,
			      const struct bioq_record *record)
{
	return add_request(input, device, process, "", record);
}

static int fail_mixed(struct input *input)
{
	return bioq_fail(
		input->error, -EINVAL,
		"bioqctl's lines and blkparse's have different clocks; keep them in two files");
}

static int read_bioqctl_line(struct input *input, const struct line *line)
{
	struct bioq_trace_line read;
	int code = bioq_trace_read(&read, line->text, line->length, input->error);

	if (code < 0)
		return code;
	if (input->trace->from_blkparse)
		return fail_mixed(input);
	input->from_bioqctl = true;
	input->dropped += read.dropped;
	return read.dropped
		       ? 0
		       : add_request(input, read.drive, read.export, read.behind, &read.record);
}

static int read_blkparse_line(struct input *input, const struct line *line)
{
	struct blk_event event;
	int code = blk_event_parse(&event, line->text, input->error);

	if (code < 0 || !event.action)
		return code;
	if (input->from_bioqctl)
		return fail_mixed(input);
	input->trace->from_blkparse = true;
	return blk_pairer_add(input->pairer, &event);
}

static int read_line(struct input *input, const struct line *line)
{
	const char *start = line->text + strspn(line->text, " \t");

	if (line->truncated)
		return bioq_fail(input->error, -EINVAL, "the line is longer than %d bytes",
				 LINE_BYTES_MAX - 1);
	if (*start == '{')
		return read_bioqctl_line(input, line);

	if (strncmp(start, "TIME ", 5) == 0)
		return bioq_fail(
			input->error, -ENOTSUP,
			"this is the human-readable table, whose values are rounded; record with `bioqctl --json trace`");

	/* bioqctl's own messages get into a trace through 2>&1 or nohup. */
	if (start == line->text + line->length || strncmp(start, "bioqctl: ", 9) == 0 ||
	    strncmp(start, "nohup: ", 7) == 0)
		return 0;
	return read_blkparse_line(input, line);
}

static int on_line(void *context, const struct line *line)
{
	struct input *input = context;
	struct trace *trace = input->trace;
	bool is_trace = input->from_bioqctl || trace->from_blkparse;
	int code = read_line(input, line);

	if (code == 0)
		return 0;
	if (code == -EINVAL && line->unterminated && is_trace) {
		trace_note(trace, "the last line, %" PRIu64 ", is cut off and was left out",
			   line->number);
		return 0;
	}
	if (code == -EINVAL && trace->options.skip_bad_lines) {
		if (input->bad_lines++ < 3)
			trace_note(trace, "line %" PRIu64 " was skipped: %s", line->number,
				   input->error->text);
		return 0;
	}
	return bioq_fail(input->error, code, "%s:%" PRIu64 ": %s%s", trace_name(trace),
			 line->number, input->error->text,
			 code == -EINVAL && is_trace ? " (--skip-bad-lines continues without it)"
						     : "");
}

static int fail_empty(struct input *input)
{
	const struct trace *trace = input->trace;
	const char *name = trace_name(trace);
	bool has_time_range = trace->options.from_ns || trace->options.to_ns != BIOQ_NEVER;

	if (!input->found && blk_pairer_unfinished(input->pairer))
		return bioq_fail(input->error, -ENODATA,
				 "no request in %s completes; record it without blktrace's -a",
				 name);
	if (!input->found)
		return bioq_fail(input->error, -ENODATA, "%s has no requests", name);
	if (input->other_drive[0])
		return bioq_fail(
			input->error, -ENODATA,
			"%s has no requests for drive \"%s\"%s; one of its drives is \"%s\"", name,
			trace->options.drive, has_time_range ? " at that time" : "",
			input->other_drive);
	return bioq_fail(input->error, -ENODATA, "%s has no requests between --from and --to",
			 name);
}

static void note_losses(struct input *input)
{
	uint64_t unfinished = blk_pairer_unfinished(input->pairer);

	if (input->bad_lines > 3)
		trace_note(input->trace, "%" PRIu64 " lines were skipped in all", input->bad_lines);
	if (input->dropped)
		trace_note(
			input->trace,
			"requests missing from the trace, because its reader fell behind: %" PRIu64,
			input->dropped);
	if (unfinished)
		trace_note(input->trace,
			   "requests left out, because they do not complete in the trace: %" PRIu64,
			   unfinished);
}

int trace_read(struct trace *trace, struct bioq_error *error)
{
	struct input input = { trace, error, .pairer = blk_pairer_new(add_paired_request, &input) };
	int code = lines_read(trace->options.path, trace_name(trace), on_line, &input, error);

	if (code == 0 && !trace->requests)
		code = fail_empty(&input);
	if (code == 0)
		note_losses(&input);
	blk_pairer_free(input.pairer);
	return code;
}

void trace_release(struct trace *trace)
{
	for (unsigned i = 0; i < trace->drive_count; i++)
		free(trace->drives[i]);
}
