/* explain.c - the sentence that says where a request's time went. */
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "lib/stats/format.h"

enum {
	IN_THE_DRIVE = BIOQ_CAUSE_COUNT,
	PART_COUNT,
};

static const char *const phrases[PART_COUNT] = {
	[BIOQ_CAUSE_OTHER_EXPORT] = "behind another export",
	[BIOQ_CAUSE_STREAM] = "behind a stream of its own export",
	[BIOQ_CAUSE_BACKLOG] = "behind its own backlog",
	[BIOQ_CAUSE_ANTICIPATION] = "while the drive was kept for another's next request",
	[BIOQ_CAUSE_FLUSH] = "behind a flush",
	[BIOQ_CAUSE_OVERLAP] = "behind an overlapping request",
	[BIOQ_CAUSE_RATE_LIMIT] = "under its export's rate limit",
	[BIOQ_CAUSE_BUFFER] = "for a buffer",
	[IN_THE_DRIVE] = "in the drive",
};

struct part {
	unsigned cause;
	uint64_t ns;
};

/* All of a sentence's numbers are whole steps of one scale, so that they add up as printed. */
struct scale {
	uint64_t below_ns;
	uint64_t step_ns;
	bool tenths;
	const char *unit;
};

static const struct scale *scale_for(uint64_t total_ns)
{
	static const struct scale scales[] = {
		{ NS_PER_MS, NS_PER_US, false, "us" },
		{ 100 * NS_PER_MS, NS_PER_MS / 10, true, "ms" },
		{ 10 * NS_PER_S, NS_PER_MS, false, "ms" },
		{ BIOQ_NEVER, NS_PER_S / 10, true, "s" },
	};
	const struct scale *scale = scales;

	while (total_ns >= scale->below_ns && scale->below_ns != BIOQ_NEVER)
		scale++;
	return scale;
}

static uint64_t steps_in(const struct scale *scale, uint64_t ns)
{
	return (ns + scale->step_ns / 2) / scale->step_ns;
}

PRINTF_LIKE(2, 3) static void append(char *sentence, const char *format, ...)
{
	size_t used = strlen(sentence);
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(sentence + used, BIOQ_EXPLANATION_SIZE - used, format, arguments);
	va_end(arguments);
}

static void append_number(char *sentence, const struct scale *scale, uint64_t steps)
{
	if (scale->tenths)
		append(sentence, "%" PRIu64 ".%" PRIu64, steps / 10, steps % 10);
	else
		append(sentence, "%" PRIu64, steps);
}

static void append_phrase(char *sentence, unsigned cause, const struct bioq_timing *timing,
			  const char *behind)
{
	if (cause == BIOQ_CAUSE_STREAM && timing->in_stream) {
		append(sentence, " behind other requests of its own export");
		return;
	}
	if (cause == BIOQ_CAUSE_OTHER_EXPORT && *behind)
		append(sentence, " behind export %s", behind);
	else
		append(sentence, " %s", phrases[cause]);
	if (cause == BIOQ_CAUSE_OTHER_EXPORT && timing->behind_stream)
		append(sentence, "'s stream");
}

static int longest_first(const void *left, const void *right)
{
	const struct part *a = left, *b = right;

	return compare_u64(b->ns, a->ns) ?: compare_u64(a->cause, b->cause);
}

static void append_parts(char *sentence, const struct scale *scale,
			 const struct bioq_record *record, const char *behind)
{
	struct part parts[PART_COUNT] = { [IN_THE_DRIVE] = { IN_THE_DRIVE,
							     bioq_drive_ns(record) } };
	uint64_t printed_ns = 0, printed_steps = 0;

	for (unsigned cause = 0; cause < BIOQ_CAUSE_COUNT; cause++)
		parts[cause] = (struct part){ cause, record->timing.wait_ns[cause] };
	qsort(parts, PART_COUNT, sizeof(parts[0]), longest_first);

	for (unsigned i = 0; i < PART_COUNT; i++) {
		printed_ns += parts[i].ns;
		uint64_t steps = steps_in(scale, printed_ns) - printed_steps;

		if (!steps)
			continue;
		append(sentence, printed_steps ? ", " : ": ");
		append_number(sentence, scale, steps);
		append_phrase(sentence, parts[i].cause, &record->timing, behind);
		printed_steps += steps;
	}
}

char *bioq_explain(char sentence[BIOQ_EXPLANATION_SIZE], const struct bioq_record *record,
		   const char *behind)
{
	const struct scale *scale = scale_for(bioq_total_ns(record));
	uint32_t overtaken = record->timing.overtaken;

	sentence[0] = '\0';
	append(sentence, "waited ");
	append_number(sentence, scale, steps_in(scale, bioq_total_ns(record)));
	append(sentence, " %s", scale->unit);
	append_parts(sentence, scale, record, behind);
	if (overtaken)
		append(sentence, "; overtaken by %" PRIu32 " later request%s", overtaken,
		       overtaken == 1 ? "" : "s");
	if (record->error)
		append(sentence, "; failed: %s", strerror(-record->error));
	return sentence;
}
