#include "daemon/manage/managed_drive.h"

#include <bsd/string.h>
#include <stdlib.h>

#include "daemon/backend/blockdev.h"
#include "daemon/event/log.h"
#include "daemon/manage/managed_export.h"

/* For a drive that has never been open, such as a late enclosure or a file on a later mount.  One
 * that was removed comes back only at a reload, since its users have seen errors. */
static constexpr double RETRY_S = 2.0;
static constexpr int RECONNECT_GRACE_S = 10;

static void advance(struct managed_drive *mdrive);

void managed_drive_begin_step(struct managed_drive *mdrive)
{
	mdrive->pending_steps++;
	mdrive->step_began_ns = monotonic_ns();
}

void managed_drive_end_step(struct managed_drive *mdrive)
{
	mdrive->pending_steps--;
	advance(mdrive);
}

static bool is_online(const struct managed_drive *mdrive)
{
	return mdrive->drive.state == DRIVE_ONLINE;
}

static void report_open_failure(struct managed_drive *mdrive)
{
	const struct bioq_error *why = &mdrive->open.completion.error;

	if (mdrive->awaited || strcmp(why->text, mdrive->reported_problem.text) != 0)
		daemon_report_failure(mdrive->daemon, "drive", mdrive->drive.name, why);
	mdrive->reported_problem = *why;
}

/* A new drive and new exports: nothing that was learned of the old disk, or that its users have
 * cached, may be applied to this one. */
static void replace_disk(struct managed_drive *mdrive)
{
	struct daemon *daemon = mdrive->daemon;

	daemon_report_change(daemon, "drive \"%s\": another disk has taken its place",
			     mdrive->drive.name);
	managed_drive_remove(mdrive);
	managed_drive_add(daemon,
			  bioq_config_find(daemon->config, BIOQ_SCOPE_DRIVE, mdrive->drive.name));
}

/* Whether to fail the devices left paused for it.  If a drive is only busy or forbidden, or its
 * server is about to start, they should keep their data. */
static bool is_gone(struct managed_drive *mdrive, int code)
{
	bool is_remote = backend_is_remote(mdrive->drive.settings.path);

	if (is_remote || code == -EIO)
		return mdrive->failed_opens++ * RETRY_S >= RECONNECT_GRACE_S;
	return code == -ENOENT || code == -ENODEV || code == -ENXIO || code == -ENOMEDIUM;
}

static void handle_open_failure(struct managed_drive *mdrive)
{
	int code = mdrive->open.completion.code;

	if (code == -ESTALE && mdrive->was_open) {
		replace_disk(mdrive);
		return;
	}
	report_open_failure(mdrive);
	if (mdrive->was_open)
		return;
	ev_timer_set(&mdrive->retry, RETRY_S, 0);
	ev_timer_start(mdrive->daemon->loop, &mdrive->retry);

	if (is_gone(mdrive, code) && !mdrive->failed_paused) {
		mdrive->failed_paused = true;
		managed_exports_fail_paused(mdrive);
	}
}

static void on_opened(struct message *message)
{
	struct managed_drive *mdrive =
		container_of(message, struct managed_drive, open.completion.message);

	mdrive->drive.problem = mdrive->open.completion.error;
	if (mdrive->open.completion.code == 0) {
		mdrive->drive.state = DRIVE_ONLINE;
		mdrive->drive.problem.text[0] = '\0';
		mdrive->drive.info = mdrive->open.info;
		if (mdrive->state == MANAGED_ACTIVE &&
		    (mdrive->was_open || *mdrive->reported_problem.text))
			daemon_report_change(mdrive->daemon, "drive \"%s\": online%s",
					     mdrive->drive.name,
					     mdrive->was_open ? " again, on the same disk" : "");
		mdrive->wants_revalidation = mdrive->was_open;
		mdrive->was_open = mdrive->wants_layout = mdrive->wants_exports = true;
	} else if (mdrive->state == MANAGED_ACTIVE && !mdrive->wants_open) {
		handle_open_failure(mdrive);
	}
	managed_drive_end_step(mdrive);
}

/* Once it has been open, any other disk is refused with -ESTALE. */
static void open_drive(struct managed_drive *mdrive)
{
	struct open_request *request = &mdrive->open;

	ev_timer_stop(mdrive->daemon->loop, &mdrive->retry);
	mdrive->layout_valid = false;
	*request = (struct open_request){ .read_only = mdrive->read_only,
					  .completion.message.run = on_opened };
	strlcpy(request->path, mdrive->drive.settings.path, sizeof(request->path));
	strlcpy(request->identity, mdrive->drive.info.identity, sizeof(request->identity));
	managed_drive_begin_step(mdrive);
	engine_open(mdrive->drive.engine, request);
}

static void retry(struct ev_loop *loop, ev_timer *timer, int events)
{
	struct managed_drive *mdrive = container_of(timer, struct managed_drive, retry);

	mdrive->wants_open = true;
	advance(mdrive);
}

static struct managed_drive *owner_of(struct job *job)
{
	return container_of(job, struct managed_drive, job);
}

static void start_job(struct managed_drive *mdrive, void (*work)(struct job *),
		      void (*done)(struct job *))
{
	mdrive->job = (struct job){ .work = work, .done = done };
	managed_drive_begin_step(mdrive);
	job_post(engine_worker(mdrive->drive.engine), &mdrive->job, &mdrive->daemon->mailbox);
}

static void read_layout(struct job *job)
{
	layout_read(&owner_of(job)->new_layout);
}

static void on_layout_read(struct job *job)
{
	struct managed_drive *mdrive = owner_of(job);

	free(mdrive->layout.partitions);
	mdrive->layout = mdrive->new_layout;
	mdrive->layout_valid = !mdrive->wants_layout;
	managed_drive_end_step(mdrive);
}

static void hold_queue(struct job *job)
{
	blockdev_hold_queue(&owner_of(job)->drive.info.attachment);
}

static void on_queue_held(struct job *job)
{
	managed_drive_end_step(owner_of(job));
}

static void warn_of_shared_disk(struct managed_drive *mdrive)
{
	struct managed_drive *other;

	TAILQ_FOREACH(other, &mdrive->daemon->managed_drives, link) {
		bool is_open = other != mdrive && other->state == MANAGED_ACTIVE &&
			       other->layout_valid && is_online(other);
		const char *disk =
			is_open ? layout_common_disk(&mdrive->layout, &other->layout) : nullptr;

		if (!disk || mdrive->warned_of_shared_disk)
			continue;
		mdrive->warned_of_shared_disk = other->warned_of_shared_disk = true;
		daemon_report_problem(
			mdrive->daemon, LOG_WARNING,
			"drives \"%s\" and \"%s\" are on the same disk, /dev/%s, and will seek against each other; make the disk one drive, with an export for each part",
			other->drive.name, mdrive->drive.name, disk);
	}
}

static void on_closed(struct message *message)
{
	struct managed_drive *mdrive = container_of(message, struct managed_drive, closed.message);
	struct daemon *daemon = mdrive->daemon;

	if (mdrive->closed.code) {
		daemon_report_problem(daemon, LOG_ERR, "drive \"%s\": %s", mdrive->drive.name,
				      mdrive->closed.error.text);
		daemon->flush_failed = true;
	}
	TAILQ_REMOVE(&daemon->managed_drives, mdrive, link);
	free(mdrive->layout.partitions);
	free(mdrive);
}

static bool test_and_clear(bool *flag)
{
	bool was_set = *flag;

	*flag = false;
	return was_set;
}

/* False if there was nothing to do. */
static bool take_next_step(struct managed_drive *mdrive)
{
	bool may_serve =
		mdrive->state == MANAGED_ACTIVE && is_online(mdrive) && mdrive->layout_valid;

	if (mdrive->state == MANAGED_REMOVED) {
		mdrive->closed.message.run = on_closed;
		managed_drive_begin_step(mdrive);
		drive_destroy(&mdrive->drive, &mdrive->closed);
	} else if (test_and_clear(&mdrive->wants_open) && !is_online(mdrive)) {
		open_drive(mdrive);
	} else if (test_and_clear(&mdrive->wants_layout) && is_online(mdrive)) {
		mdrive->new_layout = (struct layout){ .fd = mdrive->drive.info.fd,
						      .with_table = mdrive->needs_table };
		start_job(mdrive, read_layout, on_layout_read);
	} else if (may_serve && test_and_clear(&mdrive->wants_revalidation)) {
		managed_exports_revalidate(mdrive);
	} else if (may_serve && test_and_clear(&mdrive->wants_exports)) {
		warn_of_shared_disk(mdrive);
		managed_exports_add_missing(mdrive);
	} else if (test_and_clear(&mdrive->wants_hold) && is_online(mdrive) &&
		   mdrive->drive.info.attachment.diskseq) {
		start_job(mdrive, hold_queue, on_queue_held);
	} else {
		return false;
	}
	return true;
}

static void advance(struct managed_drive *mdrive)
{
	while (!mdrive->pending_steps && take_next_step(mdrive))
		continue;
	if (!mdrive->pending_steps)
		mdrive->awaited = false;
}

static void start_awaited(struct managed_drive *mdrive)
{
	mdrive->awaited = true;
	advance(mdrive);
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

struct managed_drive *managed_drive_create(struct daemon *daemon, const struct bioq_config *config,
					   const struct bioq_section *section,
					   struct bioq_error *error)
{
	struct managed_drive *mdrive = calloc(1, sizeof(*mdrive));

	bioq_fail(error, -ENOMEM, "out of memory");
	if (!mdrive ||
	    drive_init(&mdrive->drive, daemon, section->name, &section->values.drive, error)) {
		free(mdrive);
		return nullptr;
	}
	TAILQ_INIT(&mdrive->exports);
	mdrive->daemon = daemon;
	mdrive->read_only = has_only_readers(config, mdrive->drive.name);
	mdrive->needs_table = has_partitions(config, mdrive->drive.name);
	ev_init(&mdrive->retry, retry);
	TAILQ_INSERT_TAIL(&daemon->managed_drives, mdrive, link);
	return mdrive;
}

struct managed_drive *managed_drive_find(const struct daemon *daemon, const char *name,
					 enum managed_state state)
{
	struct managed_drive *mdrive;

	TAILQ_FOREACH(mdrive, &daemon->managed_drives, link)
		if (mdrive->state == state && strcmp(mdrive->drive.name, name) == 0)
			break;
	return mdrive;
}

const char *managed_drive_needs_reopen(const struct managed_drive *mdrive,
				       const struct bioq_config *config)
{
	const struct bioq_section *section =
		bioq_config_find(config, BIOQ_SCOPE_DRIVE, mdrive->drive.name);

	if (!section)
		return "name";

	struct bioq_drive_settings wanted = section->values.drive;

	/* A disk that was removed may come back under another path; its identity is checked. */
	if (mdrive->was_open && !is_online(mdrive))
		strlcpy(wanted.path, mdrive->drive.settings.path, sizeof(wanted.path));

	const struct bioq_setting *fixed =
		bioq_find_non_live_change(BIOQ_SCOPE_DRIVE, &mdrive->drive.settings, &wanted);

	if (fixed)
		return fixed->key;
	return mdrive->read_only && !has_only_readers(config, mdrive->drive.name) ? "read-only mode"
										  : nullptr;
}

void managed_drive_open(struct managed_drive *mdrive)
{
	mdrive->wants_open = true;
	start_awaited(mdrive);
}

void managed_drive_read_table(struct managed_drive *mdrive)
{
	mdrive->needs_table = mdrive->wants_layout = true;
	mdrive->layout_valid = false;
	start_awaited(mdrive);
}

void managed_drive_check_device(struct managed_drive *mdrive)
{
	drive_check_device(&mdrive->drive);
	mdrive->wants_hold = true;
	advance(mdrive);
}

void managed_drive_activate(struct managed_drive *mdrive)
{
	struct daemon *daemon = mdrive->daemon;

	if (mdrive->state == MANAGED_CANDIDATE) {
		mdrive->state = MANAGED_ACTIVE;
		TAILQ_INSERT_TAIL(&daemon->drives, &mdrive->drive, link);
		daemon_report_change(daemon, "drive \"%s\": added", mdrive->drive.name);
	}
	mdrive->needs_table = has_partitions(daemon->config, mdrive->drive.name);
	mdrive->wants_exports = true;
	managed_drive_open(mdrive);
}

void managed_drive_add(struct daemon *daemon, const struct bioq_section *section)
{
	struct bioq_error error;
	struct managed_drive *mdrive =
		managed_drive_create(daemon, daemon->config, section, &error);

	if (mdrive)
		managed_drive_activate(mdrive);
	else
		daemon_report_failure(daemon, "drive", section->name, &error);
}

void managed_drive_remove(struct managed_drive *mdrive)
{
	struct daemon *daemon = mdrive->daemon;
	struct managed_export *mexport;

	if (mdrive->state == MANAGED_REMOVED)
		return;
	TAILQ_FOREACH(mexport, &mdrive->exports, link)
		managed_export_remove(mexport);
	if (mdrive->state == MANAGED_ACTIVE) {
		TAILQ_REMOVE(&daemon->drives, &mdrive->drive, link);
		daemon_report_change(daemon, "drive \"%s\": removed", mdrive->drive.name);
	}
	mdrive->state = MANAGED_REMOVED;
	ev_timer_stop(daemon->loop, &mdrive->retry);
	start_awaited(mdrive);
}

bool managed_drives_idle(struct daemon *daemon)
{
	const struct managed_drive *mdrive;

	TAILQ_FOREACH(mdrive, &daemon->managed_drives, link)
		if (mdrive->awaited && monotonic_ns() - mdrive->step_began_ns < STEP_TIMEOUT_NS)
			return false;
	return true;
}

void managed_drives_stop_waiting(struct daemon *daemon)
{
	struct managed_drive *mdrive;

	TAILQ_FOREACH(mdrive, &daemon->managed_drives, link)
		if (test_and_clear(&mdrive->awaited))
			daemon_report_problem(
				daemon, LOG_WARNING,
				"drive \"%s\" has not answered for %.0f s; going on without waiting for it",
				mdrive->drive.name,
				(double)(monotonic_ns() - mdrive->step_began_ns) / NS_PER_S);
}
