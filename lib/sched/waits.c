#include "lib/sched/waits.h"

void bioq_waits_occupy(struct bioq_export_clocks *export, struct bioq_flow *flow, uint64_t ns)
{
	struct bioq_drive_clocks *drive = export->drive;

	if (drive->last.export_id != export->id)
		drive->last_other = drive->last;
	drive->last = (struct bioq_occupant){ export->id, flow->locality >= BIOQ_DENSE };
	flow->occupied_ns += ns;
	export->occupied_ns += ns;
	export->bulk_ns += flow->bulk ? ns : 0;
}

/* Adds the clocks to the request's timing, or with `sign` -1 takes them away. */
static inline void read_clocks(struct bioq_req *req, const struct bioq_export_clocks *export,
			       uint64_t sign)
{
	static const enum bioq_cause cause_at[] = { [BIOQ_CAPPED] = BIOQ_CAUSE_RATE_LIMIT,
						    [BIOQ_AT_GATE] = BIOQ_CAUSE_OVERLAP,
						    [BIOQ_PARKED] = BIOQ_CAUSE_BUFFER };
	const struct bioq_drive_clocks *drive = export->drive;
	const struct bioq_flow *flow = req->inner.flow;
	uint64_t *wait_ns = req->timing.wait_ns;

	if (req->inner.place > BIOQ_QUEUED) {
		wait_ns[cause_at[req->inner.place]] += sign * drive->all_ns;
		return;
	}

	/* An export's scattered requests are one backlog, whichever flows they are in. */
	uint64_t own_ns = flow->bulk ? flow->occupied_ns : export->occupied_ns - export->bulk_ns;
	uint64_t occupied_ns =
		drive->all_ns - drive->flush_ns - drive->anticipation_ns - drive->idle_ns;

	wait_ns[BIOQ_CAUSE_FLUSH] += sign * drive->flush_ns;
	wait_ns[BIOQ_CAUSE_ANTICIPATION] += sign * drive->anticipation_ns;
	wait_ns[BIOQ_CAUSE_BACKLOG] += sign * (own_ns + drive->idle_ns);
	wait_ns[BIOQ_CAUSE_STREAM] += sign * (export->occupied_ns - own_ns);
	wait_ns[BIOQ_CAUSE_OTHER_EXPORT] += sign * (occupied_ns - export->occupied_ns);
}

void bioq_wait_begin(struct bioq_req *req, const struct bioq_export_clocks *export)
{
	read_clocks(req, export, -UINT64_C(1));
}

void bioq_wait_end(struct bioq_req *req, const struct bioq_export_clocks *export)
{
	const struct bioq_drive_clocks *drive = export->drive;
	const struct bioq_occupant *other =
		drive->last.export_id != export->id ? &drive->last : &drive->last_other;

	read_clocks(req, export, 1);
	if (req->timing.wait_ns[BIOQ_CAUSE_OTHER_EXPORT]) {
		req->timing.behind_id = other->export_id;
		req->timing.behind_stream = other->streaming;
	}
}

void bioq_arrivals_add(struct bioq_arrivals *arrivals, struct bioq_req *req)
{
	req->inner.serial = arrivals->arrived_count++;
	TAILQ_INSERT_TAIL(&arrivals->unsent, req, inner.unsent_link);
	bioq_index_add(&arrivals->index, &req->inner.arrival, 0, 0, req->inner.serial);
}

void bioq_arrivals_remove(struct bioq_arrivals *arrivals, struct bioq_req *req)
{
	uint64_t older_unsent = req == TAILQ_FIRST(&arrivals->unsent)
					? 0
					: bioq_index_rank(&arrivals->index, &req->inner.arrival);
	uint64_t older_started = req->inner.serial - older_unsent;

	req->timing.overtaken =
		(uint32_t)MIN(arrivals->started_count++ - older_started, UINT32_MAX);
	TAILQ_REMOVE(&arrivals->unsent, req, inner.unsent_link);
	bioq_index_remove(&arrivals->index, &req->inner.arrival);
}
