/* regret.c - searches drawn scenarios for those in which the scheduler breaks its promises. */
#include <err.h>
#include <fcntl.h>
#include <getopt.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "lib/settings/units.h"
#include "tests/sim/regret.h"

static const char usage[] =
	"usage: regret [--first SEED] [--count N] [--long PERCENT] [--jobs N] [--cache FILE]\n"
	"              [--worst N] [--only LOAD]\n"
	"       regret --seed SEED [--long PERCENT] [--verbose] [--log FROM,UNTIL]\n"
	"       regret --load LOAD[,LOAD]... [--drive MODEL] [--host HOST] [--time TIME] [--seed SEED]\n"
	"       regret --list\n"
	"Runs scenarios under fifo and adaptive in virtual time.  Exits with 1 if a rule is missed.\n"
	"  --first, --count   the seeds to search; 200 from 1\n"
	"  --long PERCENT     the share of seeds that run for 30 minutes, not 40 s; 10%\n"
	"  --jobs N           processes; 2\n"
	"  --cache FILE       keeps fifo's results; delete it if the model, the jobs or fifo change\n"
	"  --worst N          the misses to print for each rule; 5\n"
	"  --only LOAD        skips the seeds without this load\n"
	"  --verbose          prints the drive, the jobs and all figures of one seed\n"
	"  --log FROM,UNTIL   ... and every request and command between these times, as in 12s,12.5s\n"
	"  --load, --drive    names loads, as from --list, and a drive, as for emulated:; sata\n"
	"  --host HOST        fast, slow or late\n"
	"  --time TIME        the measured time, which follows 10 s of warm-up\n"
	"  --set KEY=VALUE    a setting of the drive, in any form of the command\n";

/* A scenario that takes more processor time than this is stuck. */
static constexpr rlim_t STUCK_AFTER_S = 120;

static struct {
	uint64_t first, count, long_percent, jobs, worst;
	uint64_t log_from_ns, log_until_ns, measured_ns;
	const char *cache, *only, *loads, *drive, *host;
	bool single, verbose;
	struct bioq_drive_settings settings;
} options = { 1, 200, 10, 2, 5, .drive = "sata", .host = "fast" };

struct cache_entry {
	uint64_t key;
	struct baseline baseline;
};

static struct {
	int fd;
	const struct cache_entry *entries;
	size_t count;
} cache = { .fd = -1 };

/* Shared with the process that runs the seed. */
struct outcome {
	uint64_t seed;
	bool started, finished;
	struct verdict verdicts[RULE_COUNT];
};

static void open_cache(const char *path)
{
	cache.fd = open(path, O_RDWR | O_CREAT | O_APPEND | O_CLOEXEC, 0644);
	if (cache.fd < 0)
		err(2, "%s", path);

	size_t bytes = (size_t)lseek(cache.fd, 0, SEEK_END);

	if (bytes % sizeof(*cache.entries))
		errx(2, "%s is not a cache of this version; delete it, or name another file", path);
	cache.count = bytes / sizeof(*cache.entries);
	if (bytes)
		cache.entries = mmap(nullptr, bytes, PROT_READ, MAP_SHARED, cache.fd, 0);
	if (cache.entries == MAP_FAILED)
		err(2, "%s", path);
}

static void describe(const struct drawn *drawn, FILE *out)
{
	const struct scenario *scenario = &drawn->scenario;

	fprintf(out,
		"seed %" PRIu64 ", %s host, %" PRIu64 " s after %" PRIu64
		" s of warm-up, target %s, drive_depth %" PRIu64 "\ndrive %s\n",
		scenario->seed, drawn->host, scenario->measured_ns / NS_PER_S,
		scenario->warm_up_ns / NS_PER_S,
		bioq_exact_duration(scenario->settings.latency_target_ns).text,
		scenario->settings.drive_depth, drawn->drive);
	for (unsigned i = 0; i < scenario->job_count; i++)
		job_print(&scenario->jobs[i], out);
}

/* FNV-1a of the scenario's description. */
static uint64_t cache_key(const struct drawn *drawn)
{
	char text[8192] = "";
	FILE *out = fmemopen(text, sizeof(text) - 1, "w");
	uint64_t key = 0xcbf29ce484222325;

	if (!out)
		err(2, "fmemopen");
	describe(drawn, out);
	fclose(out);
	for (const char *at = text; *at; at++)
		key = (key ^ (unsigned char)*at) * 0x100000001b3;
	return key;
}

static const struct baseline *get_baseline(const struct drawn *drawn)
{
	static struct cache_entry entry;

	entry.key = cache_key(drawn);
	for (size_t i = 0; i < cache.count; i++)
		if (cache.entries[i].key == entry.key)
			return &cache.entries[i].baseline;
	baseline_measure(&entry.baseline, &drawn->scenario);
	if (cache.fd >= 0 && write(cache.fd, &entry, sizeof(entry)) != sizeof(entry))
		err(2, "%s", options.cache);
	return &entry.baseline;
}

static void set_up_named(struct drawn *drawn, uint64_t seed)
{
	struct scenario *scenario = &drawn->scenario;
	struct bioq_error error;

	if (bioq_model_spec_parse(&scenario->spec, options.drive, &error) < 0)
		errx(2, "--drive: %s", error.text);
	if (scenario->spec.size_bytes < 16 * GIB)
		errx(2, "--drive: the loads need a size of 16G or more");
	scenario_init(scenario, options.drive);
	scenario->seed = seed;
	snprintf(drawn->drive, sizeof(drawn->drive), "%s", options.drive);
	snprintf(drawn->drive_summary, sizeof(drawn->drive_summary), "%s", options.drive);
	drawn->host = options.host;
	if (!scenario_set_host(scenario, options.host))
		errx(2, "--host: there is no host \"%s\"; use fast, slow or late", options.host);
	if (!scenario_add_loads(scenario, options.loads) || scenario->job_count > REGRET_JOBS_MAX)
		errx(2, "--load: \"%s\" is not up to %u of the jobs that --list shows",
		     options.loads, REGRET_JOBS_MAX);
}

static struct drawn *set_up(uint64_t seed)
{
	static struct drawn drawn;
	struct scenario *scenario = &drawn.scenario;

	if (options.loads)
		set_up_named(&drawn, seed);
	else
		scenario_draw(&drawn, seed, (double)options.long_percent / 100);
	scenario->settings = options.settings;
	scenario->measured_ns = options.measured_ns ?: scenario->measured_ns;
	scenario->log_from_ns = options.log_from_ns;
	scenario->log_until_ns = options.log_until_ns;
	return &drawn;
}

static void print_figures(const char *job, const char *run, const struct figures *figures)
{
	if (figures->count || figures->max_ms > 0)
		printf("%-15s %-14s %9.1f %9.2f %9.1f %9.1f %9.1f %9.1f %7" PRIu64 "\n", job, run,
		       figures->per_s, figures->mb_per_s, figures->mean_ms, figures->p99_ms,
		       figures->max_ms, figures->longest_pause_ms, figures->late_count);
}

static void print_minutes(const struct scenario *scenario, const char *run,
			  const struct figures *figures)
{
	uint64_t count = MIN(scenario->measured_ns / (60 * NS_PER_S), SCENARIO_MINUTES_MAX);

	if (count < 2)
		return;
	printf("  MB/s by minute, %s:", run);
	for (unsigned i = 0; i < count; i++)
		printf(" %.3g", figures->minute_mb_per_s[i]);
	putchar('\n');
}

static void print_runs(const struct scenario *scenario, const struct baseline *baseline)
{
	const char *policy = bioq_policy_name(scenario->settings.policy);

	printf("\n%-30s %9s %9s %9s %9s %9s %9s %7s\n", "", "per s", "MB/s", "mean ms", "p99 ms",
	       "max ms", "pause ms", "late");
	for (unsigned i = 0; i < scenario->job_count; i++) {
		print_figures(scenario->jobs[i].name, policy, &scenario->of_job[i]);
		print_figures("", "fifo", &baseline->together[i]);
		print_figures("", "fifo alone", &baseline->alone[i]);
		if (scenario->jobs[i].role == LIGHT)
			print_figures("", "beside trickle", &baseline->beside_trickle[i]);
		else if (baseline->without_light[i].count != baseline->alone[i].count)
			print_figures("", "fifo, no light", &baseline->without_light[i]);
		printf("  alone it needs %.0f%% of the drive; mean waits in ms:",
		       100 * baseline->alone_busy[i]);
		for (enum bioq_cause cause = 0; cause < BIOQ_CAUSE_COUNT; cause++)
			if (scenario->of_job[i].cause_ms[cause] >= 0.05)
				printf(" %s %.1f", bioq_cause_name(cause),
				       scenario->of_job[i].cause_ms[cause]);
		putchar('\n');
		print_minutes(scenario, policy, &scenario->of_job[i]);
		print_minutes(scenario, "fifo", &baseline->together[i]);
	}
	printf("The heads worked %.0f%% of the time.  Learned: positioning %.1f ms, %.0f MB/s, useful depth %u.\n\n",
	       100 * scenario->drive_busy, (double)scenario->report.positioning_ns / NS_PER_MS,
	       (double)scenario->report.bytes_per_s / 1e6, scenario->report.useful_depth);
}

static void run_seed(struct outcome *outcome)
{
	struct drawn *drawn = set_up(outcome->seed);

	if (options.verbose)
		describe(drawn, stdout);
	fflush(stdout);

	const struct baseline *baseline = get_baseline(drawn);

	scenario_run(&drawn->scenario);
	regret_judge(outcome->verdicts, &drawn->scenario, baseline);
	if (options.verbose)
		print_runs(&drawn->scenario, baseline);
	outcome->finished = true;
}

static bool show_one(void)
{
	struct outcome outcome = { .seed = options.first };
	bool missed = false;

	run_seed(&outcome);
	for (enum rule rule = 0; rule < RULE_COUNT; rule++) {
		const struct verdict *verdict = &outcome.verdicts[rule];

		missed |= verdict->regret > 1;
		if (verdict->applies)
			printf("%-6s %-13s %6.2f  %s\n", verdict->regret > 1 ? "MISSED" : "kept",
			       rule_name(rule), verdict->regret, verdict->figures);
	}
	return missed;
}

static bool is_wanted(uint64_t seed)
{
	const struct scenario *scenario = &set_up(seed)->scenario;

	for (unsigned i = 0; options.only && i < scenario->job_count; i++)
		if (strncmp(scenario->jobs[i].name, options.only, strlen(options.only)) == 0)
			return true;
	return !options.only;
}

/* Each seed has a process, so that a crash or an endless loop costs only that one. */
static void run_all(struct outcome *outcomes)
{
	uint64_t running = 0;

	fflush(stdout);
	for (uint64_t i = 0; i < options.count; i++) {
		outcomes[i].seed = options.first + i;
		outcomes[i].started = is_wanted(outcomes[i].seed);
		if (!outcomes[i].started)
			continue;
		if (running++ >= options.jobs)
			wait(nullptr);

		pid_t pid = fork();

		if (pid < 0)
			err(2, "fork");
		if (pid == 0) {
			setrlimit(RLIMIT_CPU, &(struct rlimit){ STUCK_AFTER_S, STUCK_AFTER_S });
			run_seed(&outcomes[i]);
			_exit(0);
		}
	}
	while (wait(nullptr) > 0)
		;
}

static int worst_first(const void *a, const void *b, void *rule)
{
	const struct outcome *left = a, *right = b;
	double difference = right->verdicts[*(enum rule *)rule].regret -
			    left->verdicts[*(enum rule *)rule].regret;

	return difference != 0 ? (difference > 0) - (difference < 0)
			       : compare_u64(left->seed, right->seed);
}

static bool print_counts(const struct outcome *outcomes)
{
	unsigned run_count = 0, bad_count = 0, applied[RULE_COUNT] = {}, missed[RULE_COUNT] = {};

	for (const struct outcome *outcome = outcomes; outcome < outcomes + options.count;
	     outcome++) {
		bool bad = outcome->started && !outcome->finished;

		if (bad)
			printf("seed %" PRIu64 " crashed or never ended\n", outcome->seed);
		for (enum rule rule = 0; rule < RULE_COUNT; rule++) {
			applied[rule] += outcome->verdicts[rule].applies;
			missed[rule] += outcome->verdicts[rule].regret > 1;
			bad |= outcome->verdicts[rule].regret > 1;
		}
		run_count += outcome->started;
		bad_count += bad;
	}
	printf("%-13s %7s %7s\n", "rule", "applied", "missed");
	for (enum rule rule = 0; rule < RULE_COUNT; rule++)
		printf("%-13s %7u %7u\n", rule_name(rule), applied[rule], missed[rule]);
	printf("%-13s %7u %7u\n\n", "any", run_count, bad_count);
	return bad_count > 0;
}

static bool search(void)
{
	struct outcome *outcomes = mmap(nullptr, options.count * sizeof(*outcomes),
					PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);

	if (outcomes == MAP_FAILED)
		err(2, "mmap");
	run_all(outcomes);

	bool missed = print_counts(outcomes);

	for (enum rule rule = 0; rule < RULE_COUNT; rule++) {
		qsort_r(outcomes, options.count, sizeof(*outcomes), worst_first, &rule);
		for (uint64_t i = 0;
		     i < MIN(options.worst, options.count) && outcomes[i].verdicts[rule].regret > 1;
		     i++)
			regret_print(set_up(outcomes[i].seed), rule, &outcomes[i].verdicts[rule]);
	}
	return missed;
}

static int parse_window(char *text, struct bioq_error *error)
{
	int code = bioq_parse_duration(strsep(&text, ","), &options.log_from_ns, error);

	options.single = options.verbose = true;
	return code < 0 ? code : bioq_parse_duration(text ?: "", &options.log_until_ns, error);
}

static int take_option(int letter, struct bioq_error *error)
{
	switch (letter) {
	case 's':
		options.single = true;
		[[fallthrough]];
	case 'f':
		return bioq_parse_count(optarg, &options.first, error);
	case 'n':
		return bioq_parse_count(optarg, &options.count, error);
	case 'L':
		return bioq_parse_percent(optarg, &options.long_percent, error);
	case 'j':
		return bioq_parse_count(optarg, &options.jobs, error);
	case 'w':
		return bioq_parse_count(optarg, &options.worst, error);
	case 't':
		return bioq_parse_duration(optarg, &options.measured_ns, error);
	case 'g':
		return parse_window(optarg, error);
	case 'S':
		return bioq_settings_assign(&options.settings, nullptr, optarg, error);
	case 'c':
		options.cache = optarg;
		return 0;
	case 'o':
		options.only = optarg;
		return 0;
	case 'd':
		options.drive = optarg;
		return 0;
	case 'H':
		options.host = optarg;
		return 0;
	case 'l':
		options.loads = optarg;
		[[fallthrough]];
	case 'v':
		options.single = options.verbose = true;
		return 0;
	case 'i':
		for (const struct job *job = load_jobs; job->name; job++)
			job_print(job, stdout);
		exit(0);
	default:
		fputs(usage, letter == 'h' ? stdout : stderr);
		exit(letter == 'h' ? 0 : 2);
	}
}

int main(int argc, char **argv)
{
	static const struct option known[] = {
		{ "first", required_argument, nullptr, 'f' },
		{ "count", required_argument, nullptr, 'n' },
		{ "long", required_argument, nullptr, 'L' },
		{ "jobs", required_argument, nullptr, 'j' },
		{ "cache", required_argument, nullptr, 'c' },
		{ "worst", required_argument, nullptr, 'w' },
		{ "only", required_argument, nullptr, 'o' },
		{ "seed", required_argument, nullptr, 's' },
		{ "verbose", no_argument, nullptr, 'v' },
		{ "log", required_argument, nullptr, 'g' },
		{ "load", required_argument, nullptr, 'l' },
		{ "drive", required_argument, nullptr, 'd' },
		{ "host", required_argument, nullptr, 'H' },
		{ "time", required_argument, nullptr, 't' },
		{ "set", required_argument, nullptr, 'S' },
		{ "list", no_argument, nullptr, 'i' },
		{ "help", no_argument, nullptr, 'h' },
		{},
	};
	struct bioq_error error;
	int letter, index = 0;

	bioq_drive_settings_init(&options.settings);
	while ((letter = getopt_long(argc, argv, "", known, &index)) != -1)
		if (take_option(letter, &error) < 0)
			errx(2, "--%s: %s", known[index].name, error.text);
	if (optind < argc)
		errx(2, "\"%s\" is not an option; see --help", argv[optind]);
	if (options.count < 1 || options.count > 1000000 || options.jobs < 1)
		errx(2, "--count must be from 1 to 1000000, and --jobs at least 1");
	if (options.cache)
		open_cache(options.cache);
	return options.single ? show_one() : search();
}
