/* trace.c - streams finished requests to a client.
 *
 *   drive's thread --ring--> main thread --buffer--> socket
 *
 * The drive's thread only copies a record.  The main thread empties the rings on a timer, so that
 * neither wakes the other for each request, and stops doing so while the socket is full.  The
 * rings then fill, and count what they drop.
 */
#include <bsd/string.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "daemon/control/server.h"
#include "daemon/event/log.h"
#include "lib/json_helpers.h"
#include "lib/stats/trace.h"

static constexpr double PERIOD_S = 0.01;

static constexpr int RECORDS_MAX = 32768;    /* shared out among a trace's rings */
static constexpr int RING_RECORDS_MIN = 512; /* but each has this many */
static constexpr int BUFFER_BYTES = 128 * 1024;

struct tracer {
	struct control_server *server;
	TAILQ_ENTRY(tracer) link;
	struct filter filter;
	uint64_t ring_capacity;
	uint64_t clock_offset_ns;
	TAILQ_HEAD(, trace_ring) rings; /* next to be emptied first */
	bool ending;			/* once the rings are empty */

	ev_io reader;
	ev_io writer;
	ev_timer timer;
	size_t sent;
	size_t length;
	char buffer[BUFFER_BYTES];
};

/* False if the export cannot be traced, though the filter matches it. */
static bool follow(struct tracer *tracer, struct export *export)
{
	if (tracer->ending || !filter_matches_export(&tracer->filter, export))
		return true;

	struct trace_ring *ring =
		drive_is_stuck(export->drive)
			? nullptr
			: trace_ring_new(&tracer->filter.records, tracer->ring_capacity);

	if (!ring)
		return false;
	memcpy(ring->drive_name, export->drive->name, BIOQ_NAME_SIZE);
	memcpy(ring->export_name, export->spec.name, BIOQ_NAME_SIZE);
	ring->export_id = export->spec.id;
	if (!engine_export_start_trace(export->engine_export, ring)) {
		trace_ring_unref(ring);
		return false;
	}
	TAILQ_INSERT_TAIL(&tracer->rings, ring, tracer_link);
	return true;
}

/* Tells the drives' threads to stop writing to the rings. */
static void stop_following(struct tracer *tracer)
{
	struct trace_ring *ring;

	if (tracer->ending)
		return;
	tracer->ending = true;
	TAILQ_FOREACH(ring, &tracer->rings, tracer_link) {
		struct export *export =
			daemon_find_export_by_id(tracer->server->daemon, ring->export_id);

		if (export)
			engine_export_stop_trace(export->engine_export, ring);
	}
}

static void close_tracer(struct tracer *tracer)
{
	struct ev_loop *loop = tracer->server->daemon->loop;
	struct trace_ring *ring, *next;

	stop_following(tracer);
	TAILQ_FOREACH_SAFE(ring, &tracer->rings, tracer_link, next)
		trace_ring_unref(ring);
	ev_io_stop(loop, &tracer->reader);
	ev_io_stop(loop, &tracer->writer);
	ev_timer_stop(loop, &tracer->timer);
	close(tracer->writer.fd);
	TAILQ_REMOVE(&tracer->server->tracers, tracer, link);
	tracer->server->tracer_count--;
	free(tracer);
}

/* True if it emptied the ring; false if it filled the buffer. */
static bool drain_ring(struct tracer *tracer, struct trace_ring *ring)
{
	struct bioq_trace_line line = { .dropped = 0 };
	uint32_t behind_id = 0;

	memcpy(line.drive, ring->drive_name, sizeof(line.drive));
	memcpy(line.export, ring->export_name, sizeof(line.export));
	while (tracer->length + BIOQ_TRACE_LINE_MAX <= BUFFER_BYTES) {
		if (!trace_ring_get(ring, &line.dropped, &line.record))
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

/* Gives each ring a turn, until the buffer is full.  True if it emptied them all. */
static bool fill_buffer(struct tracer *tracer)
{
	size_t turns = 0;
	struct trace_ring *ring;

	TAILQ_FOREACH(ring, &tracer->rings, tracer_link)
		turns++;
	tracer->sent = tracer->length = 0;
	for (; turns; turns--) {
		ring = TAILQ_FIRST(&tracer->rings);
		bool finished = trace_ring_is_orphaned(ring);
		bool emptied = drain_ring(tracer, ring);

		TAILQ_REMOVE(&tracer->rings, ring, tracer_link);
		if (finished && emptied)
			trace_ring_unref(ring);
		else
			TAILQ_INSERT_TAIL(&tracer->rings, ring, tracer_link);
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
	uint64_t capacity = RECORDS_MAX, rings = 0;

	TAILQ_FOREACH(export, &daemon->exports, link)
		rings += filter_matches_export(filter, export);
	while (capacity > RING_RECORDS_MIN && capacity * rings > RECORDS_MAX)
		capacity /= 2;
	return capacity;
}

/* Attaches the rings, and puts the reply in the buffer. */
static void begin(struct tracer *tracer)
{
	struct json_object *result = json_object_new_object();
	struct export *export;
	uint64_t traced = 0, missed = 0;

	TAILQ_FOREACH(export, &tracer->server->daemon->exports, link) {
		if (!follow(tracer, export))
			missed++;
		else
			traced += filter_matches_export(&tracer->filter, export);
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

static void start_tracer(struct query *query)
{
	struct daemon *daemon = query->daemon;
	struct control_server *server = daemon->control;
	struct control_client *client = query->context;
	struct bioq_error error;

	if (server->tracer_count == CONTROL_TRACES_MAX) {
		bioq_fail(&error, -EBUSY, "at most %d traces can run at once; end one",
			  CONTROL_TRACES_MAX);
		control_refuse(client, &error);
		return;
	}

	struct tracer *tracer = calloc(1, sizeof(*tracer));

	if (!tracer) {
		control_refuse_for_memory(client);
		return;
	}

	bool sent_more;
	int fd = control_take_socket(client, &sent_more);

	tracer->server = server;
	tracer->filter = query->filter;
	tracer->ring_capacity = capacity_for(daemon, &query->filter);
	tracer->clock_offset_ns = wall_clock_offset_ns();
	TAILQ_INIT(&tracer->rings);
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

/* The query finds out which drives are stuck. */
void command_trace(struct daemon *daemon, struct control_client *client,
		   struct json_object *request)
{
	query_for_command(daemon, client, request, 0, start_tracer);
}

void tracers_follow(struct daemon *daemon, struct export *export)
{
	struct tracer *tracer;

	TAILQ_FOREACH(tracer, &daemon->control->tracers, link)
		if (!follow(tracer, export))
			log_line(LOG_WARNING, "export \"%s\" is left out of a running trace",
				 export->spec.name);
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
