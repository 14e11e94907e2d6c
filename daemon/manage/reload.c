#include "daemon/manage/reload.h"

#include <inttypes.h>
#include <stdlib.h>

#include "daemon/event/log.h"
#include "daemon/listen/systemd.h"
#include "daemon/manage/managed_drive.h"
#include "daemon/manage/reconcile.h"
#include "lib/json_helpers.h"

/* A client that has just left, or udev looking at a device, makes an export seem in use. */
static constexpr uint64_t IN_USE_GRACE_NS = 500 * NS_PER_MS;

/* The check of a ublk device may have to wait for its disk to spin up. */
static constexpr uint64_t USAGE_CHECK_TIMEOUT_NS = 30 * NS_PER_S;

struct caller {
	reload_callback *done;
	void *context;
	STAILQ_ENTRY(caller) link;
};

STAILQ_HEAD(callers, caller);

struct reload {
	struct daemon *daemon;
	bool wanted;
	struct callers waiting; /* for the next reload */
	struct callers served;	/* by the one under way */
	uint64_t check_began_ns;
	bool loading;

	/* The worker's while `loading`. */
	struct job job;
	const char *file;
	struct candidate candidate;
	int code;
	struct bioq_error error;
};

/* A reply may bring in the caller's next command, so the list is emptied first. */
static void answer(struct callers *callers, struct json_object *result,
		   const struct bioq_error *error)
{
	struct caller *caller = STAILQ_FIRST(callers), *next;

	STAILQ_INIT(callers);
	for (; caller; caller = next) {
		caller->done(caller->context, json_object_get(result), error);
		next = STAILQ_NEXT(caller, link);
		free(caller);
	}
	json_object_put(result);
}

static void free_attempt(struct daemon *daemon)
{
	struct candidate *candidate = &daemon->reload->candidate;

	json_object_put(daemon->changes);
	json_object_put(daemon->problems);
	daemon->changes = daemon->problems = nullptr;
	bioq_config_free(candidate->config);
	free(candidate->endpoints);
	*candidate = (struct candidate){};
}

static void finish(struct daemon *daemon)
{
	struct reload *reload = daemon->reload;

	managed_drives_stop_waiting(daemon);
	daemon_sort(daemon);

	struct json_object *result = reload->code ? nullptr : json_object_new_object();

	if (result) {
		put_member(result, "changes", json_object_get(daemon->changes));
		put_member(result, "problems", json_object_get(daemon->problems));
		log_line(LOG_INFO, "reloaded");
	} else {
		log_line(LOG_ERR, "reload refused, nothing changed: %s", reload->error.text);
	}
	free_attempt(daemon);
	systemd_notify("READY=1\nSTATUS=%s", daemon_status(daemon).text);
	answer(&reload->served, result, &reload->error);
	daemon->phase = DAEMON_RUNNING;
	reload_resume(daemon);
}

static void commit_or_abort(struct daemon *daemon)
{
	struct reload *reload = daemon->reload;

	if (!reload->code)
		reload->code = reconcile_commit(daemon, reload->candidate.config, &reload->error);
	if (reload->code)
		reconcile_abort(daemon);
	else
		reload->candidate.config = nullptr;
	daemon_wait(daemon, managed_drives_idle, finish);
}

static bool is_checked(struct daemon *daemon)
{
	struct reload *reload = daemon->reload;

	if (!managed_drives_idle(daemon))
		return false;
	if (!reload->check_began_ns)
		reload->check_began_ns = monotonic_ns();
	reload->code =
		reconcile_check(daemon, &reload->candidate, reload->check_began_ns, &reload->error);

	uint64_t waited_ns = monotonic_ns() - reload->check_began_ns;

	if (reload->code == -EINPROGRESS)
		return waited_ns >= USAGE_CHECK_TIMEOUT_NS;
	return reload->code != -EBUSY || waited_ns >= IN_USE_GRACE_NS;
}

static void load(struct job *job)
{
	struct reload *reload = container_of(job, struct reload, job);
	struct candidate *candidate = &reload->candidate;

	if (reload->file)
		reload->code = bioq_config_load(&candidate->config, reload->file, &reload->error);
	else
		reload->code =
			candidate->config ? 0 : bioq_fail(&reload->error, -ENOMEM, "out of memory");
	if (!reload->code)
		reload->code = reconcile_look_up(candidate, &reload->error);
}

static void on_loaded(struct job *job)
{
	struct reload *reload = container_of(job, struct reload, job);
	struct daemon *daemon = reload->daemon;

	reload->loading = false;
	if (daemon->phase == DAEMON_STOPPING) {
		reload_end(daemon);
		return;
	}
	if (!reload->code)
		reload->code = reconcile_prepare(daemon, reload->candidate.config, &reload->error);
	if (reload->code)
		commit_or_abort(daemon);
	else
		daemon_wait(daemon, is_checked, commit_or_abort);
}

void reload_resume(struct daemon *daemon)
{
	struct reload *reload = daemon->reload;

	if (!reload->wanted || daemon->phase != DAEMON_RUNNING)
		return;
	reload->wanted = false;
	reload->check_began_ns = 0;
	STAILQ_CONCAT(&reload->served, &reload->waiting);
	daemon->phase = DAEMON_RELOADING;
	daemon->changes = json_object_new_array();
	daemon->problems = json_object_new_array();
	systemd_notify("RELOADING=1\nMONOTONIC_USEC=%" PRIu64, monotonic_ns() / NS_PER_US);

	/* The command line cannot change, but a reload still reopens a drive that has gone. */
	reload->file = daemon->config->file;
	if (!reload->file)
		reload->candidate.config = bioq_config_clone(daemon->loaded_config);
	reload->loading = true;
	reload->job = (struct job){ .work = load, .done = on_loaded };
	daemon_run_blocking(daemon, &reload->job);
}

static const struct bioq_error stopping = { "bioqd is stopping" };

void reload_request(struct daemon *daemon, reload_callback *done, void *context)
{
	bool is_stopping = daemon->phase == DAEMON_STOPPING;
	struct caller *caller = done && !is_stopping ? malloc(sizeof(*caller)) : nullptr;

	if (caller) {
		*caller = (struct caller){ .done = done, .context = context };
		STAILQ_INSERT_TAIL(&daemon->reload->waiting, caller, link);
	} else if (done) {
		done(context, nullptr,
		     is_stopping ? &stopping : &(struct bioq_error){ "out of memory" });
		return;
	}
	if (is_stopping)
		return;
	daemon->reload->wanted = true;
	reload_resume(daemon);
}

int reload_init(struct daemon *daemon)
{
	daemon->reload = calloc(1, sizeof(*daemon->reload));
	if (!daemon->reload)
		return -ENOMEM;
	daemon->reload->daemon = daemon;
	STAILQ_INIT(&daemon->reload->waiting);
	STAILQ_INIT(&daemon->reload->served);
	return 0;
}

void reload_end(struct daemon *daemon)
{
	struct reload *reload = daemon->reload;

	answer(&reload->served, nullptr, &stopping);
	answer(&reload->waiting, nullptr, &stopping);
	if (reload->loading)
		return;
	free_attempt(daemon);
	daemon->reload = nullptr;
	free(reload);
}
