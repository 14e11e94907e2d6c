/* adaptive.c - tells an export's streams from its scattered requests, by their offsets alone.
 *
 * Every read or write either lands near the end of a known run, or starts a new one.  A run that
 * keeps advancing becomes a stream, with a flow of its own.  All else is scattered, and goes to
 * one of three flows, so that a read waits behind no backlog of writes, and a flush behind neither.
 */
#include "lib/sched/state.h"

/* One large read, or a small file, is over before it could count as a stream. */
#define STREAM_BYTES_MIN (2 * MIB)
enum {
	STREAM_REQUESTS_MIN = 4
};

static bool has_ended(const struct run *run, uint64_t now_ns)
{
	const struct bioq_flow *stream = run->stream;

	if (now_ns - run->advanced_ns < BIOQ_LATELY_NS)
		return false;
	return !stream || (!stream->members && now_ns - stream->habit->resting_since_ns > NS_PER_S);
}

static void demote(struct bioq_tenant *tenant, struct run *run)
{
	if (run->stream)
		tenant->stream_taken[run->stream - &tenant->flows[FLOW_STREAM]] = false;
	run->stream = nullptr;
}

/* The stream that has been silent longest gives way, if there are more than can be told apart. */
static void make_room_for_stream(struct bioq_tenant *tenant, uint64_t now_ns)
{
	for (struct run *run = tenant->runs; run < tenant->runs + tenant->run_count; run++)
		if (run->stream && !run->stream->members &&
		    now_ns - run->stream->habit->resting_since_ns > NS_PER_S / 4 &&
		    now_ns - run->advanced_ns > NS_PER_S)
			demote(tenant, run);
}

static struct bioq_flow *free_stream(struct bioq_tenant *tenant)
{
	for (unsigned i = 0; i < BIOQ_STREAMS_MAX; i++) {
		struct bioq_flow *stream = &tenant->flows[FLOW_STREAM + i];

		if (!tenant->stream_taken[i] && !stream->members && !stream->share.active) {
			tenant->stream_taken[i] = true;
			return stream;
		}
	}
	return nullptr;
}

static void promote(struct bioq_tenant *tenant, struct run *run, const struct bioq_req *req,
		    uint64_t now_ns)
{
	if (!(run->stream = free_stream(tenant))) {
		make_room_for_stream(tenant, now_ns);
		if (!(run->stream = free_stream(tenant)))
			return;
	}
	*run->stream->habit = (struct habit){ .resting_since_ns = now_ns };
	run->stream->last_end = req->offset;
	bioq_company_rename(&tenant->arrivals, run->request_count - 1, flow_number(run->stream));
	bioq_share_welcome(&run->stream->share, &tenant->newcomers_purse);
}

static struct run *nearest_run(struct bioq_tenant *tenant, const struct bioq_req *req)
{
	struct run *nearest = nullptr;
	uint64_t nearest_bytes = NEAR_BYTES + 1;

	for (struct run *run = tenant->runs; run < tenant->runs + tenant->run_count; run++) {
		uint64_t bytes = distance_bytes(run->end, req->offset);

		if (bytes < nearest_bytes && run->op == req->op) {
			nearest = run;
			nearest_bytes = bytes;
		}
	}
	return nearest;
}

/* A run that has advanced outlives a flood of single requests; a live stream outlives anything. */
static uint64_t worth_keeping_until_ns(const struct run *run, uint64_t now_ns)
{
	if (run->stream && !has_ended(run, now_ns))
		return BIOQ_NEVER;
	return run->advanced_ns + (run->request_count > 1 ? BIOQ_LATELY_NS : 0);
}

static struct run *spare_run(struct bioq_tenant *tenant, uint64_t now_ns)
{
	struct run *spare = tenant->runs;
	uint64_t spare_ns = BIOQ_NEVER;

	if (tenant->run_count < RUNS_MAX)
		return &tenant->runs[tenant->run_count++];
	for (struct run *run = tenant->runs; run < tenant->runs + RUNS_MAX; run++) {
		uint64_t until_ns = worth_keeping_until_ns(run, now_ns);

		if (until_ns < spare_ns) {
			spare = run;
			spare_ns = until_ns;
		}
	}
	return spare;
}

static struct bioq_flow *stream_of(struct bioq_req *req, uint64_t now_ns)
{
	struct bioq_tenant *tenant = req->tenant;
	struct run *run = nearest_run(tenant, req);
	uint64_t end = req->offset + req->bytes;

	if (!run || has_ended(run, now_ns)) {
		run = run ? run : spare_run(tenant, now_ns);
		demote(tenant, run);
		*run = (struct run){ .op = req->op, .end = req->offset, .began_ns = now_ns };
	}
	if (end > run->end) {
		run->moved_bytes += MIN(req->bytes, end - run->end);
		run->request_count += run->request_count < UINT32_MAX;
		run->end = end;
		run->advanced_ns = now_ns;
		if (!run->stream && run->moved_bytes >= STREAM_BYTES_MIN &&
		    run->request_count >= STREAM_REQUESTS_MIN)
			promote(tenant, run, req, now_ns);
	}
	return run->stream;
}

static struct bioq_flow *assign(struct bioq_req *req, uint64_t now_ns)
{
	struct bioq_flow *stream = bioq_op_moves_data(req->op) ? stream_of(req, now_ns) : nullptr;

	if (stream)
		return stream;
	if (req->op == BIOQ_OP_FLUSH)
		return &req->tenant->flows[FLOW_FLUSHES];
	return &req->tenant->flows[bioq_op_modifies(req->op) ? FLOW_WRITES : FLOW_READS];
}

/* A batch also closes once it is old and has taken in more than the queue holds.  Sorting then at
 * most doubles a wait, and a deep queue still gets sweeps long enough to pay.
 *
 * At a batch's start and end the drive's queue holds parts of two sweeps, and sorting gains little.
 * So the batch is longer by those two queuefuls. */
static void enqueue(struct bioq_flow *flow, struct bioq_req *req, uint64_t now_ns)
{
	const struct bioq_queue *queue = &flow->queue;
	uint64_t age_max_ns = flow->tenant->sched->settings.latency_target_ns / 4;

	if (!queue->batch_count)
		flow->batch_opened_ns = now_ns;
	policy_sort_in(flow, req, 2 * (uint64_t)flow->inside_count,
		       now_ns - flow->batch_opened_ns > age_max_ns &&
			       queue->batch_count > 2 * queue->length);
}

const struct policy bioq_adaptive_policy = { assign, enqueue };

unsigned bioq_tenant_streams(const struct bioq_tenant *tenant,
			     struct bioq_stream_report streams[BIOQ_STREAMS_MAX], uint64_t now_ns)
{
	unsigned count = 0;

	if (tenant->sched->policy != &bioq_adaptive_policy)
		return 0;
	for (const struct run *run = tenant->runs; run < tenant->runs + tenant->run_count; run++)
		if (run->stream && !has_ended(run, now_ns))
			streams[count++] = (struct bioq_stream_report){
				.op = run->op,
				.offset = run->end,
				.moved_bytes = run->moved_bytes,
				.age_ns = now_ns - run->began_ns,
				.waiting = run->stream->queue.length,
			};
	return count;
}
