#include "lib/stats/counters.h"

#include <stdlib.h>

/* An operation's counters are all 64-bit words, and most of them are zero. */
union op_words {
	struct bioq_op_counters counters;
	uint64_t words[sizeof(struct bioq_op_counters) / sizeof(uint64_t)];
};

struct packed_word {
	uint32_t op;
	uint32_t index;
	uint64_t value;
};

struct bioq_packed_counters {
	size_t count;
	struct packed_word words[] COUNTED_BY(count); /* sorted by operation */
};

const char *bioq_stage_name(enum bioq_stage stage)
{
	static const char *const names[BIOQ_STAGE_COUNT] = { "queue", "drive", "total" };

	return names[stage];
}

void bioq_counters_merge(struct bioq_counters *into, const struct bioq_counters *from)
{
	for (enum bioq_op op = 0; op < BIOQ_OP_COUNT; op++) {
		struct bioq_op_counters *sum = &into->ops[op];
		const struct bioq_op_counters *part = &from->ops[op];

		if (!bioq_counters_requests(part))
			continue;
		sum->bytes += part->bytes;
		sum->errors += part->errors;
		sum->target_misses += part->target_misses;
		for (enum bioq_cause cause = 0; cause < BIOQ_CAUSE_COUNT; cause++)
			sum->wait_ns[cause] += part->wait_ns[cause];
		for (enum bioq_stage stage = 0; stage < BIOQ_STAGE_COUNT; stage++)
			bioq_histogram_merge(&sum->stages[stage], &part->stages[stage]);
	}
}

/* Counts the words that are not zero, and stores them unless `out` is nullptr. */
static size_t pack_words(const struct bioq_counters *counters, struct packed_word *out)
{
	size_t count = 0;

	for (enum bioq_op op = 0; op < BIOQ_OP_COUNT; op++) {
		if (!bioq_counters_requests(&counters->ops[op]))
			continue;
		const union op_words view = { .counters = counters->ops[op] };

		for (uint32_t index = 0; index < ARRAY_SIZE(view.words); index++) {
			if (view.words[index] && out)
				out[count] = (struct packed_word){ op, index, view.words[index] };
			count += view.words[index] != 0;
		}
	}
	return count;
}

struct bioq_packed_counters *bioq_counters_pack(const struct bioq_counters *counters)
{
	size_t count = pack_words(counters, nullptr);
	struct bioq_packed_counters *packed =
		malloc(sizeof(*packed) + count * sizeof(packed->words[0]));

	if (packed) {
		packed->count = count;
		pack_words(counters, packed->words);
	}
	return packed;
}

static void subtract_op(struct bioq_op_counters *counters, const struct bioq_op_counters *earlier)
{
	counters->bytes -= earlier->bytes;
	counters->errors -= earlier->errors;
	counters->target_misses -= earlier->target_misses;
	for (enum bioq_cause cause = 0; cause < BIOQ_CAUSE_COUNT; cause++)
		counters->wait_ns[cause] -= earlier->wait_ns[cause];
	for (enum bioq_stage stage = 0; stage < BIOQ_STAGE_COUNT; stage++)
		bioq_histogram_subtract(&counters->stages[stage], &earlier->stages[stage]);
}

void bioq_counters_subtract(struct bioq_counters *counters,
			    const struct bioq_packed_counters *earlier)
{
	const struct packed_word *word = earlier->words, *end = word + earlier->count;

	while (word < end) {
		union op_words view = { .words = {} };
		uint32_t op = word->op;

		for (; word < end && word->op == op; word++)
			view.words[word->index] = word->value;
		subtract_op(&counters->ops[op], &view.counters);
	}
}
