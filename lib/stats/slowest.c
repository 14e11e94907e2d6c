#include "lib/stats/slowest.h"

static constexpr uint64_t MINUTE_NS = 60 * NS_PER_S;

static void begin_minute(struct bioq_slowest *slowest, uint64_t number)
{
	unsigned slot = number % BIOQ_SLOWEST_MINUTES;

	slowest->minute_end_ns = (number + 1) * MINUTE_NS;
	slowest->minutes[slot].number = number;
	for (unsigned in_stream = 0; in_stream < 2; in_stream++) {
		slowest->minutes[slot].rankings[in_stream].count = 0;
		slowest->threshold_ns[in_stream] = 0;
	}
}

void bioq_slowest_rank(struct bioq_slowest *slowest, const struct bioq_record *record)
{
	bool in_stream = record->timing.in_stream;

	if (record->timing.completed_ns >= slowest->minute_end_ns)
		begin_minute(slowest, record->timing.completed_ns / MINUTE_NS);

	unsigned slot = (slowest->minute_end_ns / MINUTE_NS - 1) % BIOQ_SLOWEST_MINUTES;
	struct bioq_ranking *ranking = &slowest->minutes[slot].rankings[in_stream];
	struct bioq_record *records = ranking->records;

	ranking->count = MIN(ranking->count + 1, BIOQ_SLOWEST_KEPT);
	unsigned rank = ranking->count - 1;

	for (; rank && bioq_total_ns(&records[rank - 1]) < bioq_total_ns(record); rank--)
		records[rank] = records[rank - 1];
	records[rank] = *record;
	if (ranking->count == BIOQ_SLOWEST_KEPT)
		slowest->threshold_ns[in_stream] = bioq_total_ns(&records[ranking->count - 1]) + 1;
}

unsigned bioq_slowest_list(const struct bioq_slowest *slowest,
			   struct bioq_record records[BIOQ_SLOWEST_MAX], uint64_t now_ns)
{
	unsigned count = 0;

	for (unsigned slot = 0; slot < BIOQ_SLOWEST_MINUTES; slot++) {
		if (slowest->minutes[slot].number + BIOQ_SLOWEST_MINUTES <= now_ns / MINUTE_NS)
			continue;
		for (unsigned in_stream = 0; in_stream < 2; in_stream++) {
			const struct bioq_ranking *ranking =
				&slowest->minutes[slot].rankings[in_stream];

			memcpy(records + count, ranking->records,
			       ranking->count * sizeof(*records));
			count += ranking->count;
		}
	}
	return count;
}
