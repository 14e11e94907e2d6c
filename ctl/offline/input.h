/* input.h - reads a trace, bioqctl's or blkparse's, in one pass and in bounded memory. */
#pragma once

#include "lib/settings/settings.h"
#include "lib/stats/record.h"

constexpr int TRACE_DRIVES_MAX = 1024;
constexpr int TRACE_SOURCES_MAX = 256; /* of one drive; any more share the last */
constexpr int TRACE_NOTES_MAX = 16;
constexpr int TRACE_NOTE_SIZE = 512;

/* Neither NBD nor Linux has larger requests. */
constexpr uint64_t TRACE_REQUEST_BYTES_MAX = 4 * GIB;

struct trace_options {
	const char *path;  /* "-" is standard input */
	const char *drive; /* nullptr: all of them */
	uint64_t from_ns;  /* since trace.origin_ns */
	uint64_t to_ns;
	bool skip_bad_lines;
};

/* A source issues requests: an export in bioqctl's trace, a process in blkparse's. */
struct trace_drive {
	char name[BIOQ_NAME_SIZE];
	unsigned index;
	uint64_t requests;
	uint64_t first_ns; /* the first arrival */
	uint64_t last_ns;  /* the last completion */
	uint64_t end_offset;
	unsigned source_count;
	char sources[TRACE_SOURCES_MAX][BIOQ_NAME_SIZE];
};

struct trace_request {
	const struct trace_drive *drive;
	unsigned source;
	const char *behind; /* the export that it waited behind, or empty */
	const struct bioq_record *record;
};

struct trace {
	/* Set by the caller.  Requests come roughly in the order of their completion. */
	struct trace_options options;
	void (*on_request)(void *context, const struct trace_request *request);
	void *context;

	bool from_blkparse;
	uint64_t requests;
	uint64_t origin_ns; /* shown as time 0 */
	unsigned drive_count;
	struct trace_drive *drives[TRACE_DRIVES_MAX];

	/* Warnings about the trace, printed with the result. */
	unsigned note_count;
	char notes[TRACE_NOTES_MAX][TRACE_NOTE_SIZE];
};

/* Fails on a line that cannot be read, and if no request is found. */
[[nodiscard]] int trace_read(struct trace *trace, struct bioq_error *error);
void trace_release(struct trace *trace);

void trace_note(struct trace *trace, const char *format, ...) PRINTF_LIKE(2, 3);

/* The path, or "standard input". */
const char *trace_name(const struct trace *trace);

/* Converts from the trace's clock to the time that is shown. */
static inline uint64_t trace_time_ns(const struct trace *trace, uint64_t ns)
{
	return MAX(ns, trace->origin_ns) - trace->origin_ns;
}
