#include "lib/sched/pacer.h"

#include "lib/sched/traits.h"

/* On the slow side, so that the first flushes find the cache empty and show their own cost. */
#define FIRST_NS_PER_BYTE 16.0
#define FIRST_NS_PER_JUMP (8.0 * NS_PER_MS)

/* A probe that goes too far leaves this much for the next flush, whatever its step. */
#define PROBE_RISK_NS (15.0 * NS_PER_MS)
#define PROBE_STEP_MIN 0.01
#define PROBE_STEP_MAX 0.16

/* A cache that runs dry loses up to a turn of the platter, so even a generous estimate leaves
 * about this much to flush, and at worst twice that. */
#define FLUSH_NOISE_NS (6 * NS_PER_MS)
#define FLUSH_COST_MAX_NS (40 * NS_PER_MS) /* beyond this it is backlog, on any drive */

/* How long a cache that was filled without pacing is left to empty, with reads going through,
 * before a flush, which stops them, takes care of the rest. */
#define UNPACED_MAX_NS (250 * NS_PER_MS)

void bioq_pacer_init(struct bioq_pacer *pacer)
{
	*pacer = (struct bioq_pacer){ .ns_per_byte = FIRST_NS_PER_BYTE,
				      .ns_per_jump = FIRST_NS_PER_JUMP,
				      .probe_step = PROBE_STEP_MAX,
				      .quickest_flush_ns = { FLUSH_COST_MAX_NS,
							     FLUSH_COST_MAX_NS } };
}

void bioq_pacer_engage(struct bioq_pacer *pacer, bool engaged)
{
	if (engaged && !pacer->engaged) {
		pacer->backlog_ns += pacer->unpaced_ns;
		pacer->tainted |= pacer->unpaced_ns == UNPACED_MAX_NS;
		pacer->unpaced_ns = 0;
	}
	pacer->engaged = engaged;
}

static uint64_t work_ns(const struct bioq_pacer *pacer)
{
	return pacer->byte_work_ns + pacer->jump_work_ns;
}

static double round_ns(const struct bioq_pacer *pacer)
{
	return PROBE_RISK_NS / pacer->probe_step;
}

bool bioq_pacer_wants_flush(const struct bioq_pacer *pacer)
{
	return pacer->engaged && (pacer->tainted || (double)work_ns(pacer) >= round_ns(pacer));
}

uint64_t bioq_pacer_delay_ns(struct bioq_pacer *pacer, uint64_t backlog_max_ns)
{
	if (bioq_pacer_wants_flush(pacer))
		return bioq_pacer_owed_ns(pacer);
	if (!pacer->engaged || pacer->backlog_ns <= backlog_max_ns)
		return 0;
	pacer->held_back = true;
	return bioq_pacer_owed_ns(pacer) - backlog_max_ns;
}

uint64_t bioq_pacer_write(struct bioq_pacer *pacer, uint64_t bytes, bool jumps)
{
	uint64_t byte_ns = (uint64_t)((double)bytes * pacer->ns_per_byte);
	uint64_t jump_ns = jumps ? (uint64_t)pacer->ns_per_jump : 0;

	if (!pacer->engaged) {
		pacer->unpaced_ns = MIN(pacer->unpaced_ns + byte_ns + jump_ns, UNPACED_MAX_NS);
		return 0;
	}
	pacer->strayed |= jumps;
	pacer->byte_work_ns += byte_ns;
	pacer->jump_work_ns += jump_ns;
	pacer->backlog_ns += byte_ns + jump_ns;
	return byte_ns + jump_ns;
}

uint64_t bioq_pacer_seek_back(struct bioq_pacer *pacer, uint64_t positioning_ns)
{
	uint64_t added_ns =
		pacer->engaged ? saturating_sub(positioning_ns, pacer->seek_back_ns) : 0;

	pacer->seek_back_ns += added_ns;
	pacer->detours = 0;
	return added_ns;
}

void bioq_pacer_note_detour(struct bioq_pacer *pacer)
{
	pacer->detours += pacer->backlog_ns > 0;
}

/* Pays as much of the debt as `ns` allows, and returns what is left of `ns`. */
static uint64_t pay(uint64_t *debt_ns, uint64_t ns)
{
	uint64_t paid_ns = MIN(*debt_ns, ns);

	*debt_ns -= paid_ns;
	return ns - paid_ns;
}

uint64_t bioq_pacer_drain(struct bioq_pacer *pacer, uint64_t ns, bool idle)
{
	/* A writer that keeps the cache full still leaves the drive idle between its requests. */
	if (idle && ns > FLUSH_NOISE_NS)
		pay(&pacer->unpaced_ns, ns);
	ns = pay(&pacer->backlog_ns, pay(&pacer->seek_back_ns, ns));
	if (!pacer->backlog_ns)
		pacer->detours = 0;
	return ns;
}

/* Each of the two costs takes the part of the error that it had of the work. */
static void scale_costs(struct bioq_pacer *pacer, double error)
{
	double byte_part = (double)pacer->byte_work_ns / (double)work_ns(pacer);

	pacer->ns_per_byte *= 1 + error * byte_part;
	pacer->ns_per_jump *= 1 + error * (1 - byte_part);
}

static void learn(struct bioq_pacer *pacer, uint64_t total_ns, uint64_t unforeseen_ns)
{
	double work = (double)work_ns(pacer);
	uint64_t *quickest_ns = &pacer->quickest_flush_ns[pacer->strayed];

	/* It creeps up, in case the drive has changed; the next quick flush brings it back. */
	*quickest_ns += (*quickest_ns + FLUSH_NOISE_NS) / 256;
	*quickest_ns = MIN(MIN(*quickest_ns, total_ns), FLUSH_COST_MAX_NS);

	double excess_ns = (double)saturating_sub(unforeseen_ns, *quickest_ns);

	if (excess_ns > 2 * FLUSH_NOISE_NS) {
		excess_ns -= FLUSH_NOISE_NS;
		scale_costs(pacer, MIN(excess_ns / MAX(work, round_ns(pacer)), 1));
		pacer->probe_step = MAX(pacer->probe_step / 4, PROBE_STEP_MIN);
	} else if (pacer->held_back) {
		double fullness = MIN(work / round_ns(pacer), 1);

		scale_costs(pacer, -pacer->probe_step * fullness);
		pacer->probe_step = MIN(pacer->probe_step * (1 + fullness), PROBE_STEP_MAX);
	} else {
		pacer->probe_step = MAX(pacer->probe_step / 2, PROBE_STEP_MIN);
	}
}

void bioq_pacer_flushed(struct bioq_pacer *pacer, uint64_t total_ns, uint64_t unforeseen_ns,
			bool trusted)
{
	if (trusted && work_ns(pacer) && !pacer->tainted && !pacer->unpaced_ns &&
	    total_ns < 4 * BIOQ_STALL_NS)
		learn(pacer, total_ns, unforeseen_ns);
	pacer->backlog_ns = pacer->seek_back_ns = pacer->unpaced_ns = 0;
	pacer->byte_work_ns = pacer->jump_work_ns = 0;
	pacer->held_back = pacer->strayed = pacer->tainted = false;
	pacer->detours = 0;
}
