/* tenant.c - exports, as the scheduler sees them: their flows, shares and rate limits. */
#include <stdlib.h>

#include "lib/sched/state.h"

/* An export at its limit pauses until it has saved this much, so that a stream still moves in runs
 * worth the seek.  It may save twice that, which covers a wait for its turn. */
#define THROTTLE_PAUSE_NS (100 * NS_PER_MS)
#define SAVINGS_MAX_NS (2.0 * THROTTLE_PAUSE_NS)

/* Stands in for the 0 of a stream_floor of 0% or 100%. */
#define WEIGHT_MIN 0.01

static int compare_throttled(const struct bioq_tenant *a, const struct bioq_tenant *b)
{
	return a->throttled_until_ns != b->throttled_until_ns
		       ? compare_u64(a->throttled_until_ns, b->throttled_until_ns)
		       : compare_u64(a->id, b->id);
}

BIOQ_TREE(throttled_tenants, bioq_tenant, throttled_node, compare_throttled)

/* Until a time, or with 0 no longer. */
static void throttle(struct bioq_tenant *tenant, uint64_t until_ns)
{
	struct bioq_sched *sched = tenant->sched;

	blame_catch_up(tenant);
	if (tenant->share.suspended)
		RB_REMOVE(throttled_tenants, &sched->throttled, tenant);
	tenant->throttled_until_ns = until_ns;
	if (until_ns)
		RB_INSERT(throttled_tenants, &sched->throttled, tenant);
	bioq_share_set_suspended(&tenant->share, until_ns != 0);
}

void tenants_release_throttled(struct bioq_sched *sched)
{
	struct bioq_tenant *tenant;

	while ((tenant = RB_MIN(throttled_tenants, &sched->throttled)) &&
	       tenant->throttled_until_ns <= sched->now_ns)
		throttle(tenant, 0);
	if (tenant)
		sched->wake_ns = MIN(sched->wake_ns, tenant->throttled_until_ns);
}

/* Returns the time up to which the allowance is now spent. */
static double spend(struct rate_limit *limit, uint64_t amount, uint64_t now_ns)
{
	if (!limit->per_s)
		return 0;
	limit->paid_until_ns = MAX(limit->paid_until_ns, (double)now_ns - SAVINGS_MAX_NS) +
			       (double)amount * NS_PER_S / (double)limit->per_s;
	return limit->paid_until_ns;
}

void tenant_pay_for(struct bioq_tenant *tenant, const struct bioq_req *req)
{
	uint64_t now_ns = tenant->sched->now_ns;
	double iops_ns = spend(&tenant->iops_limit, req->op != BIOQ_OP_FLUSH, now_ns);
	double bytes_ns =
		spend(&tenant->bytes_limit, bioq_op_moves_data(req->op) ? req->bytes : 0, now_ns);

	if (MAX(iops_ns, bytes_ns) > (double)now_ns)
		throttle(tenant, (uint64_t)MAX(iops_ns, bytes_ns) + THROTTLE_PAUSE_NS);
}

static void set_limit(struct bioq_tenant *tenant, struct rate_limit *limit, uint64_t per_s)
{
	if (limit->per_s == per_s)
		return;
	*limit = (struct rate_limit){ .per_s = per_s, .paid_until_ns = -SAVINGS_MAX_NS };
	throttle(tenant, 0);
}

static void find_heaviest_tenants(struct bioq_sched *sched)
{
	const struct bioq_tenant *tenant;

	for (unsigned i = 0; i < BIOQ_CLASS_COUNT; i++)
		sched->classes[i].least_stride = 1;
	TAILQ_FOREACH(tenant, &sched->tenants, link) {
		double *least = &sched->classes[tenant->io_class].least_stride;

		*least = MIN(*least, 1 / (double)tenant->weight);
	}
}

static void apply_settings(struct bioq_tenant *tenant, const struct bioq_export_settings *settings)
{
	tenant->io_class = settings->io_class;
	tenant->weight = settings->weight;
	find_heaviest_tenants(tenant->sched);
	bioq_share_place(&tenant->share, &tenant->sched->classes[settings->io_class],
			 (double)settings->weight);
	set_limit(tenant, &tenant->iops_limit, settings->max_iops);
	set_limit(tenant, &tenant->bytes_limit, settings->max_bytes_per_s);
}

void bioq_tenant_configure(struct bioq_tenant *tenant, const struct bioq_export_settings *settings,
			   uint64_t now_ns)
{
	account_advance(tenant->sched, now_ns);
	apply_settings(tenant, settings);
}

void tenant_apply_stream_floor(struct bioq_tenant *tenant)
{
	double percent = (double)tenant->sched->settings.stream_floor_percent;

	tenant->share.least_stride = 1 / MAX(percent, 100 - percent);
	bioq_share_place(&tenant->streams_share, &tenant->share, MAX(percent, WEIGHT_MIN));
	bioq_share_place(&tenant->scattered_share, &tenant->share, MAX(100 - percent, WEIGHT_MIN));
}

static void init_flow(struct bioq_tenant *tenant, unsigned number)
{
	struct bioq_flow *flow = &tenant->flows[number];
	bool is_stream = number >= FLOW_STREAM;

	flow->tenant = tenant;
	flow->kind = is_stream ? FLOW_STREAM : number;
	flow->habit = &tenant->habits[is_stream ? 1 + number - FLOW_STREAM : 0];
	flow->habit->pause_ns = tenant->sched->traits.positioning_ns;
	TAILQ_INIT(&flow->front);
	bioq_queue_init(&flow->queue, is_stream);
	bioq_share_init(&flow->share, is_stream ? &tenant->streams_share : &tenant->scattered_share,
			number);
}

struct bioq_tenant *bioq_tenant_new(struct bioq_sched *sched, uint32_t id,
				    const struct bioq_export_settings *settings)
{
	struct bioq_tenant *tenant = calloc(1, sizeof(*tenant));

	if (!tenant)
		return nullptr;
	tenant->sched = sched;
	tenant->id = id;
	TAILQ_INIT(&tenant->unanswered);
	TAILQ_INSERT_TAIL(&sched->tenants, tenant, link);
	bioq_share_init(&tenant->share, nullptr, id);
	bioq_share_init(&tenant->scattered_share, nullptr, 0);
	bioq_share_init(&tenant->streams_share, nullptr, 1);
	for (unsigned number = 0; number < FLOWS_MAX; number++)
		init_flow(tenant, number);
	tenant_apply_stream_floor(tenant);
	apply_settings(tenant, settings);
	return tenant;
}

void tenant_free_if_done(struct bioq_tenant *tenant)
{
	if (!tenant->released || tenant->members)
		return;
	turns_forget(tenant);
	throttle(tenant, 0);
	TAILQ_REMOVE(&tenant->sched->tenants, tenant, link);
	find_heaviest_tenants(tenant->sched);
	free(tenant);
}

void bioq_tenant_free(struct bioq_tenant *tenant)
{
	tenant->released = true;
	tenant_free_if_done(tenant);
}

void bioq_tenant_report(const struct bioq_tenant *tenant, struct bioq_load *load, uint64_t now_ns)
{
	const struct bioq_req *oldest = TAILQ_FIRST(&tenant->unanswered);

	*load = tenant->load;
	load->oldest_wait_ns = oldest ? saturating_sub(now_ns, oldest->timing.arrived_ns) : 0;
}
