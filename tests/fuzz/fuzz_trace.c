/* fuzz_trace.c - any text as a trace: it is refused, or else drawn and replayed in full. */
#include <assert.h>
#include <stdio.h>
#include <stdlib.h>

#include "ctl/offline/html.h"
#include "ctl/offline/replay.h"
#include "tests/fuzz/fuzz.h"

static const struct trace_options options = { .path = "trace",
					      .to_ns = BIOQ_NEVER,
					      .skip_bad_lines = true };

/* Returns whether the trace could be read. */
static bool draw(void)
{
	struct summary summary = { .trace.options = options };
	struct bioq_error error;
	bool read = summary_run(&summary, &error) == 0;

	if (read) {
		size_t length;
		char *page = html_render(&summary, &length);

		assert(page && length < HTML_BYTES_MAX);
		assert(!strcasestr(page, "<script"));
		free(page);
	}
	summary_release(&summary);
	return read;
}

static uint64_t completed_count(const struct replay_stats *stats, unsigned tenant_count)
{
	uint64_t count = 0;

	for (unsigned tenant = 0; tenant < tenant_count; tenant++)
		for (unsigned kind = 0; kind < PLAN_KIND_COUNT; kind++)
			count += stats->tenants[tenant][kind].latency.count;
	return count;
}

static void play(void)
{
	struct replay replay = { .trace.options = options };
	struct bioq_error error;

	replay_init(&replay);
	if (replay_run(&replay, &error))
		abort();
	for (unsigned i = 0; i < replay.trace.drive_count; i++) {
		const struct replay_drive *drive = replay.drives[i];

		for (unsigned policy = 0; policy < BIOQ_POLICY_COUNT; policy++)
			assert(completed_count(&drive->players[policy].stats,
					       drive->tenant_count) ==
			       replay.trace.drives[i]->requests);
	}
	replay_release(&replay);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	FILE *file = fopen(options.path, "w");

	if (!file || fwrite(data, 1, size, file) != size || fclose(file))
		abort();
	if (draw())
		play();
	return 0;
}
