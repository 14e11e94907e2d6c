#include "daemon/life.h"

#include <inttypes.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "daemon/export/nbd/server.h"
#include "daemon/listen.h"
#include "daemon/log.h"
#include "daemon/outlet.h"
#include "daemon/reconcile.h"
#include "daemon/reload.h"
#include "daemon/service.h"

/* A stop goes on for as long as the drives make progress, and for this long without any: more
 * than a spin-up, or the flush of a full cache. */
#define STOP_PATIENCE_NS (30 * NS_PER_S)
#define PULSE_S 1.0

struct life {
	struct daemon daemon;
	ev_io mail;
	ev_signal hangup, terminate, interrupt;
	ev_timer watchdog;
	ev_timer pulse; /* while starting and stopping */
	struct daemon_status status_told;

	bool failed;
	uint64_t progress;
	uint64_t stop_began_ns, progress_seen_ns;
};

static struct life *life_of(struct daemon *daemon)
{
	return container_of(daemon, struct life, daemon);
}

static void tell_new_status(struct life *life)
{
	struct daemon_status status = daemon_status(&life->daemon);

	if (strcmp(status.text, life->status_told.text) != 0)
		service_notify("STATUS=%s", status.text);
	life->status_told = status;
}

static void note_life(struct drive *drive, void *unused)
{
}

/* A drive's thread never waits for its disk, so one that does not answer is a fault of ours. */
static void feed_watchdog(struct ev_loop *loop, ev_timer *timer, int events)
{
	struct life *life = container_of(timer, struct life, watchdog);
	struct drive *drive;

	TAILQ_FOREACH(drive, &life->daemon.drives, link) {
		if (!drive_call(drive, note_life, nullptr)) {
			log_line(LOG_ERR, "drive \"%s\": its thread does not answer", drive->name);
			return;
		}
	}
	service_notify("WATCHDOG=1");
}

static void add_drive_time(struct drive *drive, void *sum)
{
	struct bioq_sched_report report;

	bioq_sched_report(drive->sched, &report, loop_clock(&drive->loop));
	*(uint64_t *)sum += report.load.busy_ns;
}

/* A number that changes whenever a drive finishes a request, or a bay a step. */
static uint64_t measure_progress(struct daemon *daemon)
{
	uint64_t sum = 0;
	struct bay *bay;

	TAILQ_FOREACH(bay, &daemon->bays, link) {
		sum += bay->step_began_ns + bay->steps_under_way;
		if (bay->drive)
			drive_call(bay->drive, add_drive_time, &sum);
	}
	return sum;
}

static void abandon_drives(struct daemon *daemon)
{
	const struct bay *bay;

	TAILQ_FOREACH(bay, &daemon->bays, link)
		log_line(LOG_ERR, "drive \"%s\" has not finished; stopping without %s", bay->name,
			 bay->was_open
				 ? "its last flush, so writes that no client flushed may be lost"
				 : "it");
	if (daemon->control)
		control_stop(daemon);
	log_stop();
	_exit(EXIT_FAILURE);
}

static void pulse(struct ev_loop *loop, ev_timer *timer, int events)
{
	struct life *life = container_of(timer, struct life, pulse);
	uint64_t progress = measure_progress(&life->daemon);

	if (progress != life->progress) {
		life->progress = progress;
		life->progress_seen_ns = monotonic_ns();
		service_notify("EXTEND_TIMEOUT_USEC=%" PRIu64, 2 * STOP_PATIENCE_NS / NS_PER_US);
	} else if (life->daemon.phase == DAEMON_STOPPING &&
		   monotonic_ns() - life->progress_seen_ns > STOP_PATIENCE_NS) {
		abandon_drives(&life->daemon);
	}
}

static bool has_no_bays(struct daemon *daemon)
{
	return TAILQ_EMPTY(&daemon->bays);
}

/* The control socket goes last, so that a trace sees the last requests. */
static void finish_stopping(struct daemon *daemon)
{
	if (daemon->control)
		control_stop(daemon);
	ev_break(daemon->loop, EVBREAK_ALL);
}

static void stop(struct daemon *daemon)
{
	struct life *life = life_of(daemon);
	struct bay *bay;

	daemon->phase = DAEMON_STOPPING;
	daemon->flush_failed = false;
	service_notify("STOPPING=1\nSTATUS=finishing requests and flushing the drives");
	reload_end(daemon);
	TAILQ_FOREACH(bay, &daemon->bays, link)
		bay_retire(bay);
	nbd_server_stop(daemon);
	life->stop_began_ns = life->progress_seen_ns = monotonic_ns();
	ev_timer_again(daemon->loop, &life->pulse);
	daemon_wait(daemon, has_no_bays, finish_stopping);
}

static void fail_to_start(struct daemon *daemon, const struct bioq_error *untold)
{
	if (untold)
		log_line(LOG_ERR, "%s", untold->text);
	life_of(daemon)->failed = true;
	stop(daemon);
}

/* One bad drive of many is only reported.  With a file, even the only one may yet turn up. */
static bool is_hopeless(const struct daemon *daemon)
{
	unsigned wanted = 0;

	if (!daemon->config->file)
		return TAILQ_EMPTY(&daemon->exports);
	BIOQ_SECTION_FOREACH(section, daemon->config, BIOQ_SCOPE_EXPORT)
		wanted++;
	return wanted && daemon->refused_exports >= wanted;
}

static void become_ready(struct life *life)
{
	struct daemon *daemon = &life->daemon;
	const struct outlet *outlet;
	const struct bay *bay;

	daemon->phase = DAEMON_RUNNING;
	ev_timer_stop(daemon->loop, &life->pulse);
	TAILQ_FOREACH(bay, &daemon->bays, link)
		TAILQ_FOREACH(outlet, &bay->outlets, link)
			outlet_announce(outlet);
	life->status_told = daemon_status(daemon);
	log_line(LOG_INFO, "ready: %s", life->status_told.text);
	service_notify("READY=1\nSTATUS=%s", life->status_told.text);
	reload_resume(daemon);
}

static int check_control(const struct daemon *daemon, struct bioq_error *error)
{
	const struct listen_options options = { .address = daemon->settings.control,
						.group = daemon->settings.group };

	return listener_check(daemon->loop, &options, false, error);
}

static bool control_is_optional(const struct bioq_config *config)
{
	struct bioq_error unused;
	const struct bioq_setting *control =
		bioq_setting_find("control", BIOQ_DAEMON_KEYS, &unused);

	return !config->file &&
	       bioq_section_origin(config->daemon, control)->source == BIOQ_SOURCE_DEFAULT;
}

/* The sockets come last: whoever finds one finds the exports behind it. */
static void open_sockets(struct daemon *daemon)
{
	struct bioq_error error, no_control = { "" };
	struct bay *bay;

	bays_stop_waiting(daemon);
	daemon_sort(daemon);
	if (!is_hopeless(daemon) && nbd_server_start(daemon, &error)) {
		fail_to_start(daemon, &error);
		return;
	}
	TAILQ_FOREACH(bay, &daemon->bays, link)
		outlets_publish_on_nbd(bay);
	if (is_hopeless(daemon)) {
		fail_to_start(daemon, nullptr);
		return;
	}
	if (control_is_optional(daemon->config) && check_control(daemon, &no_control))
		*daemon->settings.control = '\0';
	if (control_start(daemon, &error)) {
		fail_to_start(daemon, &error);
		return;
	}
	if (!*daemon->settings.control)
		log_line(LOG_NOTICE, "running without a control socket (see --control): %s",
			 no_control.text);
	become_ready(life_of(daemon));
}

/* With one drive on the command line, there is nothing to go on with while it spins up. */
static bool drives_are_ready(struct daemon *daemon)
{
	const struct bay *only = TAILQ_FIRST(&daemon->bays);

	return daemon->config->file ? bays_settled(daemon) : !only || !only->awaited;
}

static void start(struct daemon *daemon, struct bioq_config *config)
{
	struct bioq_error error;

	daemon->settings = config->daemon->values.daemon;
	ev_timer_again(daemon->loop, &life_of(daemon)->pulse);

	/* A second daemon must give up before it has touched the first one's drives or devices. */
	if ((!control_is_optional(config) && check_control(daemon, &error)) ||
	    reconcile_commit(daemon, config, &error)) {
		bioq_config_free(config);
		fail_to_start(daemon, &error);
		return;
	}
	daemon_wait(daemon, drives_are_ready, open_sockets);
}

static void take_mail(struct ev_loop *loop, ev_io *watcher, int events)
{
	struct life *life = container_of(watcher, struct life, mail);
	enum daemon_phase phase = life->daemon.phase;

	mailbox_deliver(&life->daemon.mailbox);
	if (phase != DAEMON_STARTING && phase != DAEMON_STOPPING && service_is_supervised())
		tell_new_status(life);
}

/* Ctrl-C pressed again means "now".  Two signals in quick succession are one, sent twice. */
static void take_signal(struct ev_loop *loop, ev_signal *watcher, int events)
{
	struct daemon *daemon = watcher->data;

	if (watcher->signum == SIGHUP)
		reload_request(daemon, nullptr);
	else if (daemon->phase != DAEMON_STOPPING)
		stop(daemon);
	else if (watcher->signum == SIGINT &&
		 monotonic_ns() - life_of(daemon)->stop_began_ns > NS_PER_S)
		abandon_drives(daemon);
}

static void watch_signal(struct daemon *daemon, ev_signal *watcher, int number)
{
	ev_signal_init(watcher, take_signal, number);
	watcher->data = daemon;
	ev_signal_start(daemon->loop, watcher);
}

static void watch_events(struct life *life)
{
	struct daemon *daemon = &life->daemon;

	ev_io_init(&life->mail, take_mail, daemon->mailbox.fd, EV_READ);
	ev_io_start(daemon->loop, &life->mail);
	watch_signal(daemon, &life->hangup, SIGHUP);
	watch_signal(daemon, &life->terminate, SIGTERM);
	watch_signal(daemon, &life->interrupt, SIGINT);
	ev_timer_init(&life->pulse, pulse, 0, PULSE_S);
	ev_timer_init(&life->watchdog, feed_watchdog, 0, (double)service_watchdog_ns() / 3e9);
	ev_timer_again(daemon->loop, &life->watchdog);
}

int life_run(const struct options *options)
{
	struct life life = { .daemon.ublk_also_by_nbd = options->ublk_also_by_nbd };
	struct daemon *daemon = &life.daemon;

	TAILQ_INIT(&daemon->drives);
	TAILQ_INIT(&daemon->exports);
	TAILQ_INIT(&daemon->bays);

	/* With epoll, libev would touch a socket again after it has gone to a drive's thread. */
	daemon->loop = ev_loop_new(EVBACKEND_POLL | EVFLAG_SIGNALFD | EVFLAG_NOENV);
	if (!daemon->loop || mailbox_init(&daemon->mailbox) || reload_init(daemon)) {
		log_line(LOG_ERR, "out of memory or open files; raise the limits");
		return EXIT_FAILURE;
	}
	watch_events(&life);
	start(daemon, options->config);
	ev_run(daemon->loop, 0);

	ev_loop_destroy(daemon->loop);
	mailbox_destroy(&daemon->mailbox);
	bioq_config_free(daemon->config);
	bioq_config_free(daemon->written);
	return life.failed || daemon->flush_failed ? EXIT_FAILURE : EXIT_SUCCESS;
}
