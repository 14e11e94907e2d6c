/* draw.c - a drive, a host and a mix of loads from a seed. */
#include <assert.h>
#include <bsd/string.h>
#include <math.h>
#include <stdarg.h>
#include <string.h>

#include "lib/random.h"
#include "tests/sim/loads.h"

/* A job that starts and stops does so twice in a short scenario, and three times a minute. */
static constexpr uint64_t CYCLE_NS = 20 * NS_PER_S;

struct draw {
	struct drawn *drawn;
	uint64_t random;
};

static bool chance(struct draw *draw, double probability)
{
	return bioq_random_fraction(&draw->random) < probability;
}

/* Evenly on a logarithmic scale. */
static double between(struct draw *draw, double least, double most)
{
	return least * pow(most / least, bioq_random_fraction(&draw->random));
}

#define ONE_OF(draw, type, ...)                                                                    \
	((type[]){ __VA_ARGS__ })[bioq_random_below(&(draw)->random,                               \
						    ARRAY_SIZE(((type[]){ __VA_ARGS__ })))]

/* Adds to the drive's description, and to its summary too if the key is `notable`. */
PRINTF_LIKE(3, 4) static void add(struct draw *draw, bool notable, const char *format, ...)
{
	struct drawn *drawn = draw->drawn;
	char text[128];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	strlcat(drawn->drive, text, sizeof(drawn->drive));
	if (notable)
		strlcat(drawn->drive_summary, text, sizeof(drawn->drive_summary));
}

static void draw_mechanics(struct draw *draw)
{
	int rpm = ONE_OF(draw, int, 5400, 5400, 5900, 7200, 7200, 7200, 7200, 10000, 15000);
	double seek_us = between(draw, 12000, 21000) * 7200 / MAX(rpm, 6500);
	double mb_per_s = between(draw, 100, 300);

	add(draw, false, "sata,size=%dT,rpm=%d", ONE_OF(draw, int, 2, 4, 8, 16, 24), rpm);
	add(draw, false, ",seek_max=%.0fus,seek_min=%.0fus", seek_us,
	    seek_us / between(draw, 6, 24));
	add(draw, false, ",outer_rate=%.0fMB/s,inner_rate=%.0fMB/s", mb_per_s, mb_per_s / 2);
	add(draw, false, ",age_limit=%s",
	    ONE_OF(draw, const char *, "100ms", "500ms", "1.5s", "2.6s", "4s", "never"));
	add(draw, false, ",linger=%dms", ONE_OF(draw, int, 0, 0, 1, 2));
	add(draw, false, ",read_ahead=%dK", ONE_OF(draw, int, 512, 1024, 2048, 4096));
	add(draw, false, ",prefetch=%dM", ONE_OF(draw, int, 0, 0, 0, 1, 2));
	if (chance(draw, 0.2))
		add(draw, false, ",sort_by_seek=yes");
}

static void draw_interface(struct draw *draw)
{
	if (chance(draw, 0.12)) {
		add(draw, true, ",depth=1,max_transfer=%dK", ONE_OF(draw, int, 120, 1024));
		add(draw, false, ",overhead=%.0fus", between(draw, 100, 500));
		add(draw, true, ",bus_rate=%dMB/s", ONE_OF(draw, int, 40, 200, 400, 400));
		return;
	}
	add(draw, true, ",depth=%d", ONE_OF(draw, int, 1, 1, 4, 16, 32, 32, 32, 32, 64));
	add(draw, false, ",overhead=%.0fus", between(draw, 20, 100));
	if (chance(draw, 0.25)) {
		add(draw, false, ",bus_rate=1200MB/s,fua=yes");
		if (chance(draw, 0.3))
			add(draw, true, ",actuators=2");
	}
}

static void draw_cache(struct draw *draw)
{
	if (chance(draw, 0.06)) {
		add(draw, true, ",write_cache=0");
		return;
	}

	int mib = ONE_OF(draw, int, 1, 4, 16, 32, 64, 64, 128, 244);

	add(draw, true, ",write_cache=%dM,cache_extents=%.0f", mib,
	    MIN(between(draw, 100, 20000), MIN(256.0 * mib, 16000.0)));
	if (chance(draw, 0.4))
		add(draw, true, ",writeback_delay=%.0fms", between(draw, 1, 100));
	if (chance(draw, 0.25))
		add(draw, true, ",alternate=yes");
	add(draw, false, ",flush=%dms", ONE_OF(draw, int, 0, 0, 10, 19));
	if (chance(draw, 0.5))
		add(draw, true, ",flush_base=%.0fms", between(draw, 1, 500));
	if (chance(draw, 0.2))
		add(draw, true, ",flush_log=%.0fus", between(draw, 30, 150));
}

static void draw_quirks(struct draw *draw)
{
	if (chance(draw, 0.07)) {
		add(draw, true, ",smr_cache=%.0f", between(draw, 500, 50000));
		add(draw, false, ",smr_clean=%.0fms", between(draw, 100, 1000));
	}
	if (chance(draw, 0.6))
		add(draw, false, ",trim=%.0fus", between(draw, 500, 100000));
	if (chance(draw, 0.4))
		add(draw, false, ",zero_rate=%.0fMB/s", between(draw, 30, 1000));
	if (chance(draw, 0.5))
		add(draw, false, ",jitter=%.0fus", between(draw, 50, 2000));
	if (chance(draw, 0.25)) {
		add(draw, true, ",stall=%.0fms", between(draw, 10, 125));
		add(draw, false, ",stall_interval=%.0fs", between(draw, 2, 30));
	}
}

static void draw_drive(struct draw *draw)
{
	if (chance(draw, 0.02)) {
		add(draw, true, "ssd");
	} else if (chance(draw, 0.02)) { /* a file in memory */
		add(draw, true, "ssd,overhead=2us");
		add(draw, false, ",outer_rate=6GB/s,bus_rate=6GB/s");
	} else if (chance(draw, 0.25)) {
		add(draw, true, "%s",
		    ONE_OF(draw, const char *, "nearline", "nearline-noncq", "desktop", "sata",
			   "sas", "dual-actuator", "lazy", "alternating", "smr", "usb"));
	} else {
		strlcpy(draw->drawn->drive_summary, "drawn", sizeof(draw->drawn->drive_summary));
		draw_mechanics(draw);
		draw_interface(draw);
		draw_cache(draw);
		draw_quirks(draw);
	}
}

bool scenario_set_host(struct scenario *scenario, const char *name)
{
	static const struct {
		const char *name;
		uint64_t round_trip_ns;
		struct bioq_sim_host host;
	} hosts[] = {
		{ "fast", 60 * NS_PER_US, {} },
		/* An emulated or very small processor. */
		{ "slow",
		  600 * NS_PER_US,
		  { .path_ns = 500 * NS_PER_US, .timer_slack_ns = 500 * NS_PER_US } },
		/* Other programs spin on the same processor. */
		{ "late",
		  100 * NS_PER_US,
		  { .path_ns = 20 * NS_PER_US,
		    .timer_slack_ns = 2 * NS_PER_MS,
		    .preempted_ns = 4 * NS_PER_MS,
		    .running_ns = 20 * NS_PER_MS } },
	};

	for (size_t i = 0; i < ARRAY_SIZE(hosts); i++) {
		if (strcmp(name, hosts[i].name) == 0) {
			scenario->round_trip_ns = hosts[i].round_trip_ns;
			scenario->host = hosts[i].host;
			return true;
		}
	}
	return false;
}

static unsigned scale(struct draw *draw, unsigned count)
{
	return count > 1 ? (unsigned)lround(count * between(draw, 0.5, 2)) : count;
}

static void vary(struct draw *draw, struct job *job)
{
	job->bytes = MAX((job->bytes << bioq_random_below(&draw->random, 3)) / 2, 4 * KIB);
	if (bioq_op_moves_data(job->op))
		job->bytes = MIN(job->bytes, MIB);
	job->depth = scale(draw, job->depth);
	job->run_count = scale(draw, job->run_count);
	job->zone_count = scale(draw, job->zone_count);
	job->burst_count = scale(draw, job->burst_count);
	job->gap_bytes = scale(draw, (unsigned)(job->gap_bytes / (4 * KIB))) * 4 * KIB;
	job->span_bytes = scale(draw, (unsigned)(job->span_bytes / MIB)) * MIB;
	job->think_ns = scale(draw, (unsigned)job->think_ns);
	job->per_s *= between(draw, 0.6, 1.4);
	if (job->stride == 0)
		job->workers = scale(draw, job->workers);
	/* Also keeps two streams from starting at one place, where they would share their reads. */
	job->from += between(draw, 0.001, job->from > 0 && job->stride == 0 ? 0.15 : 0.03);
}

/* Adds a load whose first job has the role. */
static void draw_load(struct draw *draw, enum role role)
{
	struct scenario *scenario = &draw->drawn->scenario;
	const struct job *first = nullptr;
	unsigned seen = 0;

	for (const struct job *job = load_jobs; job->name; job++) {
		size_t length = strcspn(job->name, ".") + 1;
		bool continues = job > load_jobs && strncmp(job->name, job[-1].name, length) == 0;

		if (job->role == role && !continues &&
		    bioq_random_below(&draw->random, ++seen) == 0)
			first = job;
	}
	assert(first);
	if (role == LIGHT && chance(draw, 0.3))
		first = &load_jobs[0]; /* people are the commonest */

	size_t length = strcspn(first->name, ".") + 1;
	bool stops = chance(draw, 0.12);
	uint64_t on_ns = (uint64_t)(between(draw, 0.25, 0.8) * CYCLE_NS);
	uint64_t phase_ns = bioq_random_below(&draw->random, CYCLE_NS);

	for (const struct job *from = first;
	     from->name && strncmp(from->name, first->name, length) == 0; from++) {
		struct job job = *from;

		vary(draw, &job);
		if (stops) {
			job.on_ns = on_ns;
			job.off_ns = CYCLE_NS - on_ns;
			job.phase_ns = phase_ns;
		}
		scenario_add(scenario, job);
	}
}

static void draw_loads(struct draw *draw)
{
	/* A letter for each load, as in `roles`.  Mixes are repeated to make them likelier. */
	static const char roles[] = {
		[BULK] = 'B', [BUSY] = 'U', [PACED] = 'P', [LIGHT] = 'L', '\0'
	};
	const char *mix = ONE_OF(draw, const char *, "B", "B", "B", "U", "P", "BP", "BB", "BB",
				 "BU", "BU", "BU", "BBU", "UU", "BL", "BL", "BL", "BL", "BL", "BL",
				 "BL", "BL", "BLL", "BBL", "BUL", "BPL", "UL", "PL");

	for (; *mix; mix++)
		draw_load(draw, (enum role)(strchr(roles, *mix) - roles));
}

void scenario_draw(struct drawn *drawn, uint64_t seed, double long_share)
{
	struct scenario *scenario = &drawn->scenario;
	struct draw draw = { drawn, bioq_random(&(uint64_t){ seed }) };
	bool is_long = chance(&draw, long_share);

	*drawn = (struct drawn){};
	draw_drive(&draw);
	scenario_init(scenario, drawn->drive);
	scenario->seed = scenario->spec.seed = seed;
	drawn->host = ONE_OF(&draw, const char *, "fast", "fast", "fast", "fast", "slow", "late");
	(void)scenario_set_host(scenario, drawn->host);
	draw_loads(&draw);
	scenario->measured_ns = is_long ? 60 * NS_PER_S * SCENARIO_MINUTES_MAX : 2 * CYCLE_NS;
	if (!scenario->spec.rpm) { /* as many requests as a disk does in minutes */
		scenario->warm_up_ns = NS_PER_S;
		scenario->measured_ns = 2 * NS_PER_S;
	}
}
