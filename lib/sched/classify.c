#include "lib/sched/classify.h"

#include "lib/sched/constants.h"

/* What one pass over the runs finds out about a request. */
struct neighbours {
	struct bioq_run *nearest; /* within RUN_GAP_BYTES, or nullptr */
	unsigned dense_count, clustered_count;
};

void bioq_classifier_init(struct bioq_classifier *classifier, struct bioq_group *group)
{
	for (unsigned i = 0; i < BIOQ_FLOWS_MAX; i++) {
		unsigned locality = i < BIOQ_FLUSH_FLOW ? i / BIOQ_SHAPE_COUNT : BIOQ_SCATTERED;

		bioq_flow_init(&classifier->flows[i], group,
			       i >= BIOQ_FIRST_STREAM ? BIOQ_STREAM : locality);
		classifier->flows[i].share.serial = i;
	}
}

static struct neighbours find_neighbours(struct bioq_run *runs, unsigned count,
					 const struct bioq_req *req, uint64_t now_ns)
{
	struct neighbours found = {};
	uint64_t nearest_bytes = RUN_GAP_BYTES + 1;

	for (struct bioq_run *run = runs; run < runs + count; run++) {
		if (run->end - req->offset + CLUSTERED_BYTES > 2 * CLUSTERED_BYTES ||
		    run->op != req->op || !run->flow)
			continue;
		uint64_t bytes = MAX(run->end, req->offset) - MIN(run->end, req->offset);

		if (bytes < nearest_bytes) {
			found.nearest = run;
			nearest_bytes = bytes;
		}
		/* A job that the scheduler holds up has not left. */
		if (now_ns - run->advanced_ns < NEIGHBOUR_TIMEOUT_NS ||
		    run->flow->request_count > 1) {
			found.dense_count += bytes <= DENSE_BYTES;
			found.clustered_count++;
		}
	}
	return found;
}

/* Replaces the oldest run.  One that has got somewhere outlives a flood of single requests. */
static struct bioq_run *start_run(struct bioq_classifier *classifier, const struct bioq_req *req,
				  uint64_t now_ns)
{
	struct bioq_run *run = &classifier->runs[classifier->next_run++ % BIOQ_RUNS_MAX];

	for (unsigned spared = 0;
	     spared < BIOQ_RUNS_MAX / 2 && run->continued && now_ns - run->advanced_ns < NS_PER_S;
	     spared++)
		run = &classifier->runs[classifier->next_run++ % BIOQ_RUNS_MAX];
	*run = (struct bioq_run){ .op = req->op, .end = req->offset, .began_ns = now_ns };
	return run;
}

static void advance(struct bioq_run *run, const struct bioq_req *req, uint64_t now_ns)
{
	uint64_t end = req->offset + req->bytes;

	if (end <= run->end)
		return;
	run->advanced_ns = now_ns;
	run->continued |= !req->inner.jumps;
	run->moved_bytes += MIN(req->bytes, end - run->end);
	run->end = end;
}

static bool has_ended(const struct bioq_run *stream, uint64_t timeout_ns, uint64_t now_ns)
{
	return !stream->flow->request_count &&
	       now_ns > MAX(stream->flow->answered_ns, stream->advanced_ns) + timeout_ns;
}

/* A slow reader, such as a video player, is known by its pauses long before it has got far. */
static bool is_stream(const struct bioq_run *run, const struct bioq_req *req, struct bioq_moment at)
{
	return run->moved_bytes >= STREAM_BYTES_MIN ||
	       (req->op == BIOQ_OP_READ && !req->inner.jumps && run->moved_bytes >= MIB &&
		at.now_ns > run->began_ns + NS_PER_S && at.now_ns > run->advanced_ns + at.seek_ns);
}

/* When all are taken, a stream that has merely paused gives way. */
static struct bioq_run *promote(struct bioq_classifier *classifier, struct bioq_run *run,
				uint64_t now_ns)
{
	uint64_t timeout_ns =
		classifier->stream_count < BIOQ_STREAMS_MAX ? STREAM_TIMEOUT_NS : NS_PER_S;
	unsigned i = 0;

	while (i < classifier->stream_count &&
	       !has_ended(&classifier->streams[i], timeout_ns, now_ns))
		i++;
	if (i == BIOQ_STREAMS_MAX)
		return run;

	struct bioq_flow *flow = &classifier->flows[BIOQ_FIRST_STREAM + i];

	classifier->stream_count += i == classifier->stream_count;
	classifier->streams[i] = *run;
	classifier->streams[i].flow = flow;
	flow->answered_ns = run->advanced_ns;
	flow->foreign_part = 0.4;
	flow->credit_ns = 0;
	flow->prompt_count = 3;
	*run = (struct bioq_run){};
	return &classifier->streams[i];
}

static struct bioq_flow *flow_by_place(struct bioq_classifier *classifier,
				       const struct bioq_req *req, struct neighbours near)
{
	unsigned locality =
		(near.clustered_count >= NEIGHBOURS_MIN) + (near.dense_count >= NEIGHBOURS_MIN);
	unsigned kind = bioq_op_modifies(req->op) + (req->op == BIOQ_OP_WRITE && !req->flags);
	unsigned size = (req->bytes >= MEDIUM_BYTES) + (req->bytes >= LARGE_BYTES);
	struct bioq_flow *scattered = &classifier->flows[3 * kind + size];

	/* A job's first requests had no neighbours yet.  Now they turn out not to stand alone. */
	if (locality && scattered->request_count >= NEIGHBOURS_MIN)
		scattered->credit_ns = 0;
	return &classifier->flows[BIOQ_SHAPE_COUNT * locality + 3 * kind + size];
}

static bool is_foreign(const struct bioq_flow *other, const struct bioq_flow *flow,
		       struct bioq_moment at)
{
	return other && bioq_flow_expects_request(other, at) &&
	       !bioq_flow_expects_request(flow, at);
}

void bioq_classifier_provoke(struct bioq_classifier *classifier, struct bioq_req *req,
			     const struct bioq_flow *flow, struct bioq_moment at)
{
	if (!req->inner.provoked && is_foreign(classifier->last_answered, flow, at)) {
		classifier->last_answered->open_answers--;
		req->inner.provoked = true;
	}
}

/* `flow` is where the request belongs by its place. */
static struct bioq_flow *flow_by_cause(struct bioq_classifier *classifier, struct bioq_req *req,
				       struct bioq_flow *flow, struct bioq_moment at)
{
	struct bioq_flow *other = classifier->last_answered;
	bool foreign = is_foreign(other, flow, at);

	/* A program's chain of reads stays together, wherever it leads. */
	if (foreign && !other->request_count && bioq_flow_is_prompt(other) &&
	    bioq_flow_is_light(other, at))
		return other;
	flow->foreign_part += (foreign - flow->foreign_part) / HABIT_REQUESTS;
	/* The smaller part joins the larger, by where the requests of the last few hundred belong.
	 */
	if (++flow->native_count > 8 * HABIT_REQUESTS)
		for (unsigned i = 0; i < BIOQ_FLUSH_FLOW; i++)
			classifier->flows[i].native_count /= 2;
	flow->host = foreign ? other : flow->host;
	if (flow->foreign_part > 0.5 && (foreign || bioq_flow_expects_request(flow, at)) &&
	    flow->host->native_count >= flow->native_count)
		return flow->host;
	bioq_classifier_provoke(classifier, req, flow, at);
	return flow;
}

/* A copy writes what it has just read.  Its two streams depend on each other, so they are one flow.
 */
static struct bioq_flow *flow_of_write_stream(struct bioq_classifier *classifier,
					      const struct bioq_req *req, struct bioq_flow *flow,
					      struct bioq_moment at)
{
	struct bioq_flow *source = classifier->last_read_stream;
	bool copies = source && req->bytes == classifier->last_read_bytes &&
		      bioq_flow_expects_request(source, at);

	flow->foreign_part += (copies - flow->foreign_part) / HABIT_REQUESTS;
	return source && flow->foreign_part > 0.6 ? source : flow;
}

/* A flush goes with the write that it is for, and ends that run: writers that flush often stay in
 * one flow, where they share their flushes. */
static struct bioq_flow *flow_of_flush(struct bioq_classifier *classifier, struct bioq_moment at)
{
	struct bioq_flow *writer = classifier->last_writer;

	if (!writer || at.now_ns - writer->answered_ns >= at.seek_ns / 2)
		return &classifier->flows[BIOQ_FLUSH_FLOW];
	for (struct bioq_run *run = classifier->runs; run < classifier->runs + BIOQ_RUNS_MAX; run++)
		if (run->flow == writer && run->end == writer->answered_end)
			run->moved_bytes = 0;
	return writer;
}

struct bioq_flow *bioq_classify(struct bioq_classifier *classifier, struct bioq_req *req,
				struct bioq_moment at)
{
	if (req->op == BIOQ_OP_FLUSH)
		return flow_of_flush(classifier, at);

	struct bioq_run *run =
		find_neighbours(classifier->streams, classifier->stream_count, req, at.now_ns)
			.nearest;

	if (run && !has_ended(run, STREAM_TIMEOUT_NS, at.now_ns)) {
		req->inner.jumps = req->offset != run->end;
		advance(run, req, at.now_ns);
		return req->op == BIOQ_OP_WRITE
			       ? flow_of_write_stream(classifier, req, run->flow, at)
			       : run->flow;
	}

	struct neighbours near = find_neighbours(classifier->runs, BIOQ_RUNS_MAX, req, at.now_ns);

	req->inner.far = !near.nearest;
	req->inner.jumps = !near.nearest || req->offset != near.nearest->end;
	run = near.nearest ?: start_run(classifier, req, at.now_ns);
	if (req->inner.jumps)
		run->flow =
			flow_by_cause(classifier, req, flow_by_place(classifier, req, near), at);

	if (is_stream(run, req, at))
		run = promote(classifier, run, at.now_ns);
	advance(run, req, at.now_ns);
	return run->flow;
}

void bioq_classifier_note_answer(struct bioq_classifier *classifier, const struct bioq_req *req,
				 struct bioq_moment at)
{
	struct bioq_flow *flow = req->inner.flow;
	bool in_stream = flow->locality == BIOQ_STREAM;

	if (flow == &classifier->flows[BIOQ_ONLY_FLOW])
		return;

	if (!in_stream) {
		classifier->last_answered = flow;
	} else if (req->op == BIOQ_OP_READ) {
		classifier->last_read_stream = flow;
		classifier->last_read_bytes = req->bytes;
	}

	/* Whoever has just had all its writes answered is likeliest to flush next. */
	const struct bioq_flow *writer = classifier->last_writer;
	bool taken = writer && !writer->request_count &&
		     at.now_ns - writer->answered_ns < at.seek_ns / 2;

	if (bioq_op_modifies(req->op) && (!flow->request_count || (!in_stream && !taken)))
		classifier->last_writer = flow;
}

unsigned bioq_classifier_streams(const struct bioq_classifier *classifier,
				 struct bioq_stream_report *streams, unsigned room, uint64_t now_ns)
{
	unsigned count = 0;

	for (unsigned i = 0; i < classifier->stream_count && count < room; i++) {
		const struct bioq_run *run = &classifier->streams[i];

		if (!has_ended(run, STREAM_TIMEOUT_NS, now_ns))
			streams[count++] = (struct bioq_stream_report){
				.op = run->op,
				.offset = run->end,
				.moved_bytes = run->moved_bytes,
				.age_ns = now_ns - run->began_ns,
				.waiting = run->flow->queue.length,
			};
	}
	return count;
}
