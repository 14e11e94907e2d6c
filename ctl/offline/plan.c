#include "ctl/offline/plan.h"

/* A request this near the end of a run continues it: streams skip gaps and arrive out of order. */
static constexpr uint64_t RUN_GAP_MAX_BYTES = 4 * MIB;
static constexpr uint64_t RUN_IDLE_NS = NS_PER_S;

static constexpr uint64_t STREAM_BYTES_MIN = 4 * MIB;
static constexpr uint32_t STREAM_REQUESTS_MIN = 8;

/* A request issued this soon after a completion is taken to have waited for it. */
static constexpr uint64_t DEPENDENT_GAP_NS = NS_PER_MS;

/* Longer idle gaps are shortened to this, so that virtual time cannot overflow. */
static constexpr uint64_t IDLE_GAP_MAX_NS = 3600 * NS_PER_S;

static uint32_t *run_slot(struct plan *plan, const struct recorded *request, uint64_t offset)
{
	uint64_t key = offset / (2 * RUN_GAP_MAX_BYTES) << 16 | request->tenant << 8 | request->op;

	return &plan->run_slots[key * 0x9e3779b97f4a7c15 >> (64 - PLAN_RUN_SLOT_BITS)];
}

static bool is_active(const struct plan_run *run, const struct recorded *at)
{
	return at->arrived_ns <= run->ended_ns + RUN_IDLE_NS;
}

/* The run that ends near `offset`, if the request continues it. */
static uint32_t find_run(struct plan *plan, const struct recorded *request, uint64_t offset)
{
	uint32_t index = *run_slot(plan, request, offset);

	if (index == PLAN_NONE)
		return PLAN_NONE;

	const struct plan_run *run = &plan->runs[index];
	const struct recorded *last = &plan->requests[run->last];
	uint64_t distance = MAX(run->end, request->offset) - MIN(run->end, request->offset);
	bool same_client = last->tenant == request->tenant && last->op == request->op;

	return same_client && distance <= RUN_GAP_MAX_BYTES && is_active(run, request) ? index
										       : PLAN_NONE;
}

/* When two runs hash to one slot the longer stays, so that a stray request cannot cut a stream. */
static void index_run(struct plan *plan, uint32_t index, const struct recorded *request)
{
	uint32_t *slot = run_slot(plan, request, plan->runs[index].end);

	if (*slot != PLAN_NONE && plan->runs[*slot].count > plan->runs[index].count) {
		const struct plan_run *other = &plan->runs[*slot];

		if (is_active(other, request) &&
		    run_slot(plan, &plan->requests[other->last], other->end) == slot)
			return;
	}
	*slot = index;
}

static void find_runs(struct plan *plan)
{
	memset(plan->run_slots, 0xff, sizeof(plan->run_slots));
	for (uint32_t i = 0, run_count = 0; i < plan->step_count; i++) {
		const struct recorded *request = &plan->requests[i];
		uint64_t behind = request->offset - MIN(request->offset, RUN_GAP_MAX_BYTES);
		uint32_t index = MIN(find_run(plan, request, behind),
				     find_run(plan, request, request->offset + RUN_GAP_MAX_BYTES));

		if (index == PLAN_NONE) {
			index = run_count++;
			plan->runs[index] =
				(struct plan_run){ request->offset, .sequence = PLAN_NONE };
		}

		struct plan_run *run = &plan->runs[index];

		run->forward_count += request->offset >= run->end;
		run->end = MAX(run->end, request->offset + request->bytes);
		run->bytes += request->bytes;
		run->ended_ns = MAX(run->ended_ns, request->completed_ns);
		run->count++;
		run->last = i;
		plan->run_of[i] = index;
		index_run(plan, index, request);
	}
}

/* Scattered requests in a small area make runs too, but such a run does not advance: few of its
 * requests lie beyond all the earlier ones. */
static bool is_stream(const struct plan_run *run)
{
	uint64_t advance = run->end - run->start;

	return run->bytes >= STREAM_BYTES_MIN && run->count >= STREAM_REQUESTS_MIN &&
	       run->forward_count >= run->count / 8 && advance >= run->bytes / 2 &&
	       advance <= run->bytes * 4;
}

static enum plan_kind kind_of(const struct recorded *request, const struct plan_run *run)
{
	switch (request->op) {
	case BIOQ_OP_READ:
		return is_stream(run) ? PLAN_STREAM_READ : PLAN_SCATTERED_READ;
	case BIOQ_OP_WRITE:
		return is_stream(run) ? PLAN_STREAM_WRITE : PLAN_SCATTERED_WRITE;
	default:
		return request->op == BIOQ_OP_FLUSH ? PLAN_FLUSH : PLAN_OTHER;
	}
}

/* Adds request `index` to the sequence `*number`, which is made if it is PLAN_NONE. */
static void join_sequence(struct plan *plan, uint32_t *number, uint32_t index)
{
	const struct recorded *request = &plan->requests[index];

	if (*number == PLAN_NONE) {
		*number = plan->sequence_count++;
		plan->sequences[*number] =
			(struct plan_sequence){ index, .began_ns = request->arrived_ns };
	} else {
		plan->steps[plan->sequences[*number].last].next = index;
	}
	plan->sequences[*number].last = index;
	plan->sequences[*number].ended_ns =
		MAX(plan->sequences[*number].ended_ns, request->completed_ns);
}

/* A stream that starts as another ends is the same client, at its next extent or file. */
static void join_stream(struct plan *plan, uint32_t *just_ended, uint32_t index)
{
	struct plan_run *run = &plan->runs[plan->run_of[index]];

	if (run->sequence == PLAN_NONE && *just_ended != PLAN_NONE &&
	    plan->requests[index].arrived_ns <=
		    plan->sequences[*just_ended].ended_ns + DEPENDENT_GAP_NS) {
		run->sequence = *just_ended;
		*just_ended = PLAN_NONE;
	}
	join_sequence(plan, &run->sequence, index);
	if (run->last == index)
		*just_ended = run->sequence;
}

static void fill_sequences(struct plan *plan)
{
	/* The second index is 1 for reads. */
	uint32_t scattered[TRACE_SOURCES_MAX][2], just_ended[TRACE_SOURCES_MAX][2];
	uint64_t earliest_ns = 0;

	memset(scattered, 0xff, sizeof(scattered));
	memset(just_ended, 0xff, sizeof(just_ended));
	plan->sequence_count = 0;
	for (uint32_t i = 0; i < plan->step_count; i++) {
		const struct recorded *request = &plan->requests[i];
		enum plan_kind kind = kind_of(request, &plan->runs[plan->run_of[i]]);
		bool reads = request->op == BIOQ_OP_READ;

		if (i)
			earliest_ns +=
				MIN(request->arrived_ns - request[-1].arrived_ns, IDLE_GAP_MAX_NS);
		plan->steps[i] = (struct plan_step){ earliest_ns, 0, PLAN_NONE, PLAN_NONE, kind };
		if (plan_is_stream(kind))
			join_stream(plan, &just_ended[request->tenant][reads], i);
		else
			join_sequence(plan, &scattered[request->source][reads], i);
	}
}

static void set_conditions(struct plan *plan, const struct plan_sequence *sequence)
{
	struct timers inflight = { .heap = plan->heap };
	uint64_t completed_ns = 0, issued_ns = 0;

	for (uint32_t i = sequence->first; i != PLAN_NONE; i = plan->steps[i].next) {
		const struct recorded *request = &plan->requests[i];
		struct plan_step *step = &plan->steps[i];
		bool in_stream = plan_is_stream(step->kind);

		while (timers_next_ns(&inflight) <= request->arrived_ns)
			completed_ns = timers_pop(&inflight).at_ns;
		if (i != sequence->first &&
		    (in_stream ||
		     (completed_ns && request->arrived_ns - completed_ns <= DEPENDENT_GAP_NS))) {
			step->depth = inflight.count;
			step->think_time_ns = request->arrived_ns - MAX(completed_ns, issued_ns);
			step->earliest_ns = in_stream ? 0 : step->earliest_ns;
		}
		issued_ns = request->arrived_ns;
		timers_add(&inflight, request->completed_ns, i);
	}
}

void plan_make(struct plan *plan, const struct recorded *requests, uint32_t count)
{
	plan->requests = requests;
	plan->step_count = count;
	find_runs(plan);
	fill_sequences(plan);
	for (uint32_t i = 0; i < plan->sequence_count; i++)
		set_conditions(plan, &plan->sequences[i]);
}
