/* query.h - collects a sample from the threads of some drives, without blocking the main thread. */
#pragma once

#include "daemon/control/control.h"
#include "daemon/control/filter.h"

/* If the drive's thread did not answer, the sample is zero, except for its list of exports. */
struct snapshot {
	struct query *query; /* set while it waits for the drive's thread */
	struct drive *drive;
	uint32_t drive_id;
	bool answered;
	struct drive_sample sample;
	TAILQ_ENTRY(snapshot) link;
	struct export_sample exports[];
};

struct query {
	struct daemon *daemon;
	struct filter filter;
	unsigned parts; /* enum sample_part; without any, the snapshots have no exports */

	/* Called from the loop, when every drive that the filter matches has answered or is stuck.
	 * The snapshots then hold only drives and exports that still exist. */
	void (*done)(struct query *query);
	void *context;
	struct json_object *request;

	TAILQ_HEAD(, snapshot) snapshots;
	unsigned pending;
	ev_timer timer;
	LIST_ENTRY(query) link;
};

/* Starts a copy of a query that is filled in as far as `request`.  False without memory. */
[[nodiscard]] bool query_start(const struct query *wanted);

/* Starts a query with the request's filter and `client` as its context, or refuses the command. */
void query_for_command(struct daemon *daemon, struct control_client *client,
		       struct json_object *request, unsigned parts,
		       void (*done)(struct query *query));

/* Finishes every query now, without the drives that have not answered. */
void queries_finish(struct daemon *daemon);

/* Appends an entry with the drive's "name" and "state", and returns it. */
struct json_object *append_drive(struct json_object *drives, const struct snapshot *snapshot);

/* Adds "waiting", "in_drive" and "oldest_us". */
void put_load(struct json_object *object, const struct bioq_load *load);

/* The name of the export that a request waited behind, or "". */
const char *name_of_blocker(const struct daemon *daemon, const struct bioq_record *record);

/* What to add to a time of monotonic_ns() so that it counts from 1970. */
uint64_t wall_clock_offset_ns(void);
