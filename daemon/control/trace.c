/* trace.c - streams finished requests to a client.
 *
 *   drive's thread --tap--> main thread --buffer--> socket
 *
 * The drive's thread only copies a record.  The main thread empties the taps on a timer, so that
 * neither wakes the other for each request, and stops doing so while the socket is full.  The
 * taps then fill, and count what they drop.
 */
#include <bsd/string.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "daemon/control/observer.h"
#include "daemon/control/server.h"
#include "daemon/control/tap.h"
#include "daemon/log.h"
#include "lib/json_helpers.h"
#include "lib/stats/trace.h"

#define PERIOD_S 0.01

enum {
	RECORDS_MAX = 32768,   /* shared out among a trace's taps */
	TAP_RECORDS_MIN = 512, /* but each has this many */
	BUFFER_BYTES = 128 * 1024,
};

struct tracer {
	struct control_server *server;
	TAILQ_ENTRY(tracer) link;
	struct filter filter;
	uint64_t tap_capacity;
	uint64_t clock_offset_ns;
	TAILQ_HEAD(, tap) taps; /* next to be emptied first */
	bool ending;		/* once the taps are empty */

	ev_io reader;
	ev_io writer;
	ev_timer timer;
	size_t sent;
	size_t length;
	char buffer[BUFFER_BYTES];
};

struct attachment {
	struct export *export;
	struct tap *tap;
};

static void attach(struct drive *drive, void *argument)
{
	const struct attachment *attachment = argument;

	observer_add_tap(attachment->export, attachment->tap);
}

static void detach(struct drive *drive, void *argument)
{
	const struct attachment *attachment = argument;

	observer_remove_tap(attachment->export, attachment->tap);
}

/* False if the export cannot be traced, though the filter takes it. */
static bool follow(struct tracer *tracer, struct export *export)
{
	if (tracer->ending || !filter_takes_export(&tracer->filter, export))
		return true;

	struct tap *tap = tap_new(export, &tracer->filter.records, tracer->tap_capacity);

	if (!tap)
		return false;
	if (!drive_call(export->drive, attach, &(struct attachment){ export, tap })) {
		tap_release(tap);
		return false;
	}
	TAILQ_INSERT_TAIL(&tracer->taps, tap, tracer_link);
	return true;
}

/* No more comes into the taps, unless a drive's thread is stuck; that tap goes later. */
static void stop_following(struct tracer *tracer)
{
	struct tap *tap;

	if (tracer->ending)
		return;
	tracer->ending = true;
	TAILQ_FOREACH(tap, &tracer->taps, tracer_link) {
		struct export *export = export_by_id(tracer->server->daemon, tap->export_id);

		if (export)
			drive_call(export->drive, detach, &(struct attachment){ export, tap });
	}
}

static void close_tracer(struct tracer *tracer)
{
	struct ev_loop *loop = tracer->server->daemon->loop;
	struct tap *tap, *next;

	stop_following(tracer);
	TAILQ_FOREACH_SAFE(tap, &tracer->taps, tracer_link, next)
		tap_release(tap);
	ev_io_stop(loop, &tracer->reader);
	ev_io_stop(loop, &tracer->writer);
	ev_timer_stop(loop, &tracer->timer);
	close(tracer->writer.fd);
	TAILQ_REMOVE(&tracer->server->tracers, tracer, link);
	tracer->server->tracer_count--;
	free(tracer);
}

/* True if it emptied the tap; false if it filled the buffer. */
static bool empty_tap(struct tracer *tracer, struct tap *tap)
{
	struct bioq_trace_line line = { .dropped = 0 };
	uint32_t behind_id = 0;

	memcpy(line.drive, tap->drive_name, sizeof(line.drive));
	memcpy(line.export, tap->export_name, sizeof(line.export));
	while (tracer->length + BIOQ_TRACE_LINE_MAX <= BUFFER_BYTES) {
		if (!tap_take(tap, &line.dropped, &line.record))
			return true;
		if (line.record.timing.behind_id != behind_id) {
			behind_id = line.record.timing.behind_id;
			strlcpy(line.behind, name_of_blocker(tracer->server->daemon, &line.record),
				sizeof(line.behind));
		}
		bioq_record_shift(&line.record, tracer->clock_offset_ns);
		tracer->length += bioq_trace_write(tracer->buffer + tracer->length, &line);
	}
	return false;
}

/* Gives each tap a turn, until the buffer is full.  True if it emptied them all. */
static bool fill_buffer(struct tracer *tracer)
{
	size_t turns = 0;
	struct tap *tap;

	TAILQ_FOREACH(tap, &tracer->taps, tracer_link)
		turns++;
	tracer->sent = tracer->length = 0;
	for (; turns; turns--) {
		tap = TAILQ_FIRST(&tracer->taps);
		bool finished = tap_is_abandoned(tap);
		bool emptied = empty_tap(tracer, tap);

		TAILQ_REMOVE(&tracer->taps, tap, tracer_link);
		if (finished && emptied)
			tap_release(tap);
		else
			TAILQ_INSERT_TAIL(&tracer->taps, tap, tracer_link);
		if (!emptied)
			return false;
	}
	return true;
}

enum progress {
	CAUGHT_UP,
	MORE_TO_SEND,
	SOCKET_FULL,
	CLIENT_GONE,
};

static enum progress send_some(struct tracer *tracer)
{
	bool emptied = tracer->sent == tracer->length && fill_buffer(tracer);

	/* Even with nothing to send, this notices a client that has left. */
	ssize_t sent = send(tracer->writer.fd, tracer->buffer + tracer->sent,
			    tracer->length - tracer->sent, MSG_NOSIGNAL);

	if (sent < 0)
		return errno == EAGAIN ? SOCKET_FULL : CLIENT_GONE;
	tracer->sent += sent;
	if (tracer->sent < tracer->length)
		return SOCKET_FULL;
	return emptied ? CAUGHT_UP : MORE_TO_SEND;
}

static void pump(struct tracer *tracer)
{
	struct ev_loop *loop = tracer->server->daemon->loop;
	enum progress progress = send_some(tracer);

	if (progress == CLIENT_GONE || (progress == CAUGHT_UP && tracer->ending)) {
		close_tracer(tracer);
	} else if (progress == CAUGHT_UP) {
		ev_io_stop(loop, &tracer->writer);
		ev_timer_again(loop, &tracer->timer);
	} else {
		ev_timer_stop(loop, &tracer->timer);
		ev_io_start(loop, &tracer->writer);
	}
}

static void on_timer(struct ev_loop *loop, ev_timer *timer, int events)
{
	pump(container_of(timer, struct tracer, timer));
}

static void on_writable(struct ev_loop *loop, ev_io *writer, int events)
{
	pump(container_of(writer, struct tracer, writer));
}

/* Any further command ends the trace.  The end of input does not: socat sends that at once. */
static void on_readable(struct ev_loop *loop, ev_io *reader, int events)
{
	char input[256];
	ssize_t received = recv(reader->fd, input, sizeof(input) - 1, 0);

	if (received > 0) {
		input[received] = '\0';
		if (strspn(input, " \t\r\n") < (size_t)received)
			stop_following(container_of(reader, struct tracer, reader));
	} else if (received == 0 || errno != EAGAIN) {
		ev_io_stop(loop, reader);
	}
}

static uint64_t capacity_for(const struct daemon *daemon, const struct filter *filter)
{
	const struct export *export;
	uint64_t capacity = RECORDS_MAX, taps = 0;

	TAILQ_FOREACH(export, &daemon->exports, link)
		taps += filter_takes_export(filter, export);
	while (capacity > TAP_RECORDS_MIN && capacity * taps > RECORDS_MAX)
		capacity /= 2;
	return capacity;
}

/* Taps the exports, and puts the reply in the buffer. */
static void begin(struct tracer *tracer)
{
	struct json_object *result = json_object_new_object();
	struct export *export;
	uint64_t traced = 0, missed = 0;

	TAILQ_FOREACH(export, &tracer->server->daemon->exports, link) {
		if (!follow(tracer, export))
			missed++;
		else
			traced += filter_takes_export(&tracer->filter, export);
	}
	put_count(result, "traced_exports", traced);
	put_count(result, "missed_exports", missed);

	char *line = control_reply_line(result);

	if (line)
		tracer->length = strlcpy(tracer->buffer, line, BUFFER_BYTES);
	else
		stop_following(tracer);
	free(line);
}

void command_trace(struct daemon *daemon, struct control_call *call, struct json_object *request)
{
	struct control_server *server = daemon->control;
	struct filter filter;
	struct bioq_error error;
	int code = filter_read(&filter, daemon, request, &error);

	if (!code && server->tracer_count == CONTROL_TRACES_MAX)
		code = bioq_fail(&error, -EBUSY, "at most %d traces can run at once; end one",
				 CONTROL_TRACES_MAX);
	if (code) {
		control_refuse(call, &error);
		return;
	}

	struct tracer *tracer = calloc(1, sizeof(*tracer));

	if (!tracer) {
		control_refuse_for_memory(call);
		return;
	}

	bool sent_more;
	int fd = control_take_socket(call, &sent_more);

	tracer->server = server;
	tracer->filter = filter;
	tracer->tap_capacity = capacity_for(daemon, &filter);
	tracer->clock_offset_ns = wall_clock_offset_ns();
	TAILQ_INIT(&tracer->taps);
	TAILQ_INSERT_TAIL(&server->tracers, tracer, link);
	server->tracer_count++;
	ev_io_init(&tracer->reader, on_readable, fd, EV_READ);
	ev_io_init(&tracer->writer, on_writable, fd, EV_WRITE);
	ev_timer_init(&tracer->timer, on_timer, 0, PERIOD_S);

	begin(tracer);
	if (sent_more)
		stop_following(tracer);
	ev_io_start(daemon->loop, &tracer->reader);
	ev_io_start(daemon->loop, &tracer->writer);
}

void tracers_follow(struct control_server *server, struct export *export)
{
	struct tracer *tracer;

	TAILQ_FOREACH(tracer, &server->tracers, link)
		if (!follow(tracer, export))
			log_line(LOG_WARNING, "export \"%s\" is left out of a running trace",
				 export->name);
}

/* A reader gets the last requests, if it takes them without much delay. */
void tracers_close(struct control_server *server)
{
	uint64_t deadline_ns = monotonic_ns() + NS_PER_S;
	struct tracer *tracer, *next;

	TAILQ_FOREACH_SAFE(tracer, &server->tracers, link, next) {
		struct pollfd room = { .fd = tracer->writer.fd, .events = POLLOUT };
		enum progress progress;

		stop_following(tracer);
		do
			progress = send_some(tracer);
		while (progress != CAUGHT_UP && progress != CLIENT_GONE &&
		       monotonic_ns() < deadline_ns && poll(&room, 1, 100) >= 0);
		close_tracer(tracer);
	}
}
