/* http_absent.c - stands in for http.c in a build --without-metrics. */
#include "daemon/control/server.h"

int http_start(struct control_server *server, struct bioq_error *error)
{
	return bioq_fail(
		error, -ENOTSUP,
		"this bioqd was built --without-metrics; remove the metrics setting, and use bioqctl metrics");
}

void http_stop(struct control_server *server)
{
}
