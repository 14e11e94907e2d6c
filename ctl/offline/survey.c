#include "ctl/offline/survey.h"

#include <bsd/string.h>
#include <math.h>

#include "ctl/alloc.h"

static enum survey_class class_of(const struct bioq_record *record)
{
	bool small = record->bytes <= SURVEY_SMALL_KIB * KIB;

	switch (record->op) {
	case BIOQ_OP_READ:
		return small ? SURVEY_SMALL_READ : SURVEY_LARGE_READ;
	case BIOQ_OP_WRITE:
		return small ? SURVEY_SMALL_WRITE : SURVEY_LARGE_WRITE;
	default:
		return record->op == BIOQ_OP_FLUSH ? SURVEY_FLUSH : SURVEY_OTHER;
	}
}

static void count(struct tally *tally, const struct bioq_record *record)
{
	tally->bytes += bioq_op_moves_data(record->op) ? record->bytes : 0;
	tally->failures += bioq_record_failed(record);
	tally->queue_ns += bioq_queue_ns(record);
	bioq_histogram_add(&tally->latency, bioq_total_ns(record));
}

static void keep_if_slow(struct drive_survey *survey, const struct trace_request *request)
{
	struct slow_request *slowest = survey->slowest;
	unsigned rank = survey->slow_count;

	while (rank && bioq_total_ns(&slowest[rank - 1].record) < bioq_total_ns(request->record))
		rank--;
	if (rank == SURVEY_SLOWEST)
		return;
	survey->slow_count = MIN(survey->slow_count + 1, SURVEY_SLOWEST);
	memmove(slowest + rank + 1, slowest + rank,
		(survey->slow_count - rank - 1) * sizeof(*slowest));
	slowest[rank] = (struct slow_request){ *request->record, .source = request->source };
	strlcpy(slowest[rank].behind, request->behind, sizeof(slowest[rank].behind));
}

static struct drive_survey *new_drive_survey(const struct trace_drive *drive)
{
	struct drive_survey *survey = xcalloc(1, sizeof(*survey));

	survey->drive = drive;
	survey->heat.x.shift = survey->offsets.x.shift = 10; /* a microsecond */
	survey->offsets.y.shift = 12;
	survey->offsets.keeps_most = true;
	return survey;
}

static void on_request(void *context, const struct trace_request *request)
{
	struct survey *all = context;
	const struct bioq_record *record = request->record;
	unsigned index = request->drive->index;
	struct drive_survey *survey = all->drives[index] ?: new_drive_survey(request->drive);
	uint64_t at_ns = trace_time_ns(&all->trace, record->timing.completed_ns);
	uint64_t total_ns = MAX(bioq_total_ns(record), NS_PER_US);

	all->drives[index] = survey;
	count(&survey->all, record);
	count(&survey->classes[class_of(record)], record);
	count(&survey->sources[request->source], record);
	keep_if_slow(survey, request);
	grid_add(&survey->heat, at_ns, (uint64_t)(log10((double)total_ns) * SURVEY_ROWS_PER_DECADE),
		 1);
	if (record->op != BIOQ_OP_FLUSH)
		grid_add(&survey->offsets, at_ns, record->offset,
			 MIN(total_ns / NS_PER_US, UINT32_MAX));
}

static int compare_requests(const void *first, const void *second)
{
	const struct trace_drive *a = (*(struct drive_survey *const *)first)->drive;
	const struct trace_drive *b = (*(struct drive_survey *const *)second)->drive;

	return compare_u64(b->requests, a->requests) ?: strverscmp(a->name, b->name);
}

int survey_run(struct survey *survey, struct bioq_error *error)
{
	survey->trace.on_request = on_request;
	survey->trace.context = survey;

	int code = trace_read(&survey->trace, error);

	if (code == 0)
		qsort(survey->drives, survey->trace.drive_count, sizeof(struct drive_survey *),
		      compare_requests);
	return code;
}

void survey_release(struct survey *survey)
{
	for (unsigned i = 0; i < survey->trace.drive_count; i++)
		free(survey->drives[i]);
	trace_release(&survey->trace);
}
