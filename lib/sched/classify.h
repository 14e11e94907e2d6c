/* classify.h - sorts an export's requests into flows, by their places and times alone.
 *
 * A request either continues a recent run of ascending requests, or starts one.  A long run is a
 * stream, and has a flow of its own.  Other requests are sorted by kind, by size, and by how many
 * recent runs lie nearby: firmware favours a job that stays in one region, so such a job must not
 * share a flow with whoever reads elsewhere.
 *
 * One job may straddle two of those flows, and its smaller part would pass for a light user.  It
 * gives itself away by coming right after the answers to its larger part, and then joins that.
 */
#pragma once

#include "lib/sched/flow.h"
#include "lib/sched/sched.h"

constexpr unsigned BIOQ_RUNS_MAX = 128;

/* The flows: three kinds by three sizes for each locality but streams; then these. */
constexpr unsigned BIOQ_SHAPE_COUNT = 3 * 3;
constexpr unsigned BIOQ_FLUSH_FLOW = BIOQ_STREAM * BIOQ_SHAPE_COUNT;
constexpr unsigned BIOQ_ONLY_FLOW = BIOQ_FLUSH_FLOW + 1; /* for when none are told apart */
constexpr unsigned BIOQ_FIRST_STREAM = BIOQ_ONLY_FLOW + 1;
constexpr unsigned BIOQ_FLOWS_MAX = BIOQ_FIRST_STREAM + BIOQ_STREAMS_MAX;

struct bioq_classifier {
	/* Whose answers a request may be reacting to. */
	struct bioq_flow *last_answered; /* not a stream */
	struct bioq_flow *last_writer;
	struct bioq_flow *last_read_stream;
	uint64_t last_read_bytes;

	unsigned next_run;     /* to be replaced */
	unsigned stream_count; /* ever used */
	struct bioq_run {
		uint64_t end, moved_bytes;
		uint64_t began_ns, advanced_ns;
		struct bioq_flow *flow; /* nullptr: unused */
		enum bioq_op op;
		bool continued;
	} runs[BIOQ_RUNS_MAX], streams[BIOQ_STREAMS_MAX];
	struct bioq_flow flows[BIOQ_FLOWS_MAX];
};

void bioq_classifier_init(struct bioq_classifier *classifier, struct bioq_group *group);

/* Returns the flow for a request, and sets its `jumps`, `far` and `provoked`. */
struct bioq_flow *bioq_classify(struct bioq_classifier *classifier, struct bioq_req *req,
				struct bioq_moment at);

/* Notes that a request for `flow` is provoked, if it follows an answer from this classifier. */
void bioq_classifier_provoke(struct bioq_classifier *classifier, struct bioq_req *req,
			     const struct bioq_flow *flow, struct bioq_moment at);

/* After the request has left its flow. */
void bioq_classifier_note_answer(struct bioq_classifier *classifier, const struct bioq_req *req,
				 struct bioq_moment at);

/* Lists at most `room` active streams, and returns how many. */
unsigned bioq_classifier_streams(const struct bioq_classifier *classifier,
				 struct bioq_stream_report *streams, unsigned room,
				 uint64_t now_ns);
