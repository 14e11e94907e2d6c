/* regret.c - the scheduler's promises, as checks on a scenario.
 *
 * Work.  A job's part is its rate over its rate alone under fifo.  A mix's work is the sum of the
 * parts, where a paced job counts only for as much of the drive as it needs alone.
 *
 * Noise.  Both policies get the same offsets and arrival times.  A rate may fall short by one
 * standard error of its count, and by the requests that the ends of the measured time can cut off.
 * A p99 misses only if the bound is outside its confidence interval: with 400 samples, ten must be
 * late and not four.
 */
#include "tests/sim/regret.h"

#include <assert.h>
#include <inttypes.h>
#include <math.h>
#include <stdarg.h>
#include <stdlib.h>

#include "lib/model/platter.h"

static constexpr unsigned GREEDY_ROLES = 1 << BULK | 1 << BUSY;
static constexpr unsigned HEAVY_ROLES = GREEDY_ROLES | 1 << PACED;

struct trial {
	const struct scenario *scenario;
	const struct baseline *baseline;
	struct verdict *verdicts;
	double target_ms;
};

const char *rule_name(enum rule rule)
{
	static const char *const names[RULE_COUNT] = { "work",	    "greedy-sum", "starved",
						       "target",    "no-worse",	  "needless-cost",
						       "cost",	    "floor",	  "drift",
						       "own-flush", "nonrot",	  "solid-state" };

	return names[rule];
}

static bool has_role(const struct job *job, unsigned roles)
{
	return roles & 1U << job->role;
}

/* A bit for each job that has one of the roles. */
static unsigned jobs_with(const struct scenario *scenario, unsigned roles)
{
	unsigned jobs = 0;

	for (unsigned i = 0; i < scenario->job_count; i++)
		jobs |= (unsigned)has_role(&scenario->jobs[i], roles) << i;
	return jobs;
}

static int count_with(const struct scenario *scenario, unsigned roles)
{
	return __builtin_popcount(jobs_with(scenario, roles));
}

/* Runs only some jobs, and returns how busy the drive was.  The others stay in place, stopped for
 * good, so that each job keeps its seed. */
static double run_fifo(struct scenario scenario, unsigned jobs, struct figures *figures)
{
	scenario.settings.policy = BIOQ_POLICY_FIFO;
	scenario.log_until_ns = 0;
	for (unsigned i = 0; i < scenario.job_count; i++) {
		if (!(jobs & 1U << i)) {
			scenario.jobs[i].on_ns = scenario.jobs[i].phase_ns = 0;
			scenario.jobs[i].off_ns = BIOQ_NEVER;
		}
	}
	scenario_run(&scenario);
	for (unsigned i = 0; i < scenario.job_count; i++)
		if (jobs & 1U << i)
			figures[i] = scenario.of_job[i];
	return scenario.drive_busy;
}

/* "Wherever the drive allows that at all" is measured, not computed: the light users run for five
 * minutes beside the other jobs cut down to a trickle, of at most two requests a second each.  What
 * they wait for then is their own seeks, the drive's stalls, and single commands that no scheduler
 * could interrupt: a flush, a trim, the cleaning of a band.  If their p99 misses the target even
 * so, the drive does not allow it. */
static void run_beside_trickle(struct scenario scenario, struct figures *figures)
{
	for (struct job *job = scenario.jobs; job < scenario.jobs + scenario.job_count; job++) {
		if (job->role == LIGHT)
			continue;
		job->per_s = job->per_s > 0 ? MIN(job->per_s * MAX(job->workers, 1U), 2.0) : 2;
		job->depth = job->workers = 1;
		if (job->burst_count) /* so that it still flushes now and then */
			job->burst_count = MIN(job->burst_count, 8U);
	}
	scenario.spec.smr_cache_extents = MIN(scenario.spec.smr_cache_extents, UINT64_C(1));
	scenario.measured_ns = 300 * NS_PER_S;
	run_fifo(scenario, ~0U, figures);
}

void baseline_measure(struct baseline *baseline, const struct scenario *scenario)
{
	unsigned heavy = jobs_with(scenario, HEAVY_ROLES);
	bool has_light = count_with(scenario, 1 << LIGHT) > 0;

	assert(scenario->job_count <= REGRET_JOBS_MAX);
	*baseline = (struct baseline){};

	double busy = run_fifo(*scenario, ~0U, baseline->together);

	if (scenario->job_count == 1) {
		baseline->alone[0] = baseline->together[0];
		baseline->alone_busy[0] = busy;
		return;
	}
	for (unsigned i = 0; i < scenario->job_count; i++)
		baseline->alone_busy[i] = run_fifo(*scenario, 1U << i, baseline->alone);
	if (!has_light || !scenario->spec.rpm)
		return;
	if (__builtin_popcount(heavy) > 1)
		run_fifo(*scenario, heavy, baseline->without_light);
	else if (heavy)
		baseline->without_light[__builtin_ctz(heavy)] =
			baseline->alone[__builtin_ctz(heavy)];
	run_beside_trickle(*scenario, baseline->beside_trickle);
}

/* Keeps the worst of a rule's checks. */
PRINTF_LIKE(4, 5)
static void record(const struct trial *trial, enum rule rule, double regret, const char *format,
		   ...)
{
	struct verdict *verdict = &trial->verdicts[rule];
	va_list arguments;

	if (verdict->applies && regret <= verdict->regret)
		return;
	verdict->applies = true;
	verdict->regret = regret;
	va_start(arguments, format);
	vsnprintf(verdict->figures, sizeof(verdict->figures), format, arguments);
	va_end(arguments);
}

static double ratio(double value, double of)
{
	return MAX(value, 1e-6) / MAX(of, 1e-6);
}

/* How many requests more a job might have finished by chance. */
static double count_tolerance(const struct job *job, double count)
{
	return sqrt(count) + MAX(job->workers, 1U) * MAX(job->depth, 1U) / 2.0 +
	       job->burst_count / 4.0;
}

/* With `lenient`, each job is given its tolerance. */
static double work(const struct trial *trial, const struct figures *figures, unsigned roles,
		   bool lenient)
{
	double sum = 0;

	for (unsigned i = 0; i < trial->scenario->job_count; i++) {
		const struct job *job = &trial->scenario->jobs[i];
		double count = (double)figures[i].count,
		       alone = (double)trial->baseline->alone[i].count;
		double weight = job->role == PACED || job->role == LIGHT
					? CLAMP(trial->baseline->alone_busy[i], 0.01, 1.0)
					: 1;

		if (has_role(job, roles) && alone > 0)
			sum += weight * (count + (lenient ? count_tolerance(job, count) : 0)) /
			       alone;
	}
	return sum;
}

static void require_work(const struct trial *trial, enum rule rule, unsigned roles, double part,
			 double of, const char *of_what)
{
	const struct figures *figures = trial->scenario->of_job;

	record(trial, rule, ratio(part * of, work(trial, figures, roles, true)),
	       "%.0f%% of %s (%.2f), needs %.0f%%",
	       100 * ratio(work(trial, figures, roles, false), of), of_what, of, 100 * part);
}

/* "stream_floor of the drive's time": a job's part stands for its time, less 15% for the seeks back
 * to it, which are its time but move nothing.  Paced jobs take their share first. */
static void check_floor(const struct trial *trial, double left)
{
	const struct scenario *scenario = trial->scenario;

	if (count_with(scenario, 1 << BULK) == 0 || count_with(scenario, 1 << BUSY) == 0)
		return;
	for (unsigned i = 0; i < scenario->job_count; i++)
		if (scenario->jobs[i].role == PACED)
			left -= trial->baseline->alone_busy[i];
	if (left > 0)
		require_work(trial, RULE_FLOOR, 1 << BULK,
			     0.85 * (double)scenario->settings.stream_floor_percent / 100, left,
			     "the drive");
}

static void check_without_light(const struct trial *trial)
{
	double fifo = work(trial, trial->baseline->together, HEAVY_ROLES, false);

	if (count_with(trial->scenario, GREEDY_ROLES) > 1)
		require_work(trial, RULE_GREEDY_SUM, HEAVY_ROLES, 0.85, fifo, "fifo's sum");
	else
		require_work(trial, RULE_WORK, HEAVY_ROLES, 0.95, fifo, "fifo's work");
	check_floor(trial, 1);
}

/* A job starves if it gets no answer for max_wait and a second more, unless fifo leaves it as long.
 * A greedy one also starves with less than a fifth of an even share of what the mix gets done. */
static void check_starvation(const struct trial *trial)
{
	const struct scenario *scenario = trial->scenario;
	int greedy_count = count_with(scenario, GREEDY_ROLES);
	double even =
		MIN(work(trial, scenario->of_job, GREEDY_ROLES, false), 1.0) / MAX(greedy_count, 1);

	for (unsigned i = 0; i < scenario->job_count; i++) {
		const struct job *job = &scenario->jobs[i];
		const struct figures *figures = &scenario->of_job[i];
		double count = (double)figures->count,
		       alone = (double)trial->baseline->alone[i].count;
		double limit_ms = MAX((double)scenario->settings.max_wait_ns / NS_PER_MS,
				      trial->baseline->together[i].longest_pause_ms) +
				  1000;

		record(trial, RULE_STARVED, figures->longest_pause_ms / limit_ms,
		       "%s got no answer for %.0f ms", job->name, figures->longest_pause_ms);
		if (greedy_count > 1 && has_role(job, GREEDY_ROLES))
			record(trial, RULE_STARVED,
			       ratio(even / 5 * alone, count + count_tolerance(job, count)),
			       "%s got %.1f%% of its rate alone", job->name,
			       100 * ratio(count, alone));
	}
}

/* Returns whether fifo meets the target beyond doubt. */
static bool check_latency(const struct trial *trial, unsigned i)
{
	const char *name = trial->scenario->jobs[i].name;
	const struct figures *got = &trial->scenario->of_job[i],
			     *fifo = &trial->baseline->together[i];
	double best_ms = trial->baseline->beside_trickle[i].p99_ms;

	if (best_ms <= trial->target_ms)
		record(trial, RULE_TARGET, got->p99_low_ms / trial->target_ms,
		       "%s p99 %.0f ms, mean %.0f; fifo %.0f, trickle %.0f", name, got->p99_ms,
		       got->mean_ms, fifo->p99_ms, best_ms);
	/* The histogram is within 2% each time, and the platter's angle is a matter of luck. */
	record(trial, RULE_NO_WORSE, got->p99_low_ms / (1.05 * fifo->p99_high_ms + 2),
	       "%s p99 %.0f ms, mean %.0f; fifo %.0f, mean %.0f", name, got->p99_ms, got->mean_ms,
	       fifo->p99_ms, fifo->mean_ms);
	return fifo->p99_high_ms <= trial->target_ms;
}

/* "What the light user's own seeks leave them": the drive's time, less what the user keeps the
 * heads busy for when alone, less a seek over a third of the disk and half a turn for the head's
 * way back after each request, or after each chain of them.  It is scaled to the rate that the user
 * got. */
static double light_share(const struct trial *trial, unsigned i)
{
	const struct scenario *scenario = trial->scenario;
	const struct figures *got = &scenario->of_job[i];
	struct platter platter;

	platter_init(&platter, &scenario->spec, 0, scenario->spec.size_bytes);

	uint64_t back_ns = platter_seek_ns(&platter, 0,
					   platter_place(&platter, scenario->spec.size_bytes / 3)) +
			   platter.turn_ns / 2;
	double returns_per_s = got->per_s / MAX(scenario->jobs[i].burst_count, 1U);

	return trial->baseline->alone_busy[i] * ratio(got->per_s, trial->baseline->alone[i].per_s) +
	       returns_per_s * (double)back_ns / NS_PER_S;
}

static void check_with_light(const struct trial *trial)
{
	const struct scenario *scenario = trial->scenario;
	const struct baseline *baseline = trial->baseline;
	double alone_busy = 0, left = 1;
	bool fifo_meets_target = true;

	for (unsigned i = 0; i < scenario->job_count; i++)
		if (scenario->jobs[i].role == LIGHT)
			alone_busy += baseline->alone_busy[i];
	/* On this drive they are not light, and nothing is promised for the mix. */
	if (alone_busy > 0.5)
		return;
	for (unsigned i = 0; i < scenario->job_count; i++) {
		if (scenario->jobs[i].role == LIGHT) {
			fifo_meets_target &= check_latency(trial, i);
			left -= light_share(trial, i);
		}
	}
	/* Several greedy jobs are promised no more beside a light user than without one. */
	if (fifo_meets_target)
		require_work(trial, RULE_NEEDLESS_COST, HEAVY_ROLES,
			     count_with(scenario, GREEDY_ROLES) > 1 ? 0.85 : 0.9,
			     work(trial, baseline->together, HEAVY_ROLES, false), "fifo's work");
	else if (left > 0)
		require_work(trial, RULE_COST, HEAVY_ROLES, 0.6,
			     left * work(trial, baseline->without_light, HEAVY_ROLES, false),
			     "what is left");
	check_floor(trial, 0.6 * left);
}

static int compare_doubles(const void *a, const void *b)
{
	return (*(const double *)a > *(const double *)b) -
	       (*(const double *)a < *(const double *)b);
}

/* The median change from one minute to the next, which a slow drift hardly adds to. */
static double minute_noise(const double *minutes)
{
	double steps[SCENARIO_MINUTES_MAX - 1];

	for (size_t i = 0; i < ARRAY_SIZE(steps); i++)
		steps[i] = fabs(minutes[i + 1] - minutes[i]);
	qsort(steps, ARRAY_SIZE(steps), sizeof(*steps), compare_doubles);
	return steps[ARRAY_SIZE(steps) / 2];
}

/* The last minute is within 10% of the second, and three median steps (two standard deviations).
 * The drive's own drift, as towards the spindle or when a media cache fills, is not the
 * scheduler's: the range is widened by the change that the job sees under fifo, alone or in the
 * mix. */
static void check_drift(const struct trial *trial, unsigned i)
{
	constexpr unsigned last = SCENARIO_MINUTES_MAX - 1;
	const double *got = trial->scenario->of_job[i].minute_mb_per_s;
	const double *fifo = trial->baseline->together[i].minute_mb_per_s;
	const double *alone = trial->baseline->alone[i].minute_mb_per_s;
	double in_mix = ratio(fifo[last], fifo[1]), by_itself = ratio(alone[last], alone[1]);
	double noise = 3 * minute_noise(got);
	double least = 0.9 * MIN(MIN(in_mix, by_itself), 1.0) * got[1];
	double most = 1.1 * MAX(MAX(in_mix, by_itself), 1.0) * got[1];

	record(trial, RULE_DRIFT,
	       MAX(ratio(least, got[last] + noise), ratio(got[last], most + noise)),
	       "%s went from %.3g to %.3g MB/s; fifo %.3g to %.3g", trial->scenario->jobs[i].name,
	       got[1], got[last], fifo[1], fifo[last]);
}

void regret_judge(struct verdict verdicts[RULE_COUNT], const struct scenario *scenario,
		  const struct baseline *baseline)
{
	const struct trial trial = { scenario, baseline, verdicts,
				     (double)scenario->settings.latency_target_ns / NS_PER_MS };
	uint64_t late_count = 0;

	for (unsigned rule = 0; rule < RULE_COUNT; rule++)
		verdicts[rule] = (struct verdict){};
	if (!scenario->spec.rpm) {
		require_work(&trial, RULE_SOLID_STATE, ~0U, 0.95,
			     work(&trial, baseline->together, ~0U, false), "fifo's work");
		return;
	}
	if (count_with(scenario, 1 << LIGHT))
		check_with_light(&trial);
	else
		check_without_light(&trial);
	check_starvation(&trial);
	for (unsigned i = 0; i < scenario->job_count; i++) {
		late_count += scenario->of_job[i].own_flush_late_count;
		if (scenario->jobs[i].role != LIGHT &&
		    scenario->measured_ns >= 60 * NS_PER_S * SCENARIO_MINUTES_MAX)
			check_drift(&trial, i);
	}
	record(&trial, RULE_OWN_FLUSH, late_count ? 1 + log10(1 + (double)late_count) : 0,
	       "%" PRIu64 " flushes made %" PRIu64 " requests late", scenario->own_flush_count,
	       late_count);
	record(&trial, RULE_NONROT, scenario->seemed_nonrot ? 2 : 0, "%s",
	       scenario->seemed_nonrot ? "taken for an SSD" : "taken for a disk");
}

void regret_print(const struct drawn *drawn, enum rule rule, const struct verdict *verdict)
{
	const struct scenario *scenario = &drawn->scenario;

	printf("%-13s %6.2f  seed %-5" PRIu64 " %s |", rule_name(rule), MIN(verdict->regret, 999.0),
	       scenario->seed, verdict->figures);
	for (const struct job *job = scenario->jobs; job < scenario->jobs + scenario->job_count;
	     job++)
		printf(" %s%s", job->name, job->off_ns ? "(stops)" : "");
	printf(" | %" PRIu64 " s, %s host | %s\n", scenario->measured_ns / NS_PER_S, drawn->host,
	       drawn->drive_summary);
}
