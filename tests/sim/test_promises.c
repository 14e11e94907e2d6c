/* What holds under every policy: random requests on random drives, while settings change, exports
 * come and go, and requests are parked, cancelled and failed. */
#include <errno.h>
#include <string.h>

#include "lib/random.h"
#include "tests/sim/bounds.h"

#define SECTOR_BYTES (4 * KIB)
#define MAX_WAIT_NS (2 * NS_PER_S)

enum {
	REQUESTS_AT_ONCE = 96,
	TENANTS = 4,
	CURSORS = 6,
	STEPS = 40000,
};

struct request {
	struct bioq_req req;
	unsigned tenant;
	bool open, parked, prepared, doomed;
	uint64_t number, arrived_ns;
	uint64_t served_bytes;
	unsigned overtaken;
};

static struct {
	uint64_t random;
	struct scenario *scenario;
	struct bioq_sim *sim;
	struct bioq_tenant *tenants[TENANTS];
	uint64_t unserved_since_ns[TENANTS];
	bool was_capped[TENANTS];
	uint64_t cursors[CURSORS];
	bool disturbs; /* with overlaps, errors, parking, cancellation and caps */
	struct request requests[REQUESTS_AT_ONCE];
	uint64_t submitted_count, done_count, overlap_wait_count, merged_count, split_count;
	unsigned inflight_count;
	uint32_t last_id;
} run;

static struct request *open_from(struct request *request)
{
	while (request < run.requests + REQUESTS_AT_ONCE && !request->open)
		request++;
	return request < run.requests + REQUESTS_AT_ONCE ? request : nullptr;
}

#define EACH_OPEN(name)                                                                            \
	for (struct request * (name) = open_from(run.requests); (name);                            \
	     (name) = open_from((name) + 1))

static uint64_t below(uint64_t limit)
{
	return bioq_random_below(&run.random, limit);
}

static bool disturbance(unsigned one_in)
{
	return run.disturbs && below(one_in) == 0;
}

static bool conflict(const struct bioq_req *a, const struct bioq_req *b)
{
	return a->op != BIOQ_OP_FLUSH && b->op != BIOQ_OP_FLUSH &&
	       (bioq_op_modifies(a->op) || bioq_op_modifies(b->op)) &&
	       round_down(a->offset, SECTOR_BYTES) < b->offset + b->bytes &&
	       round_down(b->offset, SECTOR_BYTES) < a->offset + a->bytes;
}

/* A request takes its place among other exports' only once it has passed its cap. */
static bool goes_before(const struct request *a, const struct request *b)
{
	bool capped = run.was_capped[a->tenant] && a->tenant != b->tenant;

	return a->prepared || (a->number < b->number && !capped);
}

static void note_wait_over(struct request *request)
{
	request->prepared = true;
	EACH_OPEN(other)
	other->overtaken += !other->prepared && other->number < request->number;
}

static int prepare(void *context, struct bioq_req *req)
{
	struct request *request = container_of(req, struct request, req);

	assert_false(request->prepared);
	if (disturbance(50)) {
		request->parked = true;
		return BIOQ_PARK;
	}
	note_wait_over(request);
	request->doomed = disturbance(200);
	return request->doomed ? -ENOSPC : 0;
}

static void issued(void *context, const struct bioq_cmd *cmd, struct bioq_model_cmd *as)
{
	uint64_t offset = cmd->offset;

	assert_in_range(++run.inflight_count, 1, BIOQ_DRIVE_DEPTH_MAX);
	run.merged_count += cmd->segment_count > 1;
	for (unsigned i = 0; i < cmd->segment_count; i++) {
		const struct bioq_segment *segment = &cmd->segments[i];
		const struct request *request = container_of(segment->req, struct request, req);

		assert_true(request->open && request->prepared);
		assert_int_equal(request->req.op, cmd->op);
		assert_int_equal(request->req.flags, cmd->flags);
		assert_int_equal(request->req.offset + segment->skip_bytes, offset);
		offset += segment->bytes;
		run.split_count += segment->skip_bytes > 0;
		run.unserved_since_ns[request->tenant] = run.sim->now_ns;
		EACH_OPEN(other)
		assert_false(other != request && !other->doomed && goes_before(other, request) &&
			     conflict(&other->req, &request->req));
	}
	assert_int_equal(offset, cmd->offset + cmd->bytes);
}

static int finished(void *context, const struct bioq_cmd *cmd, struct bioq_model_cmd *as)
{
	bool fails = disturbance(100);

	run.inflight_count--;
	for (unsigned i = 0; i < cmd->segment_count; i++) {
		struct request *request = container_of(cmd->segments[i].req, struct request, req);

		assert_true(request->open);
		request->served_bytes += fails ? 0 : cmd->segments[i].bytes;
		request->doomed |= fails && (cmd->segment_count == 1 || cmd->op == BIOQ_OP_FLUSH);
	}
	return fails ? -EIO : 0;
}

static void done(void *context, struct bioq_req *req)
{
	struct request *request = container_of(req, struct request, req);
	const struct bioq_timing *timing = &req->timing;
	uint64_t waited_ns = 0;

	assert_true(request->open);
	assert_int_equal(req->error != 0, request->doomed);
	if (!req->error)
		assert_int_equal(request->served_bytes, req->bytes);
	assert_int_equal(timing->arrived_ns, request->arrived_ns);
	assert_in_range(timing->dispatched_ns, timing->arrived_ns, timing->completed_ns);
	for (unsigned cause = 0; cause < BIOQ_CAUSE_COUNT; cause++) {
		assert_in_range(timing->wait_ns[cause], 0, run.sim->now_ns);
		waited_ns += timing->wait_ns[cause];
	}
	assert_int_equal(waited_ns, timing->dispatched_ns - timing->arrived_ns);
	assert_int_equal(timing->overtaken, request->overtaken);
	run.overlap_wait_count += timing->wait_ns[BIOQ_CAUSE_OVERLAP] > 0;
	run.done_count++;
	request->open = false;
}

static void choose_range(struct bioq_req *req, unsigned cursor)
{
	req->bytes = SECTOR_BYTES << below(9);
	if (below(4) == 0) {
		req->offset = below(run.scenario->spec.size_bytes / 2 / MIB) * MIB;
	} else if (disturbance(6)) {
		req->bytes = 1 + below(req->bytes);
		req->offset = run.cursors[cursor] - below(MIB);
	} else {
		req->op = cursor % 2 ? BIOQ_OP_READ : BIOQ_OP_WRITE;
		req->offset = run.cursors[cursor];
		run.cursors[cursor] += req->bytes;
	}
}

static bool has_unsent(unsigned tenant)
{
	EACH_OPEN(request)
	if (request->tenant == tenant && !request->prepared)
		return true;
	return false;
}

static void submit(struct request *request)
{
	static const enum bioq_op ops[] = { BIOQ_OP_READ,  BIOQ_OP_READ,   BIOQ_OP_READ,
					    BIOQ_OP_WRITE, BIOQ_OP_WRITE,  BIOQ_OP_TRIM,
					    BIOQ_OP_ZERO,  BIOQ_OP_EXTENTS };
	unsigned cursor = (unsigned)below(CURSORS);
	unsigned tenant = (unsigned)(disturbance(5) ? below(TENANTS) : cursor % TENANTS);

	if (!has_unsent(tenant))
		run.unserved_since_ns[tenant] = run.sim->now_ns;
	*request = (struct request){ .req = { .tenant = run.tenants[tenant], .op = BIOQ_OP_FLUSH },
				     .tenant = tenant,
				     .open = true,
				     .number = run.submitted_count++,
				     .arrived_ns = run.sim->now_ns };
	if (below(40)) {
		request->req.op = ops[below(ARRAY_SIZE(ops))];
		choose_range(&request->req, cursor);
		request->req.flags =
			bioq_op_modifies(request->req.op) && !below(20) ? BIOQ_REQ_FUA : 0;
	}
	bioq_sched_submit(run.sim->sched, &request->req, run.sim->now_ns);
}

static void change_settings(void)
{
	struct bioq_drive_settings *drive = &run.scenario->settings;
	struct bioq_export_settings *export = &run.scenario->exports[0];

	drive->policy = below(2) ? BIOQ_POLICY_ADAPTIVE : below(BIOQ_POLICY_COUNT);
	drive->batch_size = below(3) * below(100);
	drive->latency_target_ns = NS_PER_MS << below(10);
	drive->stream_floor_percent = below(3) ? below(101) : below(2) * 100;
	drive->slice_ns = NS_PER_MS << below(12);
	drive->drive_depth = below(2) * (1 + below(64));
	bioq_sched_configure(run.sim->sched, drive, run.sim->now_ns);

	export->weight = below(2) ? 1 + below(10000) : 1;
	export->io_class = below(BIOQ_CLASS_COUNT);
	export->max_iops = disturbance(4) ? 20 + below(500) : 0;
	export->max_bytes_per_s = disturbance(4) ? (10 + below(100)) * MIB : 0;
	uint64_t tenant = below(TENANTS);

	run.was_capped[tenant] |= export->max_iops || export->max_bytes_per_s;
	bioq_tenant_configure(run.tenants[tenant], export, run.sim->now_ns);
}

static void replace_tenant_if_idle(unsigned tenant)
{
	EACH_OPEN(request)
	if (request->tenant == tenant)
		return;
	bioq_tenant_free(run.tenants[tenant]);
	run.was_capped[tenant] = false;
	run.tenants[tenant] =
		bioq_tenant_new(run.sim->sched, ++run.last_id, &run.scenario->exports[1]);
}

static void resume(struct request *request)
{
	request->parked = false;
	bioq_sched_resume(run.sim->sched, &request->req, run.sim->now_ns);
}

static void cancel(struct request *request)
{
	bool cancelled =
		bioq_sched_cancel(run.sim->sched, &request->req, -ECANCELED, run.sim->now_ns);

	assert_int_equal(cancelled, !request->prepared);
	if (cancelled) {
		note_wait_over(request);
		request->doomed = true;
		request->parked = false;
	}
}

static void step(unsigned at_once)
{
	for (unsigned i = 0; i < 4; i++) {
		struct request *request = &run.requests[below(at_once)];

		if (!request->open)
			submit(request);
		else if (request->parked)
			resume(request);
		else if (disturbance(300))
			cancel(request);
	}
	if (below(300) == 0)
		change_settings();
	if (disturbance(10))
		replace_tenant_if_idle((unsigned)below(TENANTS));
	bioq_sim_step(run.sim, run.sim->now_ns + below(5 * NS_PER_MS));

	for (unsigned tenant = 0; !run.disturbs && tenant < TENANTS; tenant++)
		if (run.sim->now_ns - run.unserved_since_ns[tenant] > MAX_WAIT_NS)
			assert_false(has_unsent(tenant));
}

static void play(struct scenario *scenario, bool disturbs)
{
	const struct bioq_sim_hooks hooks = { done, prepare, issued, finished, nullptr };
	unsigned at_once = REQUESTS_AT_ONCE;

	memset(&run, 0, sizeof(run));
	run.random = scenario->seed;
	run.scenario = scenario;
	run.disturbs = disturbs;
	scenario->spec.sector_bytes = SECTOR_BYTES;
	scenario->spec.rpm *= scenario->seed % 6 != 0;
	scenario->settings.max_wait_ns = MAX_WAIT_NS;
	run.sim = bioq_sim_new(&scenario->spec, &scenario->settings, &hooks);
	for (unsigned i = 0; i < TENANTS; i++)
		run.tenants[i] =
			bioq_tenant_new(run.sim->sched, ++run.last_id, &scenario->exports[1]);
	for (unsigned i = 0; i < CURSORS; i++)
		run.cursors[i] = scenario->spec.size_bytes / 16 * (9 + i);

	for (unsigned i = 0; i < STEPS; i++) {
		if (below(2000) == 0)
			at_once = 1 + (unsigned)below(REQUESTS_AT_ONCE);
		step(at_once);
	}
	for (bool moving = true; moving;) {
		moving = bioq_sim_step(run.sim, BIOQ_NEVER);
		EACH_OPEN(request)
		if (request->parked) {
			resume(request);
			moving = true;
		}
	}

	assert_int_equal(run.done_count, run.submitted_count);
	assert_true(run.done_count > 1000);
	assert_true(!scenario->spec.rpm || (run.merged_count > 0 && run.split_count > 0));
	assert_true(!disturbs || run.overlap_wait_count > 0);
	for (unsigned i = 0; i < TENANTS; i++)
		bioq_tenant_free(run.tenants[i]);
	bioq_sim_free(run.sim);
}

static void play_disturbed(struct scenario *scenario)
{
	play(scenario, true);
}

static void play_undisturbed(struct scenario *scenario)
{
	play(scenario, false);
}

static void each_request_is_done_once_in_order_and_accounted_for(void **state)
{
	on_random_drives(play_disturbed);
}

static void no_export_waits_longer_than_max_wait(void **state)
{
	on_random_drives(play_undisturbed);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(each_request_is_done_once_in_order_and_accounted_for),
		cmocka_unit_test(no_export_waits_longer_than_max_wait),
	};

	return cmocka_run_group_tests(tests, nullptr, nullptr);
}
