/* server.h - what the parts of the control server share.  Main thread. */
#pragma once

#include "daemon/control/control.h"
#include "daemon/control/filter.h"
#include "daemon/control/snapshot.h"

enum {
	CONTROL_VERSION = 1,
	CONTROL_LINE_MAX = 64 * 1024,
	CONTROL_CLIENTS_MAX = 128,
	CONTROL_TRACES_MAX = 8,
};

struct control_server {
	struct daemon *daemon;
	struct listener *listener;
	struct http_server *http;
	TAILQ_HEAD(, control_client) clients; /* oldest first */
	unsigned client_count;
	TAILQ_HEAD(, tracer) tracers;
	unsigned tracer_count;
};

/* What a client's last `stat` saw, for each export. */
STAILQ_HEAD(baselines, baseline);

/* client.c */
void control_client_accept(struct control_server *server, int fd);
void control_client_close(struct control_client *client);
void control_refuse_for_memory(struct control_call *call);

/* These two are for use before the command returns. */
struct baselines *control_baselines(struct control_call *call);

/* Instead of a reply: ends the client, but for its socket, which is returned.  Says whether the
 * client had already sent more. */
int control_take_socket(struct control_call *call, bool *sent_more);

/* Takes over `result`, and returns the line that carries it, to be freed; nullptr without memory.
 */
char *control_reply_line(struct json_object *result);

/* request.c: checks a line, and runs its command. */
void control_dispatch(struct daemon *daemon, struct control_call *call, const char *line,
		      size_t length);

/* inquiry.c: what the commands that go through the drives have in common. */
struct inquiry {
	struct daemon *daemon;
	struct json_object *request;
	unsigned parts; /* enum snapshot_part */

	/* Called for each drive that the filter takes.  Returns 0 or -ENOMEM. */
	int (*visit)(struct inquiry *inquiry, struct snapshot *snapshot);

	struct filter filter;	    /* from the request */
	struct json_object *result; /* an object to fill in */
	int code;
	struct bioq_error error;
};

/* Between the two, the caller may add to the result, whether or not the visits went well. */
void inquire(struct inquiry *inquiry);
void inquiry_answer(struct inquiry *inquiry, struct control_call *call);

/* Adds an entry to the result's "drives", with the drive's "name" and "state". */
struct json_object *inquiry_add_drive(struct inquiry *inquiry, const struct snapshot *snapshot);

/* Adds "waiting", "in_drive" and "oldest_us". */
void put_load(struct json_object *object, const struct bioq_load *load);

/* Commands, each in the file of its name. */
void command_status(struct daemon *daemon, struct control_call *call, struct json_object *request);
void command_stat(struct daemon *daemon, struct control_call *call, struct json_object *request);
void command_slow(struct daemon *daemon, struct control_call *call, struct json_object *request);
void command_trace(struct daemon *daemon, struct control_call *call, struct json_object *request);
void command_metrics(struct daemon *daemon, struct control_call *call, struct json_object *request);

/* stat.c */
void baselines_forget(struct baselines *baselines);

/* trace.c */
void tracers_follow(struct control_server *server, struct export *export);
void tracers_close(struct control_server *server);

/* metrics.c: Prometheus's text format, to be freed; nullptr without memory. */
char *metrics_render(const struct daemon *daemon);

/* http.c */
int http_start(struct control_server *server, struct bioq_error *error);
void http_stop(struct control_server *server);
