#include "daemon/control/query.h"

#include <stdlib.h>
#include <time.h>

#include "daemon/control/server.h"
#include "lib/json_helpers.h"

static struct snapshot *new_snapshot(struct query *query, struct drive *drive)
{
	const struct export *export;
	size_t count = 0;

	TAILQ_FOREACH(export, &query->daemon->exports, link)
		count += query->parts && export->drive == drive;

	struct snapshot *snapshot =
		calloc(1, sizeof(*snapshot) + count * sizeof(snapshot->exports[0]));

	if (!snapshot)
		return nullptr;
	snapshot->drive_id = drive->id;
	snapshot->sample.parts = query->parts;
	snapshot->sample.exports = snapshot->exports;
	TAILQ_FOREACH(export, &query->daemon->exports, link) {
		if (!query->parts || export->drive != drive)
			continue;

		struct export_sample *sample = &snapshot->exports[snapshot->sample.export_count++];

		sample->source = export->engine_export;
		sample->id = export->spec.id;
	}
	return snapshot;
}

/* Finds the exports again, and drops those that a reload has removed meanwhile. */
static void find_exports(const struct daemon *daemon, struct snapshot *snapshot)
{
	size_t kept = 0;

	for (size_t i = 0; i < snapshot->sample.export_count; i++) {
		struct export_sample *sample = &snapshot->exports[i];

		sample->export = daemon_find_export_by_id(daemon, sample->id);
		if (sample->export && kept++ != i)
			snapshot->exports[kept - 1] = *sample;
	}
	snapshot->sample.export_count = kept;
}

/* Takes the snapshot off the query, and returns what to report for its drive, or nullptr.  One that
 * is still with the drive's thread cannot be read, and is freed when it comes back. */
static struct snapshot *settle(struct query *query, struct snapshot *snapshot)
{
	struct drive *drive;

	TAILQ_FOREACH(drive, &query->daemon->drives, link)
		if (drive->id == snapshot->drive_id)
			break;
	if (snapshot->query) {
		snapshot->query = nullptr;
		snapshot = drive ? new_snapshot(query, drive) : nullptr;
	}
	if (!drive || !snapshot) {
		free(snapshot);
		return nullptr;
	}
	snapshot->drive = drive;
	find_exports(query->daemon, snapshot);
	return snapshot;
}

static void free_query(struct query *query)
{
	struct snapshot *snapshot, *next;

	TAILQ_FOREACH_SAFE(snapshot, &query->snapshots, link, next)
		free(snapshot);
	json_object_put(query->request);
	free(query);
}

static void finish(struct query *query)
{
	struct snapshot *snapshot = TAILQ_FIRST(&query->snapshots);

	ev_timer_stop(query->daemon->loop, &query->timer);
	LIST_REMOVE(query, link);
	TAILQ_INIT(&query->snapshots);
	for (struct snapshot *next; snapshot; snapshot = next) {
		next = TAILQ_NEXT(snapshot, link);
		snapshot = settle(query, snapshot);
		if (snapshot)
			TAILQ_INSERT_TAIL(&query->snapshots, snapshot, link);
	}
	query->done(query);
	free_query(query);
}

static void on_timer(struct ev_loop *loop, ev_timer *timer, int events)
{
	finish(container_of(timer, struct query, timer));
}

static void on_sampled(struct job *job)
{
	struct snapshot *snapshot = container_of(job, struct snapshot, sample.job);
	struct query *query = snapshot->query;

	if (!query) {
		free(snapshot);
		return;
	}
	snapshot->query = nullptr;
	snapshot->answered = true;
	if (--query->pending == 0)
		finish(query);
}

/* The ping lets later queries see that the thread is stuck, so that they do not pile up on it. */
static void ask(struct query *query, struct snapshot *snapshot)
{
	if (drive_is_stuck(snapshot->drive))
		return;
	drive_ping(snapshot->drive);
	query->pending++;
	snapshot->query = query;
	snapshot->sample.job.done = on_sampled;
	engine_sample(snapshot->drive->engine, &snapshot->sample);
}

bool query_start(const struct query *wanted)
{
	struct daemon *daemon = wanted->daemon;
	struct query *query = malloc(sizeof(*query));
	struct snapshot *snapshot;
	struct drive *drive;

	if (!query)
		return false;
	*query = *wanted;
	json_object_get(query->request);
	TAILQ_INIT(&query->snapshots);
	TAILQ_FOREACH(drive, &daemon->drives, link) {
		if (!filter_matches_drive(&query->filter, daemon, drive))
			continue;
		snapshot = new_snapshot(query, drive);
		if (!snapshot) {
			free_query(query);
			return false;
		}
		snapshot->drive = drive;
		TAILQ_INSERT_TAIL(&query->snapshots, snapshot, link);
	}
	TAILQ_FOREACH(snapshot, &query->snapshots, link)
		ask(query, snapshot);
	LIST_INSERT_HEAD(&daemon->control->queries, query, link);
	ev_now_update(daemon->loop);
	ev_timer_init(&query->timer, on_timer,
		      query->pending ? (double)DRIVE_STUCK_NS / NS_PER_S : 0, 0);
	ev_timer_start(daemon->loop, &query->timer);
	return true;
}

void query_for_command(struct daemon *daemon, struct control_client *client,
		       struct json_object *request, unsigned parts,
		       void (*done)(struct query *query))
{
	struct query query = { .daemon = daemon,
			       .parts = parts,
			       .done = done,
			       .context = client,
			       .request = request };
	struct bioq_error error = { "out of memory" };

	if (filter_read(&query.filter, daemon, request, &error) || !query_start(&query))
		control_refuse(client, &error);
}

void queries_finish(struct daemon *daemon)
{
	while (!LIST_EMPTY(&daemon->control->queries))
		finish(LIST_FIRST(&daemon->control->queries)); /* NOLINT(*.Malloc): unlinks it */
}

struct json_object *append_drive(struct json_object *drives, const struct snapshot *snapshot)
{
	static const char *const states[] = {
		[DRIVE_ABSENT] = "absent",
		[DRIVE_ONLINE] = "online",
		[DRIVE_GONE] = "gone",
	};
	struct json_object *entry = append_object(drives);

	put_text(entry, "name", snapshot->drive->name);
	put_text(entry, "state", snapshot->answered ? states[snapshot->drive->state] : "stuck");
	return entry;
}

void put_load(struct json_object *object, const struct bioq_load *load)
{
	put_count(object, "waiting", load->waiting);
	put_count(object, "in_drive", load->in_drive);
	put_time(object, "oldest_us", load->oldest_wait_ns);
}

const char *name_of_blocker(const struct daemon *daemon, const struct bioq_record *record)
{
	uint32_t id = record->timing.behind_id;
	const struct export *blocker = id ? daemon_find_export_by_id(daemon, id) : nullptr;

	return blocker ? blocker->spec.name : "";
}

uint64_t wall_clock_offset_ns(void)
{
	struct timespec wall;

	clock_gettime(CLOCK_REALTIME, &wall);
	return wall.tv_sec * NS_PER_S + wall.tv_nsec - monotonic_ns();
}
