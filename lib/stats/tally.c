#include "lib/stats/tally.h"

#include <stdlib.h>

/* An operation's tally is all 64-bit counts, and most of them are zero. */
union op_words {
	struct bioq_op_tally tally;
	uint64_t words[sizeof(struct bioq_op_tally) / sizeof(uint64_t)];
};

struct packed_word {
	uint32_t op;
	uint32_t index;
	uint64_t value;
};

struct bioq_packed_tally {
	size_t count;
	struct packed_word words[]; /* in the order of their operations */
};

const char *bioq_stage_name(enum bioq_stage stage)
{
	static const char *const names[BIOQ_STAGE_COUNT] = { "queue", "drive", "total" };

	return names[stage];
}

void bioq_tally_merge(struct bioq_tally *into, const struct bioq_tally *from)
{
	for (enum bioq_op op = 0; op < BIOQ_OP_COUNT; op++) {
		struct bioq_op_tally *sum = &into->ops[op];
		const struct bioq_op_tally *part = &from->ops[op];

		if (!bioq_tally_requests(part))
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
static size_t pack_words(const struct bioq_tally *tally, struct packed_word *out)
{
	size_t count = 0;

	for (enum bioq_op op = 0; op < BIOQ_OP_COUNT; op++) {
		if (!bioq_tally_requests(&tally->ops[op]))
			continue;
		const union op_words view = { .tally = tally->ops[op] };

		for (uint32_t index = 0; index < ARRAY_SIZE(view.words); index++) {
			if (view.words[index] && out)
				out[count] = (struct packed_word){ op, index, view.words[index] };
			count += view.words[index] != 0;
		}
	}
	return count;
}

struct bioq_packed_tally *bioq_tally_pack(const struct bioq_tally *tally)
{
	struct bioq_packed_tally *packed =
		malloc(sizeof(*packed) + pack_words(tally, nullptr) * sizeof(packed->words[0]));

	if (packed)
		packed->count = pack_words(tally, packed->words);
	return packed;
}

static void subtract_op(struct bioq_op_tally *tally, const struct bioq_op_tally *earlier)
{
	tally->bytes -= earlier->bytes;
	tally->errors -= earlier->errors;
	tally->target_misses -= earlier->target_misses;
	for (enum bioq_cause cause = 0; cause < BIOQ_CAUSE_COUNT; cause++)
		tally->wait_ns[cause] -= earlier->wait_ns[cause];
	for (enum bioq_stage stage = 0; stage < BIOQ_STAGE_COUNT; stage++)
		bioq_histogram_subtract(&tally->stages[stage], &earlier->stages[stage]);
}

void bioq_tally_subtract(struct bioq_tally *tally, const struct bioq_packed_tally *earlier)
{
	const struct packed_word *word = earlier->words, *end = word + earlier->count;

	while (word < end) {
		union op_words view = { .words = {} };
		uint32_t op = word->op;

		for (; word < end && word->op == op; word++)
			view.words[word->index] = word->value;
		subtract_op(&tally->ops[op], &view.tally);
	}
}
