#include "tests/sim/job.h"

#include <assert.h>

#include "lib/random.h"

void cursor_init(struct cursor *cursor, const struct job *job, unsigned worker,
		 uint64_t drive_bytes, uint64_t seed)
{
	double size = (double)drive_bytes;
	uint64_t first = round_down((uint64_t)((job->from + worker * job->stride) * size), MIB);
	uint64_t span =
		job->span > 0 ? round_down((uint64_t)(job->span * size), MIB) : job->span_bytes;
	uint64_t room = saturating_sub(drive_bytes, first + (uint64_t)(job->copy_by * size));

	*cursor = (struct cursor){ .random = seed,
				   .first_offset = first,
				   .span_bytes = span ? MIN(span, room) : room };
	assert(cursor->span_bytes >= MAX(job->bytes, job->zone_bytes));
}

static uint64_t advance(struct cursor *cursor, uint64_t bytes, uint64_t gap_bytes)
{
	uint64_t position = cursor->position + bytes <= cursor->span_bytes ? cursor->position : 0;

	cursor->position = position + bytes + gap_bytes;
	return position;
}

static uint64_t jump(struct cursor *cursor, const struct job *job)
{
	uint64_t range = job->zone_bytes ?: cursor->span_bytes;
	uint64_t zone = job->zone_bytes
				? cursor->count / job->zone_count % (cursor->span_bytes / range)
				: 0;

	return zone * range + bioq_random_below(&cursor->random, range / job->bytes) * job->bytes;
}

static uint64_t next_ragged(struct cursor *cursor, uint64_t bytes)
{
	uint64_t postponed = cursor->postponed;

	cursor->postponed = 0;
	if (postponed)
		return postponed;
	if (bioq_random_below(&cursor->random, 4) == 0)
		cursor->postponed = advance(cursor, bytes, 0);
	return advance(cursor, bytes, bioq_random_below(&cursor->random, 8) ? 0 : 2 * bytes);
}

void cursor_next(struct cursor *cursor, const struct job *job, struct bioq_req *req)
{
	uint64_t bytes = job->bytes;

	if (job->min_bytes)
		bytes = job->min_bytes *
			(1 + bioq_random_below(&cursor->random, bytes / job->min_bytes));
	if (job->pattern == SCATTERED && cursor->count % MAX(job->run_count, 1U) == 0)
		cursor->position = jump(cursor, job);

	uint64_t position = job->pattern == RAGGED ? next_ragged(cursor, bytes)
						   : advance(cursor, bytes, job->gap_bytes);

	if (job->pattern == BACKWARD)
		position = cursor->span_bytes - position - bytes;
	cursor->count++;
	req->offset = cursor->first_offset + position;
	req->bytes = bytes;
}

uint64_t job_running_ns(const struct job *job, uint64_t at_ns)
{
	if (!job->off_ns)
		return at_ns;

	uint64_t cycle_ns = job->on_ns + job->off_ns;
	uint64_t into_ns = (at_ns + job->phase_ns) % cycle_ns;

	return into_ns < job->on_ns ? at_ns : at_ns + (cycle_ns - into_ns);
}
