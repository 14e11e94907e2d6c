#include "ctl/offline/replay.h"

#include "ctl/alloc.h"
#include "lib/stats/format.h"

/* A trace is in the order of completion, so slow requests appear late.  The newest third of the
 * buffer is therefore left for the next chunk, where they can still be sorted in. */
static constexpr uint32_t CHUNK_REQUESTS = PLAN_STEPS_MAX / 3 * 2;

static int compare_arrivals(const void *first, const void *second)
{
	const struct recorded *a = first, *b = second;

	return compare_u64(a->arrived_ns, b->arrived_ns) ?: compare_u64(a->offset, b->offset);
}

static void play_chunk(struct replay *replay, struct replay_drive *drive, uint32_t count)
{
	qsort(drive->buffered, drive->buffered_count, sizeof(drive->buffered[0]), compare_arrivals);
	plan_make(replay->plan, drive->buffered, count);
	replay_stats_count_recording(&drive->recorded, replay->plan);
	for (unsigned policy = replay->first_policy; policy <= replay->last_policy; policy++)
		player_play(&drive->players[policy], replay->plan);

	drive->played_until_ns = drive->buffered[count - 1].arrived_ns;
	drive->buffered_count -= count;
	memmove(drive->buffered, drive->buffered + count,
		drive->buffered_count * sizeof(drive->buffered[0]));
}

static struct replay_drive *new_drive(const struct replay *replay)
{
	struct replay_drive *drive = xcalloc(1, sizeof(*drive));
	struct bioq_drive_settings settings = replay->drive_settings;

	for (settings.policy = replay->first_policy; settings.policy <= replay->last_policy;
	     settings.policy++)
		player_init(&drive->players[settings.policy], &replay->model, &settings);
	return drive;
}

/* `export` is nullptr for blkparse's trace, which has none. */
static void add_tenant(struct replay *replay, struct replay_drive *drive, const char *export)
{
	struct bioq_export_settings settings = replay->export_settings;
	unsigned tenant = drive->tenant_count++;

	for (unsigned i = 0; export && i < replay->setting_count; i++) {
		struct bioq_error unused;

		if (strcmp(replay->settings[i].export, export) == 0)
			replay->settings[i].used = !bioq_settings_assign(
				nullptr, &settings, replay->settings[i].assignment, &unused);
	}
	for (unsigned policy = replay->first_policy; policy <= replay->last_policy; policy++)
		player_add_tenant(&drive->players[policy], tenant, &settings);
}

static void on_request(void *context, const struct trace_request *request)
{
	struct replay *replay = context;
	const struct bioq_record *record = request->record;
	unsigned index = request->drive->index;

	if (!replay->drives[index])
		replay->drives[index] = new_drive(replay);

	/* bioqd never learns which process issued a request, so neither does the scheduler here. */
	struct replay_drive *drive = replay->drives[index];
	const char *export =
		replay->trace.from_blkparse ? nullptr : request->drive->sources[request->source];
	unsigned tenant = export ? request->source : 0;
	uint64_t arrived_ns = MAX(record->timing.arrived_ns, drive->played_until_ns);

	if (tenant == drive->tenant_count)
		add_tenant(replay, drive, export);
	if (drive->buffered_count == PLAN_STEPS_MAX)
		play_chunk(replay, drive, CHUNK_REQUESTS);
	drive->buffered[drive->buffered_count++] = (struct recorded){
		.arrived_ns = arrived_ns,
		.completed_ns = arrived_ns + bioq_total_ns(record),
		.offset = record->offset,
		.bytes = record->bytes,
		.op = record->op,
		.flags = record->flags,
		.source = request->source,
		.tenant = tenant,
	};
}

/* A trace does not say how large its drive was, and the lengths of seeks depend on that. */
static void note_size(struct replay *replay, uint64_t end_offset)
{
	struct bioq_formatted reach = bioq_format_bytes(end_offset);
	struct bioq_formatted size = bioq_format_bytes(replay->model.size_bytes);

	if (end_offset > replay->model.size_bytes)
		trace_note(
			&replay->trace,
			"offsets up to %s were wrapped around a model of %s; give the drive's size in --model MODEL,size=SIZE",
			reach.text, size.text);
	else if (end_offset < replay->model.size_bytes / 2 && replay->model.rpm &&
		 !strstr(replay->model_name, "size"))
		trace_note(
			&replay->trace,
			"the trace reaches %s of the model's %s; if the drive is smaller, give its size in --model MODEL,size=SIZE",
			reach.text, size.text);
}

static int check_settings_used(const struct replay *replay, struct bioq_error *error)
{
	for (unsigned i = 0; i < replay->setting_count; i++)
		if (!replay->settings[i].used)
			return bioq_fail(error, -ENOENT, "--set: %s has no export \"%s\"",
					 trace_name(&replay->trace), replay->settings[i].export);
	return 0;
}

int replay_run(struct replay *replay, struct bioq_error *error)
{
	uint64_t end_offset = 0;

	replay->plan = xcalloc(1, sizeof(*replay->plan));

	int code = trace_read(&replay->trace, error) ?: check_settings_used(replay, error);

	if (code < 0)
		return code;
	for (unsigned i = 0; i < replay->trace.drive_count; i++) {
		const struct trace_drive *traced = replay->trace.drives[i];
		struct replay_drive *drive = replay->drives[i];

		play_chunk(replay, drive, drive->buffered_count);
		drive->recorded.elapsed_ns = traced->last_ns - traced->first_ns;
		end_offset = MAX(end_offset, traced->end_offset);
	}
	note_size(replay, end_offset);
	return 0;
}

int replay_set_model(struct replay *replay, const char *name, struct bioq_error *error)
{
	replay->model_name = name;
	return bioq_model_spec_parse(&replay->model, name, error);
}

void replay_init(struct replay *replay)
{
	struct bioq_error unused;

	replay_set_model(replay, "nearline", &unused);
	replay->trace.on_request = on_request;
	replay->trace.context = replay;
	replay->last_policy = BIOQ_POLICY_COUNT - 1;
	bioq_drive_settings_init(&replay->drive_settings);
	bioq_export_settings_init(&replay->export_settings);
}

void replay_release(struct replay *replay)
{
	for (unsigned i = 0; i < TRACE_DRIVES_MAX && replay->drives[i]; i++) {
		for (unsigned policy = 0; policy < BIOQ_POLICY_COUNT; policy++)
			player_release(&replay->drives[i]->players[policy]);
		replay_stats_release(&replay->drives[i]->recorded);
		free(replay->drives[i]);
	}
	free(replay->plan);
	trace_release(&replay->trace);
}
