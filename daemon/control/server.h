/* server.h - what the parts of the control server share.  Main thread. */
#pragma once

#include "daemon/control/query.h"

constexpr int CONTROL_VERSION = 1;
constexpr int CONTROL_LINE_MAX = 64 * 1024;
constexpr int CONTROL_CLIENTS_MAX = 128;
constexpr int CONTROL_TRACES_MAX = 8;

struct control_server {
	struct daemon *daemon;
	struct listener *listener;
	struct http_server *http;
	TAILQ_HEAD(, control_client) clients; /* oldest first */
	unsigned client_count;
	TAILQ_HEAD(, tracer) tracers;
	unsigned tracer_count;
	LIST_HEAD(, query) queries;
};

/* What a client's last `stat` saw, for each export. */
LIST_HEAD(baselines, baseline);

/* client.c */
void control_client_accept(struct control_server *server, int fd);
void control_client_close(struct control_client *client);
void control_refuse_for_memory(struct control_client *client);

struct baselines *control_baselines(struct control_client *client);

/* Instead of a reply: ends the client, but for its socket, which is returned.  Says whether the
 * client had already sent more. */
[[nodiscard]] int control_take_socket(struct control_client *client, bool *sent_more);

/* Takes over `result`, and returns its line, to be freed; nullptr without memory. */
char *control_reply_line(struct json_object *result);

/* request.c: checks a line, and runs its command. */
void control_dispatch(struct daemon *daemon, struct control_client *client, const char *line,
		      size_t length);

/* The commands; docs/control-protocol.md describes them.  `request` is only lent. */
typedef void command_function(struct daemon *daemon, struct control_client *client,
			      struct json_object *request);
command_function command_status, command_stat, command_slow, command_trace, command_metrics,
	command_get, command_set;

/* stat.c: frees the baselines of exports that no longer exist; without `daemon`, all of them. */
void baselines_prune(struct baselines *baselines, const struct daemon *daemon);

/* trace.c */
void tracers_follow(struct daemon *daemon, struct export *export);
void tracers_close(struct control_server *server);

/* metrics.c: Prometheus's text format, to be freed; nullptr without memory. */
constexpr unsigned METRICS_PARTS = SAMPLE_COUNTERS | SAMPLE_STREAMS;
char *metrics_render(const struct query *query);

/* http.c */
[[nodiscard]] int http_start(struct control_server *server, struct bioq_error *error);
void http_stop(struct control_server *server);
