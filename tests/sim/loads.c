#include "tests/sim/loads.h"

#include <inttypes.h>
#include <string.h>

#define READS(pattern, bytes) BIOQ_OP_READ, pattern, (bytes)
#define WRITES(pattern, bytes) BIOQ_OP_WRITE, pattern, (bytes)

/* clang-format off */
const struct job load_jobs[] = {
	/* People read ten small blocks a second. */
	{ READS(SCATTERED, 4 * KIB), .name = "people", LIGHT, .workers = 2, .per_s = 5 },
	/* A program starts, with reads that each wait for the last. */
	{ READS(SCATTERED, 32 * KIB), .name = "launch", LIGHT, .from = 0.5, .span_bytes = 40 * GIB,
	  .run_count = 2, .burst_count = 150, .burst_pause_ns = 4 * NS_PER_S },
	{ READS(SCATTERED, MIB), .name = "cdn", LIGHT, .workers = 5, .per_s = 4 },
	{ READS(SEQUENTIAL, 256 * KIB), .name = "viewer", LIGHT, .workers = 2, .from = 0.4,
	  .stride = 0.3, .per_s = 3, .steady = true },
	/* A database that is mostly at rest. */
	{ WRITES(SEQUENTIAL, 16 * KIB), .name = "commits", LIGHT, .from = 0.6, .per_s = 3,
	  .flushes = true },

	{ WRITES(SEQUENTIAL, 256 * KIB), .name = "cameras", PACED, .workers = 32, .stride = 0.03,
	  .span = 0.02, .per_s = 3, .steady = true },
	{ READS(SEQUENTIAL, MIB), .name = "viewers", PACED, .workers = 16, .from = 0.02,
	  .stride = 0.06, .per_s = 1, .steady = true },
	{ WRITES(SEQUENTIAL, MIB), .depth = 4, .name = "upload", PACED, .from = 0.7, .per_s = 40,
	  .steady = true },
	/* ZFS writes a transaction group, flushes, and gathers the next. */
	{ WRITES(SCATTERED, 128 * KIB), .depth = 10, .name = "zfs-bursts", PACED, .from = 0.1,
	  .span = 0.05, .run_count = 64, .burst_count = 1024, .burst_flushes = true,
	  .burst_pause_ns = 2 * NS_PER_S },

	{ READS(SCATTERED, 4 * KIB), .name = "busy-reader", BUSY },
	{ READS(SCATTERED, 4 * KIB), .depth = 16, .name = "random-16", BUSY },
	{ READS(SCATTERED, 4 * KIB), .depth = 128, .name = "random-128", BUSY },
	{ WRITES(SEQUENTIAL, 16 * KIB), .name = "committer", BUSY, .from = 0.6, .flushes = true },
	{ WRITES(SEQUENTIAL, 16 * KIB), .name = "fua-log", BUSY, .from = 0.65, .fua = true },
	/* A mail or object store. */
	{ WRITES(SCATTERED, 4 * KIB), .name = "sync-writers", BUSY, .workers = 8, .span = 0.1,
	  .flushes = true },
	{ BIOQ_OP_ZERO, SEQUENTIAL, 16 * MIB, .depth = 4, .name = "zeroes", BUSY, .from = 0.55 },
	{ BIOQ_OP_TRIM, SCATTERED, 4 * MIB, .depth = 4, .name = "trims", BUSY, .from = 0.8,
	  .think_ns = NS_PER_MS },

	{ READS(SEQUENTIAL, 128 * KIB), .depth = 16, .name = "scrub", .from = 0.05 },
	{ READS(SEQUENTIAL, 512 * KIB), .depth = 8, .name = "gappy-scrub", .from = 0.05,
	  .gap_bytes = 3 * MIB },
	{ READS(RAGGED, 128 * KIB), .depth = 8, .name = "resilver", .from = 0.15 },
	{ READS(SEQUENTIAL, 128 * KIB), .name = "one-scan", .from = 0.2,
	  .think_ns = 100 * NS_PER_US },
	{ READS(SEQUENTIAL, 128 * KIB), .name = "two-scans", .workers = 2, .from = 0.05,
	  .stride = 0.3, .span = 0.2, .think_ns = 100 * NS_PER_US },
	{ READS(BACKWARD, 256 * KIB), .depth = 8, .name = "backward-scan", .from = 0.2,
	  .span = 0.2 },
	{ READS(SCATTERED, MIB), .depth = 32, .name = "big-random" },
	{ READS(SCATTERED, 16 * KIB), .depth = 32, .name = "hot-region", .from = 0.1,
	  .span_bytes = 8 * GIB },
	/* Photos or objects of 4 MiB. */
	{ READS(SCATTERED, 512 * KIB), .depth = 2, .name = "objects", .workers = 4,
	  .run_count = 8 },
	{ READS(SCATTERED, 128 * KIB), .name = "readers", .workers = 10, .run_count = 32 },
	/* A backup of small files, one directory after another. */
	{ READS(SCATTERED, 64 * KIB), .depth = 8, .name = "walk", .from = 0.2,
	  .zone_bytes = 64 * MIB, .zone_count = 64 },
	{ READS(SEQUENTIAL, MIB), .depth = 8, .name = "copy", .from = 0.1, .copy_by = 0.3 },
	{ WRITES(SEQUENTIAL, MIB), .depth = 16, .name = "backup", .from = 0.05 },
	{ WRITES(SEQUENTIAL, MIB), .depth = 4, .name = "ingest", .from = 0.05 },
	{ WRITES(SEQUENTIAL, MIB), .name = "fsync-writers", .workers = 8, .stride = 0.11,
	  .span = 0.02, .burst_count = 4, .burst_flushes = true },
	{ WRITES(SCATTERED, 4 * KIB), .depth = 32, .name = "small-writes", .from = 0.3,
	  .span = 0.05 },
	{ WRITES(SCATTERED, 4 * KIB), .depth = 16, .name = "random-writes" },
	{ WRITES(SCATTERED, 256 * KIB), .depth = 16, .name = "torrent", .from = 0.3,
	  .span_bytes = 20 * GIB, .run_count = 4 },
	{ WRITES(SCATTERED, 512 * KIB), .depth = 10, .name = "zfs-write", .from = 0.1, .span = 0.05,
	  .run_count = 32, .burst_count = 512, .burst_flushes = true },
	{ WRITES(SCATTERED, 256 * KIB), .depth = 16, .name = "untar.files", .from = 0.25,
	  .span_bytes = 64 * GIB, .min_bytes = 4 * KIB, .run_count = 40 },
	{ WRITES(SEQUENTIAL, 128 * KIB), .name = "untar.journal", PACED, .from = 0.5,
	  .span_bytes = GIB, .per_s = 0.2, .steady = true, .flushes = true },
	{ READS(SCATTERED, 16 * KIB), .name = "database.reads", .workers = 8, .from = 0.4,
	  .span_bytes = 200 * GIB },
	{ WRITES(SCATTERED, 16 * KIB), .depth = 8, .name = "database.pages", PACED, .from = 0.4,
	  .span_bytes = 200 * GIB, .per_s = 40 },
	{ WRITES(SEQUENTIAL, 16 * KIB), .name = "database.log", PACED, .from = 0.38,
	  .span_bytes = GIB, .per_s = 5, .flushes = true },
	{},
};
/* clang-format on */

static bool add_load(struct scenario *scenario, const char *name, size_t length)
{
	unsigned count = scenario->job_count;

	for (const struct job *job = load_jobs; job->name; job++) {
		if (strcspn(job->name, ".") != length || strncmp(job->name, name, length) != 0)
			continue;
		if (scenario->job_count == SCENARIO_JOBS_MAX)
			return false;
		scenario_add(scenario, *job);
	}
	return scenario->job_count > count;
}

bool scenario_add_loads(struct scenario *scenario, const char *names)
{
	for (;; names += strcspn(names, ",") + 1) {
		if (!add_load(scenario, names, strcspn(names, ",")))
			return false;
		if (!strchr(names, ','))
			return true;
	}
}

const char *role_name(enum role role)
{
	return (const char *[]){ "bulk", "busy", "paced", "light" }[role];
}

void job_print(const struct job *job, FILE *out)
{
	static const char *const patterns[] = { "sequential", "scattered", "ragged", "backward" };
	const struct {
		const char *name;
		double value;
	} options[] = {
		{ "kib", (double)job->bytes / KIB },
		{ "min_kib", (double)job->min_bytes / KIB },
		{ "depth", job->depth },
		{ "workers", job->workers },
		{ "export", job->export },
		{ "from", job->from },
		{ "stride", job->stride },
		{ "span", job->span },
		{ "span_gib", (double)job->span_bytes / GIB },
		{ "gap_kib", (double)job->gap_bytes / KIB },
		{ "run", job->run_count },
		{ "zone_mib", (double)job->zone_bytes / MIB },
		{ "zone_count", job->zone_count },
		{ "copy_by", job->copy_by },
		{ "think_ms", (double)job->think_ns / NS_PER_MS },
		{ job->steady ? "steady_per_s" : "poisson_per_s", job->per_s },
		{ "fua", job->fua },
		{ "flushes", job->flushes },
		{ "burst", job->burst_count },
		{ "burst_flushes", job->burst_flushes },
		{ "burst_pause_s", (double)job->burst_pause_ns / NS_PER_S },
		{ "on_s", (double)job->on_ns / NS_PER_S },
		{ "off_s", (double)job->off_ns / NS_PER_S },
		{ "phase_s", (double)job->phase_ns / NS_PER_S },
	};

	fprintf(out, "%-15s %-5s %s %s", job->name, role_name(job->role), patterns[job->pattern],
		bioq_op_name(job->op));
	for (size_t i = 0; i < ARRAY_SIZE(options); i++)
		if (options[i].value > 0)
			fprintf(out, " %s=%.4g", options[i].name, options[i].value);
	fputc('\n', out);
}
