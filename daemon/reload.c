#include "daemon/reload.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>

#include "daemon/bay.h"
#include "daemon/commands.h"
#include "daemon/log.h"
#include "daemon/reconcile.h"
#include "daemon/service.h"

/* A client that has just left, or udev looking at a device, makes an export seem in use. */
#define IN_USE_GRACE_NS (500 * NS_PER_MS)

struct caller {
	struct control_call *call;
	STAILQ_ENTRY(caller) link;
};

STAILQ_HEAD(callers, caller);

struct reload {
	bool wanted;
	struct callers waiting; /* for the next reload */
	struct callers served;	/* by the one under way */
	struct bioq_config *candidate;
	uint64_t grace_ends_ns;
	int code;
	struct bioq_error error;
};

static struct json_object *make_answer(const struct daemon *daemon)
{
	struct json_object *answer = json_object_new_object();

	json_object_object_add(answer, "changes", json_object_get(daemon->changes));
	json_object_object_add(answer, "problems", json_object_get(daemon->problems));
	return answer;
}

/* A reply may bring in the caller's next command, so the list is emptied first. */
static void answer(struct callers *callers, struct json_object *result,
		   const struct bioq_error *error)
{
	struct caller *caller = STAILQ_FIRST(callers), *next;

	STAILQ_INIT(callers);
	for (; caller; caller = next) {
		if (result)
			control_reply(caller->call, json_object_get(result));
		else
			control_refuse(caller->call, error);
		next = STAILQ_NEXT(caller, link);
		free(caller);
	}
	json_object_put(result);
}

static void forget_attempt(struct daemon *daemon)
{
	json_object_put(daemon->changes);
	json_object_put(daemon->problems);
	daemon->changes = daemon->problems = nullptr;
	bioq_config_free(daemon->reload->candidate);
	daemon->reload->candidate = nullptr;
}

static void finish(struct daemon *daemon)
{
	struct reload *reload = daemon->reload;

	bays_stop_waiting(daemon);
	daemon_sort(daemon);

	struct json_object *result = reload->code ? nullptr : make_answer(daemon);

	if (result)
		log_line(LOG_INFO, "reloaded");
	else
		log_line(LOG_ERR, "reload refused, nothing changed: %s", reload->error.text);
	forget_attempt(daemon);
	service_notify("READY=1\nSTATUS=%s", daemon_status(daemon).text);
	answer(&reload->served, result, &reload->error);
	daemon->phase = DAEMON_RUNNING;
	reload_resume(daemon);
}

static void conclude(struct daemon *daemon)
{
	struct reload *reload = daemon->reload;

	if (!reload->code)
		reload->code = reconcile_commit(daemon, reload->candidate, &reload->error);
	if (reload->code)
		reconcile_abandon(daemon);
	else
		reload->candidate = nullptr;
	daemon_wait(daemon, bays_settled, finish);
}

static bool has_verdict(struct daemon *daemon)
{
	struct reload *reload = daemon->reload;

	if (!bays_settled(daemon))
		return false;
	if (reload->grace_ends_ns == 0)
		reload->grace_ends_ns = monotonic_ns() + IN_USE_GRACE_NS;
	reload->code = reconcile_check(daemon, reload->candidate, &reload->error);
	return reload->code != -EBUSY || monotonic_ns() >= reload->grace_ends_ns;
}

/* The command line cannot change, but a reload still brings back a drive that vanished. */
static int read_candidate(struct daemon *daemon, struct reload *reload)
{
	if (daemon->config->file)
		return bioq_config_load(&reload->candidate, daemon->config->file, &reload->error);
	reload->candidate = bioq_config_clone(daemon->written);
	return reload->candidate ? 0 : bioq_fail(&reload->error, -ENOMEM, "out of memory");
}

void reload_resume(struct daemon *daemon)
{
	struct reload *reload = daemon->reload;

	if (!reload->wanted || daemon->phase != DAEMON_RUNNING)
		return;
	reload->wanted = false;
	reload->grace_ends_ns = 0;
	STAILQ_CONCAT(&reload->served, &reload->waiting);
	daemon->phase = DAEMON_RELOADING;
	daemon->changes = json_object_new_array();
	daemon->problems = json_object_new_array();
	service_notify("RELOADING=1\nMONOTONIC_USEC=%" PRIu64, monotonic_ns() / NS_PER_US);

	reload->code = read_candidate(daemon, reload);
	if (!reload->code)
		reload->code = reconcile_scout(daemon, reload->candidate, &reload->error);
	if (reload->code)
		conclude(daemon);
	else
		daemon_wait(daemon, has_verdict, conclude);
}

static const struct bioq_error stopping = { "bioqd is stopping" };

void reload_request(struct daemon *daemon, struct control_call *call)
{
	struct reload *reload = daemon->reload;
	struct caller *caller = reload && call ? malloc(sizeof(*caller)) : nullptr;

	if (call && !caller) {
		control_refuse(call, reload ? &(struct bioq_error){ "out of memory" } : &stopping);
		return;
	}
	if (!reload)
		return;
	if (caller) {
		caller->call = call;
		STAILQ_INSERT_TAIL(&reload->waiting, caller, link);
	}
	reload->wanted = true;
	reload_resume(daemon);
}

void command_reload(struct daemon *daemon, struct control_call *call, struct json_object *request)
{
	reload_request(daemon, call);
}

int reload_init(struct daemon *daemon)
{
	daemon->reload = calloc(1, sizeof(*daemon->reload));
	if (!daemon->reload)
		return -ENOMEM;
	STAILQ_INIT(&daemon->reload->waiting);
	STAILQ_INIT(&daemon->reload->served);
	return 0;
}

void reload_end(struct daemon *daemon)
{
	struct reload *reload = daemon->reload;

	forget_attempt(daemon);
	daemon->reload = nullptr;
	answer(&reload->served, nullptr, &stopping);
	answer(&reload->waiting, nullptr, &stopping);
	free(reload);
}
