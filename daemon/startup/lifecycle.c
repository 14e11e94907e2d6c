#include "daemon/startup/lifecycle.h"

#include <inttypes.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "daemon/control/control.h"
#include "daemon/event/log.h"
#include "daemon/export/nbd/server.h"
#include "daemon/listen/listener.h"
#include "daemon/listen/systemd.h"
#include "daemon/manage/managed_export.h"
#include "daemon/manage/reconcile.h"
#include "daemon/manage/reload.h"
#include "daemon/manage/uevent.h"

/* A stop goes on for as long as the drives make progress, and for this long without any: more
 * than a spin-up, or the flush of a full cache. */
static constexpr uint64_t STOP_TIMEOUT_NS = 30 * NS_PER_S;
static constexpr double PROGRESS_INTERVAL_S = 1.0;

static const int SIGNALS[] = { SIGHUP, SIGTERM, SIGINT, SIGURG };

struct lifecycle {
	struct daemon daemon;
	ev_io mail, uevents;
	ev_signal signals[ARRAY_SIZE(SIGNALS)];
	ev_timer watchdog;
	ev_timer progress_timer; /* while starting and stopping */
	struct daemon_status notified_status;

	bool failed;
	uint64_t progress;
	uint64_t stop_began_ns, progress_seen_ns;
};

static struct lifecycle *lifecycle_of(struct daemon *daemon)
{
	return container_of(daemon, struct lifecycle, daemon);
}

static void notify_status(struct lifecycle *lifecycle)
{
	struct daemon_status status = daemon_status(&lifecycle->daemon);

	if (strcmp(status.text, lifecycle->notified_status.text) != 0)
		systemd_notify("STATUS=%s", status.text);
	lifecycle->notified_status = status;
}

/* A drive's thread never waits for its disk, so the watchdog ignores hung disks. */
static void feed_watchdog(struct ev_loop *loop, ev_timer *timer, int events)
{
	struct lifecycle *lifecycle = container_of(timer, struct lifecycle, watchdog);
	struct drive *drive;

	TAILQ_FOREACH(drive, &lifecycle->daemon.drives, link) {
		drive_ping(drive);
		if (drive_is_stuck(drive)) {
			log_line(LOG_ERR, "drive \"%s\": its thread does not answer", drive->name);
			return;
		}
	}
	systemd_notify("WATCHDOG=1");
}

/* A number that changes whenever a drive finishes a request, or a step. */
static uint64_t measure_progress(struct daemon *daemon)
{
	uint64_t sum = 0;
	struct managed_drive *mdrive;

	TAILQ_FOREACH(mdrive, &daemon->managed_drives, link) {
		sum += mdrive->step_began_ns + mdrive->pending_steps + mdrive->drive.busy_ns;
		drive_ping(&mdrive->drive);
	}
	return sum;
}

static int exit_status(const struct lifecycle *lifecycle)
{
	return lifecycle->failed || lifecycle->daemon.flush_failed ? EXIT_FAILURE : EXIT_SUCCESS;
}

/* For when a thread hangs, and so can be neither joined nor left to run. */
[[noreturn]] static void exit_now(int status)
{
	log_stop();
	_exit(status);
}

static void exit_without_drives(struct daemon *daemon)
{
	const struct managed_drive *mdrive;

	TAILQ_FOREACH(mdrive, &daemon->managed_drives, link)
		log_line(LOG_ERR, "drive \"%s\" has not finished; stopping without %s",
			 mdrive->drive.name,
			 mdrive->was_open
				 ? "its last flush, so writes that no client flushed may be lost"
				 : "it");
	control_stop(daemon);
	exit_now(EXIT_FAILURE);
}

static void check_progress(struct ev_loop *loop, ev_timer *timer, int events)
{
	struct lifecycle *lifecycle = container_of(timer, struct lifecycle, progress_timer);
	uint64_t progress = measure_progress(&lifecycle->daemon);

	if (progress != lifecycle->progress) {
		lifecycle->progress = progress;
		lifecycle->progress_seen_ns = monotonic_ns();
		systemd_notify("EXTEND_TIMEOUT_USEC=%" PRIu64, 2 * STOP_TIMEOUT_NS / NS_PER_US);
	} else if (lifecycle->daemon.phase == DAEMON_STOPPING &&
		   monotonic_ns() - lifecycle->progress_seen_ns > STOP_TIMEOUT_NS) {
		exit_without_drives(&lifecycle->daemon);
	}
}

static bool has_no_drives(struct daemon *daemon)
{
	return TAILQ_EMPTY(&daemon->managed_drives);
}

/* The control socket goes last, so that a trace sees the last requests. */
static void finish_stopping(struct daemon *daemon)
{
	control_stop(daemon);
	if (daemon->reload) /* the worker still waits for the file, or for a name server */
		exit_now(exit_status(lifecycle_of(daemon)));
	ev_break(daemon->loop, EVBREAK_ALL);
}

static void stop(struct daemon *daemon)
{
	struct lifecycle *lifecycle = lifecycle_of(daemon);
	struct managed_drive *mdrive;

	daemon->phase = DAEMON_STOPPING;
	daemon->flush_failed = false;
	systemd_notify("STOPPING=1\nSTATUS=finishing requests and flushing the drives");
	reload_end(daemon);
	TAILQ_FOREACH(mdrive, &daemon->managed_drives, link)
		managed_drive_remove(mdrive);
	nbd_server_stop(daemon);
	lifecycle->stop_began_ns = lifecycle->progress_seen_ns = monotonic_ns();
	ev_timer_again(daemon->loop, &lifecycle->progress_timer);
	daemon_wait(daemon, has_no_drives, finish_stopping);
}

static void fail_to_start(struct daemon *daemon, const struct bioq_error *error)
{
	if (error)
		log_line(LOG_ERR, "%s", error->text);
	lifecycle_of(daemon)->failed = true;
	stop(daemon);
}

/* One bad drive of many is only reported.  With a configuration file, even the only one may appear
 * later; but not if it could not be given a thread and an io_uring. */
static bool has_nothing_to_serve(const struct daemon *daemon)
{
	const struct bioq_config *config = daemon->config;
	unsigned wanted = 0;

	if (!config->file)
		return TAILQ_EMPTY(&daemon->exports);
	if (TAILQ_EMPTY(&daemon->drives) && !TAILQ_EMPTY(&config->sections[BIOQ_SCOPE_DRIVE]))
		return true;
	BIOQ_SECTION_FOREACH(section, config, BIOQ_SCOPE_EXPORT)
		wanted++;
	return wanted && daemon->refused_exports >= wanted;
}

static void become_ready(struct lifecycle *lifecycle)
{
	struct daemon *daemon = &lifecycle->daemon;
	const struct managed_export *mexport;
	const struct managed_drive *mdrive;

	daemon->phase = DAEMON_RUNNING;
	listeners_defer(daemon->loop, false);
	ev_timer_stop(daemon->loop, &lifecycle->progress_timer);
	TAILQ_FOREACH(mdrive, &daemon->managed_drives, link)
		TAILQ_FOREACH(mexport, &mdrive->exports, link)
			managed_export_announce(mexport);
	lifecycle->notified_status = daemon_status(daemon);
	log_line(LOG_INFO, "ready: %s", lifecycle->notified_status.text);
	systemd_notify("READY=1\nSTATUS=%s", lifecycle->notified_status.text);
	reload_resume(daemon);
}

static int check_control(const struct daemon *daemon, struct bioq_error *error)
{
	const struct endpoint endpoint =
		endpoint_resolve(daemon->settings.control, "", daemon->settings.group);

	return listener_check(daemon->loop, &(struct listen_options){ .endpoint = &endpoint },
			      false, error);
}

static bool control_is_optional(const struct bioq_config *config)
{
	struct bioq_error unused;
	const struct bioq_setting *control =
		bioq_setting_find("control", BIOQ_DAEMON_KEYS, &unused);

	return !config->file &&
	       bioq_section_origin(config->daemon, control)->source == BIOQ_SOURCE_DEFAULT;
}

static int open_control(struct daemon *daemon, struct bioq_error *error)
{
	if (control_is_optional(daemon->config) && check_control(daemon, error)) {
		log_line(LOG_NOTICE, "running without a control socket (see --control): %s",
			 error->text);
		*daemon->settings.control = '\0';
	}
	return control_start(daemon, error);
}

/* Whoever sees a socket or a device appear must find the rest ready.  So the sockets come last,
 * unless there will be a device: then they come first, and their clients wait until the end. */
static bool sockets_come_first(const struct bioq_config *config)
{
	BIOQ_SECTION_FOREACH(section, config, BIOQ_SCOPE_EXPORT)
		if (section->values.export.via == BIOQ_VIA_UBLK)
			return true;
	return false;
}

static void finish_starting(struct daemon *daemon)
{
	struct bioq_error error;
	struct managed_drive *mdrive;

	managed_drives_stop_waiting(daemon);
	daemon_sort(daemon);
	if (!daemon->nbd) {
		if (!has_nothing_to_serve(daemon) && nbd_server_start(daemon, &error)) {
			fail_to_start(daemon, &error);
			return;
		}
		TAILQ_FOREACH(mdrive, &daemon->managed_drives, link)
			managed_exports_publish_on_nbd(mdrive);
	}
	if (has_nothing_to_serve(daemon))
		fail_to_start(daemon, nullptr);
	else if (!daemon->control && open_control(daemon, &error))
		fail_to_start(daemon, &error);
	else
		become_ready(lifecycle_of(daemon));
}

/* With one drive on the command line, there is nothing to go on with while it spins up. */
static bool drives_are_ready(struct daemon *daemon)
{
	const struct managed_drive *only = TAILQ_FIRST(&daemon->managed_drives);

	return daemon->config->file ? managed_drives_idle(daemon) : !only || !only->awaited;
}

static void start(struct daemon *daemon, struct bioq_config *config)
{
	struct bioq_error error;

	daemon->settings = config->daemon->values.daemon;
	ev_timer_again(daemon->loop, &lifecycle_of(daemon)->progress_timer);

	/* A second daemon must give up before it has touched the first one's drives or devices. */
	if ((!control_is_optional(config) && check_control(daemon, &error)) ||
	    reconcile_commit(daemon, config, &error)) {
		bioq_config_free(config);
		fail_to_start(daemon, &error);
		return;
	}
	listeners_defer(daemon->loop, true);
	if (sockets_come_first(config) &&
	    (nbd_server_start(daemon, &error) || open_control(daemon, &error)))
		fail_to_start(daemon, &error);
	else
		daemon_wait(daemon, drives_are_ready, finish_starting);
}

static void on_mail(struct ev_loop *loop, ev_io *watcher, int events)
{
	struct lifecycle *lifecycle = container_of(watcher, struct lifecycle, mail);
	enum daemon_phase phase = lifecycle->daemon.phase;

	mailbox_deliver(&lifecycle->daemon.mailbox);
	if (phase != DAEMON_STARTING && phase != DAEMON_STOPPING && systemd_is_supervising())
		notify_status(lifecycle);
}

static bool has_connections(const struct managed_drive *mdrive)
{
	const struct managed_export *mexport;

	TAILQ_FOREACH(mexport, &mdrive->exports, link)
		if (export_connections(&mexport->export))
			return true;
	return false;
}

/* Only between reloads, which count on their drives staying. */
static void close_remote_drives(struct daemon *daemon)
{
	struct managed_drive *mdrive;

	TAILQ_FOREACH(mdrive, &daemon->managed_drives, link)
		if (daemon->phase == DAEMON_RUNNING &&
		    backend_is_remote(mdrive->drive.settings.path) && !has_connections(mdrive))
			managed_drive_remove(mdrive);
}

/* Ctrl-C pressed again means "now".  Two signals in quick succession are one, sent twice. */
static void on_signal(struct ev_loop *loop, ev_signal *watcher, int events)
{
	struct daemon *daemon = watcher->data;

	if (watcher->signum == SIGHUP)
		reload_request(daemon, nullptr, nullptr);
	else if (watcher->signum == SIGURG)
		close_remote_drives(daemon);
	else if (daemon->phase != DAEMON_STOPPING)
		stop(daemon);
	else if (watcher->signum == SIGINT &&
		 monotonic_ns() - lifecycle_of(daemon)->stop_began_ns > NS_PER_S)
		exit_without_drives(daemon);
}

static void watch_events(struct lifecycle *lifecycle)
{
	struct daemon *daemon = &lifecycle->daemon;

	ev_io_init(&lifecycle->mail, on_mail, daemon->mailbox.fd, EV_READ);
	ev_io_start(daemon->loop, &lifecycle->mail);
	uevent_start(daemon, &lifecycle->uevents);
	for (size_t i = 0; i < ARRAY_SIZE(SIGNALS); i++) {
		ev_signal_init(&lifecycle->signals[i], on_signal, SIGNALS[i]);
		lifecycle->signals[i].data = daemon;
		ev_signal_start(daemon->loop, &lifecycle->signals[i]);
	}
	ev_timer_init(&lifecycle->progress_timer, check_progress, 0, PROGRESS_INTERVAL_S);
	ev_timer_init(&lifecycle->watchdog, feed_watchdog, 0, (double)systemd_watchdog_ns() / 3e9);
	ev_timer_again(daemon->loop, &lifecycle->watchdog);
}

int lifecycle_run(const struct options *options)
{
	struct lifecycle lifecycle = { .daemon.ublk_also_by_nbd = options->ublk_also_by_nbd };
	struct daemon *daemon = &lifecycle.daemon;

	TAILQ_INIT(&daemon->drives);
	TAILQ_INIT(&daemon->exports);
	TAILQ_INIT(&daemon->managed_drives);

	/* With epoll, libev would touch a socket again after it has gone to a drive's thread. */
	daemon->loop = ev_loop_new(EVBACKEND_POLL | EVFLAG_SIGNALFD | EVFLAG_NOENV);
	if (!daemon->loop || mailbox_init(&daemon->mailbox) || reload_init(daemon) ||
	    worker_start(&daemon->worker, "bioqd-lookup")) {
		log_line(LOG_ERR, "out of memory, tasks or open files; raise the limits");
		return EXIT_FAILURE;
	}
	watch_events(&lifecycle);
	start(daemon, options->config);
	ev_run(daemon->loop, 0);

	uevent_stop(daemon, &lifecycle.uevents);
	ev_loop_destroy(daemon->loop);
	worker_stop(&daemon->worker);
	mailbox_destroy(&daemon->mailbox);
	bioq_config_free(daemon->config);
	bioq_config_free(daemon->loaded_config);
	return exit_status(&lifecycle);
}
