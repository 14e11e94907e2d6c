/* group.h - an export, as one dispatcher sees it: its flows, and its share of the drive's time. */
#pragma once

#include "lib/sched/classify.h"
#include "lib/sched/waits.h"

struct bioq_group {
	struct bioq_dispatcher *dispatcher;
	enum bioq_class io_class;
	uint64_t floor_percent;
	struct bioq_share share, bulk_share, scattered_share;
	uint64_t light_paid_until_ns; /* its light flows together must leave stream_floor */
	uint64_t busy_ns;
	struct bioq_export_clocks clocks;
	struct bioq_classifier classifier;
};

/* For a zeroed group, which must then be configured. */
void bioq_group_init(struct bioq_group *group, struct bioq_dispatcher *dispatcher,
		     struct bioq_drive_clocks *clocks, uint32_t id);
void bioq_group_configure(struct bioq_group *group, struct bioq_share classes[BIOQ_CLASS_COUNT],
			  enum bioq_class io_class, uint64_t weight, uint64_t floor_percent);

/* Charges drive time to a flow and its group.  `light` says that it went first. */
void bioq_group_charge(struct bioq_flow *flow, uint64_t ns, bool light, uint64_t now_ns);

/* Whether its weight and stream_floor allow one of its light flows to go first. */
bool bioq_group_admits_light(const struct bioq_group *group, uint64_t now_ns);
