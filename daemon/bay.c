#include "daemon/bay.h"

#include <bsd/string.h>
#include <errno.h>
#include <stdlib.h>

#include "daemon/log.h"
#include "daemon/outlet.h"

/* For a drive that has never been open: a late enclosure, or a file on a later mount.  One that
 * vanished comes back only by a reload, since its users have seen errors. */
#define RETRY_S 2.0
#define COMEBACK_S 10

struct survey_job {
	struct worker_job job;
	struct bay *bay;
	int fd;
	bool read_table;
	struct layout found;
};

static void advance(struct bay *bay);

void bay_step_begins(struct bay *bay)
{
	bay->steps_under_way++;
	bay->step_began_ns = monotonic_ns();
}

void bay_step_ends(struct bay *bay)
{
	bay->steps_under_way--;
	advance(bay);
}

static bool is_online(const struct bay *bay)
{
	return bay->drive->state == DRIVE_ONLINE;
}

static void tell_absence(struct bay *bay)
{
	const struct bioq_error *why = &bay->outcome.error;

	if (bay->awaited || strcmp(why->text, bay->problem_told.text) != 0)
		daemon_tell_failure(bay->daemon, "drive", bay->name, why);
	bay->problem_told = *why;
}

/* A new drive and new exports: nothing that was learned of the old disk, or that its users have
 * cached, may be applied to this one. */
static void replace_disk(struct bay *bay)
{
	struct daemon *daemon = bay->daemon;

	daemon_tell_change(daemon, "drive \"%s\": another disk has taken its place", bay->name);
	bay_retire(bay);
	bay_serve_new(daemon, bioq_config_find(daemon->config, BIOQ_SCOPE_DRIVE, bay->name));
}

/* Whether to fail the devices left paused for it.  If a drive is only busy or forbidden, or its
 * server is about to start, they had better keep their data. */
static bool is_gone(struct bay *bay, int code)
{
	bool is_remote = backend_is_remote(bay->drive->settings.path);

	if (is_remote || code == -EIO)
		return bay->failed_opens++ * RETRY_S >= COMEBACK_S;
	return code == -ENOENT || code == -ENODEV || code == -ENXIO || code == -ENOMEDIUM;
}

static void cope_with_absence(struct bay *bay)
{
	int code = bay->outcome.code;

	if (code == -ESTALE && bay->was_open) {
		replace_disk(bay);
		return;
	}
	tell_absence(bay);
	if (bay->was_open)
		return;
	ev_timer_set(&bay->retry, RETRY_S, 0);
	ev_timer_start(bay->daemon->loop, &bay->retry);

	if (is_gone(bay, code) && !bay->failed_paused) {
		bay->failed_paused = true;
		outlets_fail_paused(bay);
	}
}

static void opened(struct message *message)
{
	struct bay *bay = container_of(message, struct bay, outcome.message);

	if (bay->outcome.code == 0) {
		if (bay->role == BAY_SERVING && (bay->was_open || *bay->problem_told.text))
			daemon_tell_change(bay->daemon, "drive \"%s\": online%s", bay->name,
					   bay->was_open ? " again, on the same disk" : "");
		bay->wants_places_checked = bay->was_open;
		bay->was_open = bay->wants_survey = bay->wants_exports = true;
	} else if (bay->role == BAY_SERVING && !bay->wants_open) {
		cope_with_absence(bay);
	}
	bay_step_ends(bay);
}

static void open_drive(struct bay *bay)
{
	ev_timer_stop(bay->daemon->loop, &bay->retry);
	bay->surveyed = false;
	bay->outcome.message.run = opened;
	bay_step_begins(bay);
	drive_open(bay->drive, bay->read_only, bay->was_open ? bay->drive->info.identity : nullptr,
		   &bay->outcome);
}

static void retry(struct ev_loop *loop, ev_timer *timer, int events)
{
	struct bay *bay = container_of(timer, struct bay, retry);

	bay->wants_open = true;
	advance(bay);
}

static void take_survey(struct worker_job *job)
{
	struct survey_job *task = container_of(job, struct survey_job, job);

	layout_read(&task->found, task->fd, task->read_table);
}

static void survey_taken(struct worker_job *job)
{
	struct survey_job *task = container_of(job, struct survey_job, job);
	struct bay *bay = task->bay;

	layout_clear(&bay->layout);
	bay->layout = task->found;
	bay->surveyed = !bay->wants_survey;
	free(task);
	bay_step_ends(bay);
}

static void survey_drive(struct bay *bay)
{
	struct survey_job *task = calloc(1, sizeof(*task));

	if (!task) {
		daemon_tell_problem(bay->daemon, LOG_ERR, "drive \"%s\": out of memory", bay->name);
		return;
	}
	task->job.work = take_survey;
	task->job.done = survey_taken;
	task->bay = bay;
	task->fd = bay->drive->info.fd;
	task->read_table = bay->needs_table;
	bay_step_begins(bay);
	worker_run(&bay->drive->worker, &task->job, &bay->daemon->mailbox);
}

static void tell_of_twin(struct bay *bay)
{
	struct bay *other;

	TAILQ_FOREACH(other, &bay->daemon->bays, link) {
		bool is_open = other != bay && other->role == BAY_SERVING && other->surveyed &&
			       is_online(other);
		const char *disk =
			is_open ? layout_common_disk(&bay->layout, &other->layout) : nullptr;

		if (!disk || bay->told_of_twin)
			continue;
		bay->told_of_twin = other->told_of_twin = true;
		daemon_tell_problem(
			bay->daemon, LOG_WARNING,
			"drives \"%s\" and \"%s\" are on the same disk, /dev/%s, and will seek against each other; make the disk one drive, with an export for each part",
			other->name, bay->name, disk);
	}
}

static void closed(struct message *message)
{
	struct bay *bay = container_of(message, struct bay, outcome.message);
	struct daemon *daemon = bay->daemon;

	if (bay->outcome.code) {
		daemon_tell_problem(daemon, LOG_ERR, "drive \"%s\": %s", bay->name,
				    bay->outcome.error.text);
		daemon->flush_failed = true;
	}
	TAILQ_REMOVE(&daemon->bays, bay, link);
	layout_clear(&bay->layout);
	free(bay);
}

static void close_drive(struct bay *bay)
{
	struct drive *drive = bay->drive;

	bay->drive = nullptr;
	bay->outcome.message.run = closed;
	bay_step_begins(bay);
	drive_destroy(drive, &bay->outcome);
}

static bool take_wish(bool *wish)
{
	bool wished = *wish;

	*wish = false;
	return wished;
}

/* False if there was nothing to do. */
static bool take_step(struct bay *bay)
{
	bool may_serve = bay->role == BAY_SERVING && is_online(bay) && bay->surveyed;

	if (bay->role == BAY_RETIRED) {
		close_drive(bay);
	} else if (take_wish(&bay->wants_open) && !is_online(bay)) {
		open_drive(bay);
	} else if (take_wish(&bay->wants_survey) && is_online(bay)) {
		survey_drive(bay);
	} else if (may_serve && take_wish(&bay->wants_places_checked)) {
		outlets_resume_or_dismiss(bay);
	} else if (may_serve && take_wish(&bay->wants_exports)) {
		tell_of_twin(bay);
		outlets_add_missing(bay);
	} else {
		return false;
	}
	return true;
}

static void advance(struct bay *bay)
{
	while (!bay->steps_under_way && take_step(bay))
		continue;
	if (!bay->steps_under_way)
		bay->awaited = false;
}

static void await(struct bay *bay)
{
	bay->awaited = true;
	advance(bay);
}

static bool has_only_readers(const struct bioq_config *config, const char *drive)
{
	bool any = false;

	BIOQ_SECTION_FOREACH(section, config, BIOQ_SCOPE_EXPORT) {
		if (!bioq_export_is_on(section, drive))
			continue;
		if (!section->values.export.read_only)
			return false;
		any = true;
	}
	return any;
}

static bool has_partitions(const struct bioq_config *config, const char *drive)
{
	BIOQ_SECTION_FOREACH(section, config, BIOQ_SCOPE_EXPORT)
		if (bioq_export_is_on(section, drive) && section->values.export.partition)
			return true;
	return false;
}

struct bay *bay_create(struct daemon *daemon, const struct bioq_config *config,
		       const struct bioq_section *section, struct bioq_error *error)
{
	struct bay *bay = calloc(1, sizeof(*bay));

	bioq_fail(error, -ENOMEM, "out of memory");
	if (!bay || drive_create(&bay->drive, section->name, &section->values.drive,
				 &daemon->mailbox, error)) {
		free(bay);
		return nullptr;
	}
	TAILQ_INIT(&bay->outlets);
	bay->daemon = daemon;
	strlcpy(bay->name, section->name, sizeof(bay->name));
	bay->read_only = has_only_readers(config, bay->name);
	bay->needs_table = has_partitions(config, bay->name);
	ev_init(&bay->retry, retry);
	TAILQ_INSERT_TAIL(&daemon->bays, bay, link);
	return bay;
}

struct bay *bay_find(const struct daemon *daemon, const char *name, enum bay_role role)
{
	struct bay *bay;

	TAILQ_FOREACH(bay, &daemon->bays, link)
		if (bay->role == role && strcmp(bay->name, name) == 0)
			break;
	return bay;
}

const char *bay_misfit(const struct bay *bay, const struct bioq_config *config)
{
	const struct bioq_section *section = bioq_config_find(config, BIOQ_SCOPE_DRIVE, bay->name);

	if (!section)
		return "name";

	struct bioq_drive_settings wanted = section->values.drive;

	/* A disk that vanished may be sought under another path: its identity will tell. */
	if (bay->was_open && !is_online(bay))
		strlcpy(wanted.path, bay->drive->settings.path, sizeof(wanted.path));

	const struct bioq_setting *fixed =
		bioq_find_non_live_change(BIOQ_SCOPE_DRIVE, &bay->drive->settings, &wanted);

	if (fixed)
		return fixed->key;
	return bay->read_only && !has_only_readers(config, bay->name) ? "read-only mode" : nullptr;
}

void bay_try(struct bay *bay)
{
	bay->wants_open = true;
	await(bay);
}

void bay_read_table(struct bay *bay)
{
	bay->needs_table = bay->wants_survey = true;
	bay->surveyed = false;
	await(bay);
}

void bay_serve(struct bay *bay)
{
	struct daemon *daemon = bay->daemon;

	if (bay->role == BAY_ON_TRIAL) {
		bay->role = BAY_SERVING;
		TAILQ_INSERT_TAIL(&daemon->drives, bay->drive, link);
		daemon_tell_change(daemon, "drive \"%s\": added", bay->name);
	}
	bay->needs_table = has_partitions(daemon->config, bay->name);
	bay->wants_exports = true;
	bay_try(bay);
}

void bay_serve_new(struct daemon *daemon, const struct bioq_section *section)
{
	struct bioq_error error;
	struct bay *bay = bay_create(daemon, daemon->config, section, &error);

	if (bay)
		bay_serve(bay);
	else
		daemon_tell_failure(daemon, "drive", section->name, &error);
}

void bay_retire(struct bay *bay)
{
	struct daemon *daemon = bay->daemon;
	struct outlet *outlet;

	if (bay->role == BAY_RETIRED)
		return;
	TAILQ_FOREACH(outlet, &bay->outlets, link)
		outlet_dismiss(outlet);
	if (bay->role == BAY_SERVING) {
		TAILQ_REMOVE(&daemon->drives, bay->drive, link);
		daemon_tell_change(daemon, "drive \"%s\": removed", bay->name);
	}
	bay->role = BAY_RETIRED;
	ev_timer_stop(daemon->loop, &bay->retry);
	await(bay);
}

bool bays_settled(struct daemon *daemon)
{
	const struct bay *bay;

	TAILQ_FOREACH(bay, &daemon->bays, link)
		if (bay->awaited && monotonic_ns() - bay->step_began_ns < BAY_PATIENCE_NS)
			return false;
	return true;
}

void bays_stop_waiting(struct daemon *daemon)
{
	struct bay *bay;

	TAILQ_FOREACH(bay, &daemon->bays, link)
		if (take_wish(&bay->awaited))
			daemon_tell_problem(
				daemon, LOG_WARNING,
				"drive \"%s\" has not answered for %.0f s; going on without waiting for it",
				bay->name,
				(double)(monotonic_ns() - bay->step_began_ns) / NS_PER_S);
}
