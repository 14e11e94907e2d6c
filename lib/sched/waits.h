/* waits.h - says of each request what it waited for, and how many overtook it.
 *
 * Every instant goes on one clock: a flush's, anticipation's, idleness's, or that of the flow that
 * had the drive.  A request reads the clocks when it starts to wait and when it stops, so the cost
 * does not grow with the number waiting, and the parts always add up.
 */
#pragma once

#include "lib/sched/flow.h"

struct bioq_drive_clocks {
	uint64_t all_ns, flush_ns, anticipation_ns, idle_ns;
	struct bioq_occupant {
		uint32_t export_id;
		bool streaming;
	} last, last_other; /* the last two exports to have had the drive */
};

struct bioq_export_clocks {
	struct bioq_drive_clocks *drive;
	uint32_t id;
	uint64_t occupied_ns, bulk_ns;
};

void bioq_waits_occupy(struct bioq_export_clocks *export, struct bioq_flow *flow, uint64_t ns);

/* Around each stay of a request in one place. */
void bioq_wait_begin(struct bioq_req *req, const struct bioq_export_clocks *export);
void bioq_wait_end(struct bioq_req *req, const struct bioq_export_clocks *export);

/* The requests that have not started. */
struct bioq_arrivals {
	struct bioq_req_list unsent; /* in order */
	struct bioq_index index;
	uint64_t arrived_count, started_count;
};

void bioq_arrivals_add(struct bioq_arrivals *arrivals, struct bioq_req *req);
void bioq_arrivals_remove(struct bioq_arrivals *arrivals, struct bioq_req *req);
