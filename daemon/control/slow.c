/* slow.c - the slowest requests of the last minutes, each with its explanation. */
#include <bsd/string.h>
#include <stdlib.h>

#include "daemon/control/server.h"
#include "lib/json_helpers.h"
#include "lib/stats/format.h"
#include "lib/stats/trace.h"

static constexpr int COUNT_DEFAULT = 20;
static constexpr int COUNT_MAX = 1000;

struct slow_request {
	const struct export *export;
	struct bioq_record record;
};

struct ranking {
	size_t wanted;
	size_t count;
	struct slow_request *slowest; /* slowest first */
};

static void consider(struct ranking *slow, const struct export *export,
		     const struct bioq_record *record)
{
	size_t place = slow->count;

	while (place && bioq_total_ns(&slow->slowest[place - 1].record) < bioq_total_ns(record))
		place--;
	if (place == slow->wanted)
		return;
	slow->count = MIN(slow->count + 1, slow->wanted);
	memmove(&slow->slowest[place + 1], &slow->slowest[place],
		(slow->count - 1 - place) * sizeof(slow->slowest[0]));
	slow->slowest[place] = (struct slow_request){ export, *record };
}

static void consider_drive(struct ranking *slow, const struct filter *filter,
			   const struct snapshot *snapshot)
{
	for (size_t i = 0; i < snapshot->sample.export_count; i++) {
		const struct export_sample *sample = &snapshot->exports[i];

		if (!filter_matches_export(filter, sample->export))
			continue;
		for (unsigned j = 0; j < sample->slow_count; j++)
			if (filter_matches_record(&filter->records, &sample->slow[j]))
				consider(slow, sample->export, &sample->slow[j]);
	}
}

/* A line of a trace, with "why" added. */
static struct json_object *describe(const struct daemon *daemon, const struct slow_request *request,
				    uint64_t clock_offset_ns)
{
	struct bioq_trace_line line = { .record = request->record };
	char text[BIOQ_TRACE_LINE_MAX], sentence[BIOQ_EXPLANATION_SIZE];

	strlcpy(line.drive, request->export->drive->name, sizeof(line.drive));
	strlcpy(line.export, request->export->spec.name, sizeof(line.export));
	strlcpy(line.behind, name_of_blocker(daemon, &line.record), sizeof(line.behind));
	bioq_record_shift(&line.record, clock_offset_ns);
	text[bioq_trace_write(text, &line)] = '\0';

	struct json_object *entry = json_tokener_parse(text);

	put_text(entry, "why", bioq_explain(sentence, &line.record, line.behind));
	return entry;
}

static size_t wanted_count(const struct json_object *request)
{
	return get_member(request, "count") ? get_count(request, "count") : COUNT_DEFAULT;
}

static void reply(struct query *query)
{
	struct ranking slow = { .wanted = wanted_count(query->request) };
	const struct snapshot *snapshot;

	slow.slowest = calloc(slow.wanted, sizeof(slow.slowest[0]));
	if (!slow.slowest) {
		control_refuse_for_memory(query->context);
		return;
	}

	struct json_object *result = json_object_new_object();
	struct json_object *drives = put_array(result, "drives"),
			   *requests = put_array(result, "requests");
	uint64_t clock_offset_ns = wall_clock_offset_ns();

	TAILQ_FOREACH(snapshot, &query->snapshots, link) {
		append_drive(drives, snapshot);
		consider_drive(&slow, &query->filter, snapshot);
	}
	for (size_t i = 0; i < slow.count; i++)
		append_item(requests, describe(query->daemon, &slow.slowest[i], clock_offset_ns));
	free(slow.slowest);
	control_reply(query->context, result);
}

void command_slow(struct daemon *daemon, struct control_client *client, struct json_object *request)
{
	struct bioq_error error;

	if (wanted_count(request) >= 1 && wanted_count(request) <= COUNT_MAX) {
		query_for_command(daemon, client, request, SAMPLE_SLOWEST, reply);
		return;
	}
	bioq_fail(&error, -ERANGE, "the count is out of range; use 1 to %d", COUNT_MAX);
	control_refuse(client, &error);
}
