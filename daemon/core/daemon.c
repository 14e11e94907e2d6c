#include "daemon/core/daemon.h"

#include <stdarg.h>
#include <string.h>

#include "daemon/event/log.h"
#include "lib/json_helpers.h"
#include "lib/settings/config.h"

static constexpr double TICK_S = 0.05;

struct drive *daemon_find_drive(const struct daemon *daemon, const char *name)
{
	struct drive *drive;

	TAILQ_FOREACH(drive, &daemon->drives, link)
		if (strcmp(drive->name, name) == 0)
			break;
	return drive;
}

struct export *daemon_find_export(const struct daemon *daemon, const char *name)
{
	struct export *export;

	TAILQ_FOREACH(export, &daemon->exports, link)
		if (strcmp(export->spec.name, name) == 0)
			break;
	return export;
}

struct export *daemon_find_export_by_id(const struct daemon *daemon, uint32_t id)
{
	struct export *export;

	TAILQ_FOREACH(export, &daemon->exports, link)
		if (export->spec.id == id)
			break;
	return export;
}

void daemon_sort(struct daemon *daemon)
{
	BIOQ_SECTION_FOREACH(section, daemon->config, BIOQ_SCOPE_DRIVE) {
		struct drive *drive = daemon_find_drive(daemon, section->name);

		if (drive) {
			TAILQ_REMOVE(&daemon->drives, drive, link);
			TAILQ_INSERT_TAIL(&daemon->drives, drive, link);
		}
	}
	BIOQ_SECTION_FOREACH(section, daemon->config, BIOQ_SCOPE_EXPORT) {
		struct export *export = daemon_find_export(daemon, section->name);

		if (export) {
			TAILQ_REMOVE(&daemon->exports, export, link);
			TAILQ_INSERT_TAIL(&daemon->exports, export, link);
		}
	}
}

PRINTF_LIKE(3, 0)
static void report(struct json_object *list, int priority, const char *format, va_list arguments)
{
	struct bioq_error line;

	vsnprintf(line.text, sizeof(line.text), format, arguments);
	log_line(priority, "%s", line.text);
	if (list)
		append_item(list, json_object_new_string(bioq_printable(line.text).text));
}

void daemon_report_change(struct daemon *daemon, const char *format, ...)
{
	va_list arguments;

	/* A start that fails says only why, and one that succeeds ends with a summary. */
	if (daemon->phase == DAEMON_STARTING || daemon->phase == DAEMON_STOPPING)
		return;
	va_start(arguments, format);
	report(daemon->changes, LOG_INFO, format, arguments);
	va_end(arguments);
}

void daemon_report_problem(struct daemon *daemon, int priority, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	report(daemon->problems, priority, format, arguments);
	va_end(arguments);
}

struct bioq_error daemon_report_failure(struct daemon *daemon, const char *kind, const char *name,
					const struct bioq_error *error)
{
	struct bioq_error line = *error;
	char label[2 * BIOQ_NAME_SIZE];

	snprintf(label, sizeof(label), "%s \"%s\"", kind, name);
	if (daemon->config->file && !strstr(error->text, label))
		bioq_fail(&line, 0, "%s: %s", label, error->text);
	daemon_report_problem(daemon, LOG_ERR, "%s", line.text);
	return line;
}

static void check_wait(struct ev_loop *loop, ev_prepare *watcher, int events)
{
	struct daemon *daemon = container_of(watcher, struct daemon, wait.before_sleep);
	struct daemon_wait *wait = &daemon->wait;

	while (ev_is_active(watcher) && wait->until(daemon)) {
		ev_prepare_stop(loop, watcher);
		ev_timer_stop(loop, &wait->tick);
		wait->then(daemon);
	}
}

static void on_tick(struct ev_loop *loop, ev_timer *timer, int events)
{
}

void daemon_wait(struct daemon *daemon, bool (*until)(struct daemon *daemon),
		 void (*then)(struct daemon *daemon))
{
	struct daemon_wait *wait = &daemon->wait;

	wait->until = until;
	wait->then = then;
	if (ev_is_active(&wait->before_sleep))
		return;
	ev_prepare_init(&wait->before_sleep, check_wait);
	ev_prepare_start(daemon->loop, &wait->before_sleep);
	ev_timer_init(&wait->tick, on_tick, TICK_S, TICK_S);
	ev_timer_start(daemon->loop, &wait->tick);
}

struct daemon_status daemon_status(const struct daemon *daemon)
{
	unsigned drives = 0, online = 0, exports = 0;
	const struct export *export;
	const struct drive *drive;
	struct daemon_status status;

	BIOQ_SECTION_FOREACH(section, daemon->config, BIOQ_SCOPE_DRIVE)
		drives++;
	TAILQ_FOREACH(drive, &daemon->drives, link)
		online += drive->state == DRIVE_ONLINE;
	TAILQ_FOREACH(export, &daemon->exports, link)
		exports++;
	snprintf(status.text, sizeof(status.text), "%u of %u drive%s online, %u export%s", online,
		 drives, drives == 1 ? "" : "s", exports, exports == 1 ? "" : "s");
	return status;
}
