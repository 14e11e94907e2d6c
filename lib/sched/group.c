#include "lib/sched/group.h"

#include "lib/sched/constants.h"

void bioq_group_init(struct bioq_group *group, struct bioq_dispatcher *dispatcher,
		     struct bioq_drive_clocks *clocks, uint32_t id)
{
	group->dispatcher = dispatcher;
	group->clocks = (struct bioq_export_clocks){ .drive = clocks, .id = id };
	group->share.serial = id;
	group->bulk_share.serial = 1;
	bioq_classifier_init(&group->classifier, group);
	for (unsigned i = 0; i < BIOQ_FLOWS_MAX; i++) {
		struct bioq_flow *flow = &group->classifier.flows[i];

		bioq_share_place(&flow->share,
				 flow->bulk ? &group->bulk_share : &group->scattered_share, 1);
	}
}

void bioq_group_configure(struct bioq_group *group, struct bioq_share classes[BIOQ_CLASS_COUNT],
			  enum bioq_class io_class, uint64_t weight, uint64_t floor_percent)
{
	group->io_class = io_class;
	group->floor_percent = CLAMP(floor_percent, 1U, 99U);
	bioq_share_place(&group->share, &classes[io_class], (double)weight);
	bioq_share_place(&group->bulk_share, &group->share,
			 (double)group->floor_percent * FLOOR_MARGIN);
	bioq_share_place(&group->scattered_share, &group->share,
			 (double)(100 - group->floor_percent));
}

/* Light use leaves the flow no debt, or a chain that outlasted its credit would stop for seconds.
 */
void bioq_group_charge(struct bioq_flow *flow, uint64_t ns, bool light, uint64_t now_ns)
{
	struct bioq_group *group = flow->group;
	struct bioq_share *share = &flow->share;

	group->busy_ns += ns;
	ns = MIN(ns, STALL_NS);
	flow->credit_ns = saturating_sub(flow->credit_ns, ns);
	if (light) {
		group->light_paid_until_ns = MAX(group->light_paid_until_ns, now_ns) +
					     ns * 100 / (100 - group->floor_percent);
		share = share->parent->active ? share->parent : &group->share;
	}
	bioq_share_charge(share, ns);
}

bool bioq_group_admits_light(const struct bioq_group *group, uint64_t now_ns)
{
	return group->light_paid_until_ns < now_ns + CREDIT_MAX_NS * 2 &&
	       bioq_share_lead_ns(&group->share) < (double)CREDIT_MAX_NS / 2;
}
