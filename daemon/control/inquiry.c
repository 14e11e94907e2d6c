#include <stdlib.h>

#include "daemon/control/server.h"
#include "lib/json_helpers.h"

static int visit_drives(struct inquiry *inquiry)
{
	struct drive *drive;

	TAILQ_FOREACH(drive, &inquiry->daemon->drives, link) {
		if (!filter_takes_drive(&inquiry->filter, inquiry->daemon, drive))
			continue;
		struct snapshot *snapshot = snapshot_take(inquiry->daemon, drive, inquiry->parts);
		int code = snapshot ? inquiry->visit(inquiry, snapshot) : -ENOMEM;

		free(snapshot);
		if (code)
			return code;
	}
	return 0;
}

void inquire(struct inquiry *inquiry)
{
	inquiry->result = json_object_new_object();
	put_array(inquiry->result, "drives");
	inquiry->code =
		filter_read(&inquiry->filter, inquiry->daemon, inquiry->request, &inquiry->error);
	if (!inquiry->code && visit_drives(inquiry))
		inquiry->code = bioq_fail(&inquiry->error, -ENOMEM, "out of memory");
}

void inquiry_answer(struct inquiry *inquiry, struct control_call *call)
{
	if (inquiry->code) {
		json_object_put(inquiry->result);
		control_refuse(call, &inquiry->error);
	} else {
		control_reply(call, inquiry->result);
	}
}

struct json_object *inquiry_add_drive(struct inquiry *inquiry, const struct snapshot *snapshot)
{
	struct json_object *entry = append_object(get_member(inquiry->result, "drives"));

	put_text(entry, "name", snapshot->drive->name);
	put_text(entry, "state", snapshot_state(snapshot));
	return entry;
}

void put_load(struct json_object *object, const struct bioq_load *load)
{
	put_count(object, "waiting", load->waiting);
	put_count(object, "in_drive", load->in_drive);
	put_time(object, "oldest_us", load->oldest_wait_ns);
}
