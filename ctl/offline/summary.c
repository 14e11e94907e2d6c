#include "ctl/offline/summary.h"

#include <bsd/string.h>
#include <math.h>

#include "ctl/alloc.h"

static enum summary_class class_of(const struct bioq_record *record)
{
	bool small = record->bytes <= SUMMARY_SMALL_KIB * KIB;

	switch (record->op) {
	case BIOQ_OP_READ:
		return small ? SUMMARY_SMALL_READ : SUMMARY_LARGE_READ;
	case BIOQ_OP_WRITE:
		return small ? SUMMARY_SMALL_WRITE : SUMMARY_LARGE_WRITE;
	default:
		return record->op == BIOQ_OP_FLUSH ? SUMMARY_FLUSH : SUMMARY_OTHER;
	}
}

static void count(struct counters *counters, const struct bioq_record *record)
{
	counters->bytes += bioq_op_moves_data(record->op) ? record->bytes : 0;
	counters->failures += bioq_record_failed(record);
	counters->queue_ns += bioq_queue_ns(record);
	bioq_histogram_add(&counters->latency, bioq_total_ns(record));
}

static void keep_if_slow(struct drive_summary *summary, const struct trace_request *request)
{
	struct slow_request *slowest = summary->slowest;
	unsigned rank = summary->slow_count;

	while (rank && bioq_total_ns(&slowest[rank - 1].record) < bioq_total_ns(request->record))
		rank--;
	if (rank == SUMMARY_SLOWEST)
		return;
	summary->slow_count = MIN(summary->slow_count + 1, SUMMARY_SLOWEST);
	memmove(slowest + rank + 1, slowest + rank,
		(summary->slow_count - rank - 1) * sizeof(*slowest));
	slowest[rank] = (struct slow_request){ *request->record, .source = request->source };
	strlcpy(slowest[rank].behind, request->behind, sizeof(slowest[rank].behind));
}

static struct drive_summary *new_drive_summary(const struct trace_drive *drive)
{
	struct drive_summary *summary = xcalloc(1, sizeof(*summary));

	summary->drive = drive;
	summary->heat.x.shift = summary->offsets.x.shift = 10; /* a microsecond */
	summary->offsets.y.shift = 12;
	summary->offsets.keeps_max = true;
	return summary;
}

static void on_request(void *context, const struct trace_request *request)
{
	struct summary *all = context;
	const struct bioq_record *record = request->record;
	unsigned index = request->drive->index;
	struct drive_summary *summary = all->drives[index] ?: new_drive_summary(request->drive);
	uint64_t at_ns = trace_time_ns(&all->trace, record->timing.completed_ns);
	uint64_t total_ns = MAX(bioq_total_ns(record), NS_PER_US);

	all->drives[index] = summary;
	count(&summary->all, record);
	count(&summary->classes[class_of(record)], record);
	count(&summary->sources[request->source], record);
	keep_if_slow(summary, request);
	grid_add(&summary->heat, at_ns,
		 (uint64_t)(log10((double)total_ns) * SUMMARY_ROWS_PER_DECADE), 1);
	if (record->op != BIOQ_OP_FLUSH)
		grid_add(&summary->offsets, at_ns, record->offset,
			 MIN(total_ns / NS_PER_US, UINT32_MAX));
}

static int compare_requests(const void *first, const void *second)
{
	const struct trace_drive *a = (*(struct drive_summary *const *)first)->drive;
	const struct trace_drive *b = (*(struct drive_summary *const *)second)->drive;

	return compare_u64(b->requests, a->requests) ?: strverscmp(a->name, b->name);
}

int summary_run(struct summary *summary, struct bioq_error *error)
{
	summary->trace.on_request = on_request;
	summary->trace.context = summary;

	int code = trace_read(&summary->trace, error);

	if (code == 0)
		qsort(summary->drives, summary->trace.drive_count, sizeof(struct drive_summary *),
		      compare_requests);
	return code;
}

void summary_release(struct summary *summary)
{
	for (unsigned i = 0; i < summary->trace.drive_count; i++)
		free(summary->drives[i]);
	trace_release(&summary->trace);
}
