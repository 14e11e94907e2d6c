/* The drive model alone, against published measurements of the disks that its profiles follow. */
#include <errno.h>
#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
/* It needs the ones above. */
#include <cmocka.h>

#include "lib/model/model.h"
#include "lib/random.h"

#define SEED 1
#define THINK_NS (50 * NS_PER_US)

enum {
	DEPTH_MAX = 64,
	SAMPLES_MAX = 20000
};

struct bench {
	struct bioq_model_spec spec;
	struct bioq_model *model;
	uint64_t now_ns;
	uint64_t random;
};

struct job {
	enum bioq_op op;
	bool fua;
	bool scattered;
	uint64_t offset;
	uint64_t bytes;
	unsigned depth;
	unsigned count;
};

struct result {
	double per_s;
	double mb_per_s;
	double p99_ms;
};

static struct bench bench;

static void use_drive(const char *text)
{
	struct bioq_error error;

	bioq_model_free(bench.model);
	bench = (struct bench){ .random = SEED };
	if (bioq_model_spec_parse(&bench.spec, text, &error) < 0)
		fail_msg("%s", error.text);
	bench.model = bioq_model_new(&bench.spec);
}

static struct bioq_model_cmd *await(void)
{
	struct bioq_model_cmd *cmd;

	while (!(cmd = bioq_model_reap(bench.model, bench.now_ns))) {
		bench.now_ns = bioq_model_next_ns(bench.model);
		assert_true(bench.now_ns != BIOQ_NEVER);
	}
	return cmd;
}

static void issue(struct job *job, struct bioq_model_cmd *cmd)
{
	if (job->scattered)
		job->offset = bioq_random_below(&bench.random, bench.spec.size_bytes / job->bytes) *
			      job->bytes;
	*cmd = (struct bioq_model_cmd){
		.op = job->op, .fua = job->fua, .offset = job->offset, .bytes = job->bytes
	};
	job->offset += job->bytes;
	bioq_model_submit(bench.model, cmd, bench.now_ns);
}

static int compare(const void *a, const void *b)
{
	return (*(const double *)a > *(const double *)b) -
	       (*(const double *)a < *(const double *)b);
}

static double ms_since(uint64_t then_ns)
{
	return (double)(bench.now_ns - then_ns) / NS_PER_MS;
}

static struct result run(struct job job)
{
	static double latency_ms[SAMPLES_MAX];
	struct bioq_model_cmd cmds[DEPTH_MAX];
	uint64_t sent_ns[DEPTH_MAX], start_ns = bench.now_ns;

	for (unsigned i = 0; i < job.depth; i++) {
		sent_ns[i] = bench.now_ns;
		issue(&job, &cmds[i]);
	}
	for (unsigned done = 0; done < job.count; done++) {
		struct bioq_model_cmd *cmd = await();

		latency_ms[done] = ms_since(sent_ns[cmd - cmds]);
		if (done + job.depth < job.count) {
			sent_ns[cmd - cmds] = bench.now_ns += job.depth == 1 ? THINK_NS : 0;
			issue(&job, cmd);
		}
	}
	qsort(latency_ms, job.count, sizeof(double), compare);

	double per_s = job.count * 1e3 / ms_since(start_ns);

	return (struct result){ per_s, per_s * (double)job.bytes / 1e6,
				latency_ms[job.count * 99 / 100] };
}

static double sequential_mb_per_s(enum bioq_op op, uint64_t offset, unsigned depth)
{
	struct job job = { op, .offset = offset, .bytes = 128 * KIB, depth, SAMPLES_MAX };

	return run(job).mb_per_s;
}

static struct result scatter(enum bioq_op op, unsigned depth, unsigned count)
{
	return run((struct job){ op, .scattered = true, .bytes = 4 * KIB, depth, count });
}

static double flush_ms(void)
{
	return run((struct job){ BIOQ_OP_FLUSH, .depth = 1, .count = 1 }).p99_ms;
}

static double commits_per_s(bool scattered)
{
	uint64_t start_ns = bench.now_ns;

	for (unsigned i = 0; i < 1000; i++) {
		run((struct job){ BIOQ_OP_WRITE, false, scattered, 4 * KIB * i, 4 * KIB, 1, 1 });
		flush_ms();
	}
	return 1e6 / ms_since(start_ns);
}

/* How long one far read waits beside a stream that has been running for a while. */
static double far_read_ms(enum bioq_op op, unsigned depth)
{
	struct job stream = { op, .bytes = 128 * KIB };
	struct job probe = { BIOQ_OP_READ, .offset = bench.spec.size_bytes / 2, .bytes = 4 * KIB };
	struct bioq_model_cmd cmds[DEPTH_MAX], far, *cmd;
	uint64_t sent_ns = BIOQ_NEVER;

	for (unsigned i = 0; i < depth; i++)
		issue(&stream, &cmds[i]);
	while ((cmd = await()) != &far && bench.now_ns < 20 * NS_PER_S) {
		bench.now_ns += THINK_NS;
		issue(&stream, cmd);
		if (sent_ns == BIOQ_NEVER && bench.now_ns > NS_PER_S) {
			sent_ns = bench.now_ns;
			issue(&probe, &far);
		}
	}
	return ms_since(sent_ns);
}

static void expect_near(const char *what, double measured, double published)
{
	print_message("%-44s %9.1f, against %.1f\n", what, measured, published);
	assert_true(fabs(measured - published) <= 0.15 * published);
}

static void expect_exos_x18_without_queuing(void)
{
	uint64_t inner = bench.spec.size_bytes - 4 * GIB;

	expect_near("outer MB/s", sequential_mb_per_s(BIOQ_OP_READ, 0, 1), 277);
	expect_near("inner MB/s", sequential_mb_per_s(BIOQ_OP_READ, inner, 8), 133);
	expect_near("outer MB/s, writing", sequential_mb_per_s(BIOQ_OP_WRITE, 0, 1), 277);
	flush_ms();

	struct result random = scatter(BIOQ_OP_READ, 1, 5000);

	expect_near("random reads a second", random.per_s, 82);
	expect_near("their p99 in ms", random.p99_ms, 21);
	expect_near("sequential commits a second", commits_per_s(false), 118);
	expect_near("random commits a second", commits_per_s(true), 32);
}

static void nearline_is_an_exos_x18(void **state)
{
	use_drive("nearline");
	expect_exos_x18_without_queuing();

	struct result random = scatter(BIOQ_OP_READ, 32, SAMPLES_MAX);

	expect_near("random reads a second at depth 32", random.per_s, 199);
	expect_near("their p99 in ms", random.p99_ms, 590);
	use_drive("nearline");
	expect_near("ms that a stream starves a read", far_read_ms(BIOQ_OP_READ, 8), 2600);
	use_drive("nearline");
	expect_near("... with one request outstanding", far_read_ms(BIOQ_OP_READ, 1), 2600);
	use_drive("nearline");
	expect_near("... a stream of writes", far_read_ms(BIOQ_OP_WRITE, 8), 2600);
}

static void without_ncq_depth_gains_nothing_and_nothing_starves(void **state)
{
	use_drive("nearline-noncq");
	expect_exos_x18_without_queuing();
	expect_near("random reads a second at depth 32", scatter(BIOQ_OP_READ, 32, 5000).per_s, 82);
	use_drive("nearline-noncq");
	assert_true(far_read_ms(BIOQ_OP_READ, 8) < 30);
}

static void desktop_is_an_st2000dm006(void **state)
{
	use_drive("desktop");
	expect_near("MB/s", sequential_mb_per_s(BIOQ_OP_READ, 0, 1), 143);
	expect_near("random reads a second", scatter(BIOQ_OP_READ, 1, 5000).per_s, 58);
	expect_near("... at depth 32", scatter(BIOQ_OP_READ, 32, 5000).per_s, 94);
	for (unsigned writes = 4; writes <= 128; writes *= 2) {
		double total_ms = 0;

		for (unsigned round = 0; round < 50; round++) {
			scatter(BIOQ_OP_WRITE, 1, writes);
			total_ms += flush_ms();
		}
		expect_near("ms to flush scattered writes", total_ms / 50, 28 + 9.4 * writes);
	}
}

static void an_ssd_has_no_seek_and_serves_side_by_side(void **state)
{
	use_drive("ssd");

	double one = scatter(BIOQ_OP_READ, 1, 5000).per_s;
	struct job in_order = { BIOQ_OP_READ, .bytes = 4 * KIB, 1, 5000 };

	expect_near("4K reads a second, in order and not", run(in_order).per_s, one);
	assert_true(scatter(BIOQ_OP_READ, 32, 5000).per_s > 10 * one);
	expect_near("MB/s", sequential_mb_per_s(BIOQ_OP_READ, 0, 8), 550);
}

static void only_cached_writes_are_quick(void **state)
{
	struct job fua = { BIOQ_OP_WRITE, true, true, .bytes = 4 * KIB, 1, 2000 };

	use_drive("nearline");
	assert_true(scatter(BIOQ_OP_WRITE, 1, 100).p99_ms < 0.1);
	assert_true(flush_ms() > 200);
	assert_true(flush_ms() < 0.1);
	expect_near("FUA writes a second", run(fua).per_s, 82);
	use_drive("nearline,write_cache=0");
	expect_near("uncached writes a second", scatter(BIOQ_OP_WRITE, 1, 2000).per_s, 82);
}

static void an_idle_drive_destages_without_being_woken(void **state)
{
	use_drive("nearline,flush=0s");
	scatter(BIOQ_OP_WRITE, 1, 100);
	assert_true(bioq_model_next_ns(bench.model) == BIOQ_NEVER);
	bench.now_ns += 2 * NS_PER_S;
	assert_true(flush_ms() < 0.1);
}

static double two_scans_mb_per_s(void)
{
	struct job scans[2] = { { BIOQ_OP_READ, .bytes = 128 * KIB },
				{ BIOQ_OP_READ, .offset = 4 * TIB, .bytes = 128 * KIB } };
	struct bioq_model_cmd cmds[2];

	issue(&scans[0], &cmds[0]);
	issue(&scans[1], &cmds[1]);
	for (unsigned i = 0; i < 5000; i++) {
		struct bioq_model_cmd *cmd = await();

		issue(&scans[cmd - cmds], cmd);
	}
	return 5000.0 * 128 * KIB / 1e3 / ms_since(0);
}

static void two_scans_collapse_unless_the_drive_prefetches(void **state)
{
	use_drive("nearline-noncq");
	assert_true(two_scans_mb_per_s() < 15);
	use_drive("nearline-noncq,prefetch=2M");
	assert_true(two_scans_mb_per_s() > 80);
}

static void the_age_limit_bounds_starvation(void **state)
{
	use_drive("nearline,age_limit=0.1s");
	assert_in_range(far_read_ms(BIOQ_OP_READ, 8), 100, 125);
	use_drive("nearline,age_limit=never");
	assert_true(far_read_ms(BIOQ_OP_READ, 8) > 18000);
}

static void a_frozen_drive_answers_when_it_thaws(void **state)
{
	use_drive("nearline");
	bioq_model_freeze(bench.model, 15 * NS_PER_S);
	assert_in_range(scatter(BIOQ_OP_READ, 1, 1).p99_ms, 15000, 15025);
}

/* The flush's time, after `count` scattered writes and pause_ns of quiet. */
static double flush_after_ms(const char *drive, unsigned count, uint64_t pause_ns)
{
	use_drive(drive);
	scatter(BIOQ_OP_WRITE, 1, count);
	bench.now_ns += pause_ns;
	return flush_ms();
}

static void writeback_waits_for_quiet_unless_the_cache_is_full(void **state)
{
	const char *drive = "sata,flush=0s,writeback_delay=100ms";

	assert_true(flush_after_ms("sata,flush=0s", 4, 99 * NS_PER_MS) < 0.1);
	assert_true(flush_after_ms(drive, 4, 99 * NS_PER_MS) > 15);
	assert_true(flush_after_ms(drive, 4, 200 * NS_PER_MS) < 0.1);
	expect_near("MB/s, writing", sequential_mb_per_s(BIOQ_OP_WRITE, 0, 1), 277);
}

static void alternating_writeback_starves_no_read(void **state)
{
	use_drive("sata");
	assert_true(far_read_ms(BIOQ_OP_WRITE, 8) > 2000);
	use_drive("sata,alternate=yes");
	assert_true(far_read_ms(BIOQ_OP_WRITE, 8) < 30);
}

static void the_cache_is_limited_in_bytes_and_in_writes(void **state)
{
	use_drive("sata,write_cache=244M,cache_extents=16000");
	assert_true(scatter(BIOQ_OP_WRITE, 1, 16000).per_s > 9000);
	assert_true(scatter(BIOQ_OP_WRITE, 1, 4000).per_s < 2000);
	assert_true(flush_ms() > 16000 * 0.7); /* seek_min for each */
	use_drive("sata,write_cache=1M,cache_extents=16000");
	assert_true(scatter(BIOQ_OP_WRITE, 1, 256).per_s > 9000);
	assert_true(scatter(BIOQ_OP_WRITE, 1, 1000).per_s < 400);
}

static void cached_writes_that_touch_are_written_back_as_one(void **state)
{
	use_drive("sata,flush=0s,cache_extents=8,writeback_delay=1s");
	for (uint64_t i = 200; i > 0; i--) /* backwards, each over half of the last */
		run((struct job){ BIOQ_OP_WRITE, .offset = i * 4 * KIB, .bytes = 8 * KIB, 1, 1 });
	assert_true(ms_since(0) < 20);
	assert_true(flush_ms() < 8.4 + 3.1);
}

static void a_flush_has_its_base_cost_only_after_a_write(void **state)
{
	assert_in_range(flush_after_ms("sata,flush=0s,flush_base=500ms", 1, NS_PER_S), 500, 501);
	assert_true(flush_ms() < 0.1);
}

static void a_flush_that_logs_leaves_the_cache_full(void **state)
{
	expect_near("ms to log 1 write", flush_after_ms("lazy", 1, 0), 10);
	expect_near("... 8", flush_after_ms("lazy", 8, 0), 12);
	expect_near("... 64", flush_after_ms("lazy", 64, 0), 16);
	expect_near("... a full cache", flush_after_ms("lazy", 4050, 0), 400);
	assert_true(scatter(BIOQ_OP_WRITE, 1, 4000).per_s < 1000);
}

static double fua_after_cached_writes_ms(const char *drive)
{
	use_drive(drive);
	scatter(BIOQ_OP_WRITE, 1, 100);
	return run((struct job){ BIOQ_OP_WRITE, true, true, .bytes = 4 * KIB, 1, 1 }).p99_ms;
}

static void without_native_fua_a_write_empties_the_whole_cache(void **state)
{
	assert_true(fua_after_cached_writes_ms("sata,fua=yes") < 40);
	assert_true(flush_ms() > 200);
	assert_true(fua_after_cached_writes_ms("sata") > 200);
	assert_true(flush_ms() < 0.1);
}

static void smr_collapses_under_scattered_writes_and_recovers_at_rest(void **state)
{
	use_drive("smr");
	assert_true(scatter(BIOQ_OP_WRITE, 1, 2000).per_s > 100);
	scatter(BIOQ_OP_WRITE, 1, 300);
	expect_near("random writes a second, when full", scatter(BIOQ_OP_WRITE, 1, 200).per_s, 1.5);
	flush_ms();
	expect_near("MB/s, writing", sequential_mb_per_s(BIOQ_OP_WRITE, 0, 1), 190);
	flush_ms();
	bench.now_ns += 1300 * NS_PER_S;
	assert_true(scatter(BIOQ_OP_WRITE, 1, 2000).per_s > 100);
}

/* Into an empty cache, so that only the path counts. */
static double cached_mib_ms(const char *drive)
{
	use_drive(drive);
	return run((struct job){ BIOQ_OP_WRITE, .bytes = MIB, 1, 1 }).p99_ms;
}

static void the_bus_and_a_bridge_set_the_time_of_a_cached_write(void **state)
{
	expect_near("ms for 1 MiB over SATA", cached_mib_ms("sata"), 1.95);
	expect_near("... SAS", cached_mib_ms("sas"), 0.91);
	expect_near("... USB", cached_mib_ms("usb"), 2.62 + 0.3);
	expect_near("... in nine pieces", cached_mib_ms("usb,max_transfer=120K"), 2.62 + 9 * 0.3);
}

static double erase_ms(const char *drive, enum bioq_op op)
{
	use_drive(drive);
	return run((struct job){ op, .bytes = 50 * MIB, 1, 1 }).p99_ms;
}

static void trim_and_zero_may_be_slow(void **state)
{
	assert_true(erase_ms("sata", BIOQ_OP_TRIM) < 0.1);
	assert_true(erase_ms("sata", BIOQ_OP_ZERO) < 0.1);
	assert_in_range(erase_ms("sata,trim=80ms", BIOQ_OP_TRIM), 80, 89);
	assert_in_range(erase_ms("ssd,trim=80ms", BIOQ_OP_TRIM), 80, 81);
	assert_in_range(erase_ms("sata,zero_rate=100M/s", BIOQ_OP_ZERO), 500, 509);
}

static double reads_per_s(const char *drive, unsigned depth)
{
	use_drive(drive);
	return scatter(BIOQ_OP_READ, depth, 5000).per_s;
}

static void jitter_and_stalls_slow_the_drive_and_follow_their_seed(void **state)
{
	double plain = reads_per_s("sata", 1);
	double jittery = reads_per_s("sata,jitter=4ms", 1);
	double stalling = reads_per_s("sata,stall=100ms,stall_interval=0.5s", 1);

	expect_near("ms that jitter adds", 1e3 / jittery - 1e3 / plain, 2);
	assert_in_range(100 * stalling / plain, 88, 94);
	assert_true(reads_per_s("sata,jitter=4ms", 1) == jittery);
	assert_true(reads_per_s("sata,jitter=4ms,seed=2", 1) != jittery);
	assert_true(reads_per_s("sata,stall=100ms,stall_interval=0.5s,seed=2", 1) != stalling);
}

static void two_actuators_work_side_by_side(void **state)
{
	double one = reads_per_s("sas", 64);

	assert_in_range(100 * reads_per_s("dual-actuator", 64) / one, 150, 200);
	use_drive("dual-actuator");
	expect_near("MB/s in the second half", sequential_mb_per_s(BIOQ_OP_READ, 8 * TIB, 8), 277);
	use_drive("dual-actuator");
	assert_true(far_read_ms(BIOQ_OP_READ, 8) < 25);
}

static void the_heads_time_is_counted(void **state)
{
	use_drive("sata");
	scatter(BIOQ_OP_READ, 1, 1000);
	bench.now_ns *= 4;
	expect_near("percent busy",
		    100.0 * (double)bioq_model_busy_ns(bench.model) / (double)bench.now_ns, 25);
}

static void every_command_finishes_once_on_any_drive(void **state)
{
	static const char *const drives[] = {
		"nearline",
		"desktop",
		"ssd",
		"sata",
		"sas",
		"dual-actuator",
		"lazy",
		"alternating",
		"smr",
		"usb",
		"lazy,actuators=2,cache_extents=2,stall=50ms,stall_interval=1s,jitter=1ms"
	};

	for (uint64_t seed = 0; seed < 440; seed++) {
		struct bioq_model_cmd cmds[DEPTH_MAX];
		bool outstanding[DEPTH_MAX] = {};
		uint64_t *random = &bench.random, offset = 0;

		use_drive(drives[seed % ARRAY_SIZE(drives)]);
		bioq_model_free(bench.model);
		bench.spec.size_bytes = 256 * MIB;
		bench.random = seed;
		bench.spec.depth = 1 << bioq_random_below(random, 7);
		bench.spec.age_limit_ns = seed % 2 ? BIOQ_NEVER : 100 * NS_PER_MS;
		bench.spec.prefetch_bytes = bioq_random_below(random, 3) * MIB;
		bench.spec.read_ahead_bytes = bioq_random_below(random, 3) * MIB;
		bench.spec.write_cache_bytes = bioq_random_below(random, 4) * MIB;
		bench.model = bioq_model_new(&bench.spec);

		for (unsigned i = 0; i < 1000 + DEPTH_MAX; i++) {
			struct bioq_model_cmd *cmd = i < DEPTH_MAX ? &cmds[i] : await();
			struct job job = { .offset = offset };

			job.op = bioq_random_below(random, BIOQ_OP_COUNT);
			job.fua = bioq_random_below(random, 8) == 0;
			job.scattered = bioq_random_below(random, 2) || offset > 250 * MIB;
			job.bytes = 512 << bioq_random_below(random, 13);

			assert_true(outstanding[cmd - cmds] == (i >= DEPTH_MAX));
			outstanding[cmd - cmds] = i < 1000;
			if (i < 1000)
				issue(&job, cmd);
			offset = job.offset;
		}
		assert_true(bioq_model_next_ns(bench.model) == BIOQ_NEVER);
	}
}

static void a_wrong_description_says_what_would_work(void **state)
{
	static const char *const cases[][2] = {
		{ "floppy", "nearline, nearline-noncq, desktop, ssd" },
		{ "ssd,colour=red", "size, sector, rpm" },
		{ "ssd,size", "KEY=VALUE" },
		{ "ssd,depth=0", "use 1 to 256" },
		{ "ssd,size=big", "size" },
		{ "ssd,size=5000", "whole number of sectors" },
		{ "ssd,sector=520", "512, 1024, 2048 or 4096" },
		{ "nearline,seek_max=0.1ms", "seek_min is above" },
	};
	struct bioq_error error;

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		assert_true(bioq_model_spec_parse(&bench.spec, cases[i][0], &error) < 0);
		assert_non_null(strstr(error.text, cases[i][1]));
	}
	use_drive("Nearline, size = 500 GiB ,depth=4");
	assert_int_equal(bench.spec.size_bytes, 500 * GIB);
	assert_int_equal(bench.spec.depth, 4);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(nearline_is_an_exos_x18),
		cmocka_unit_test(without_ncq_depth_gains_nothing_and_nothing_starves),
		cmocka_unit_test(desktop_is_an_st2000dm006),
		cmocka_unit_test(an_ssd_has_no_seek_and_serves_side_by_side),
		cmocka_unit_test(only_cached_writes_are_quick),
		cmocka_unit_test(an_idle_drive_destages_without_being_woken),
		cmocka_unit_test(two_scans_collapse_unless_the_drive_prefetches),
		cmocka_unit_test(the_age_limit_bounds_starvation),
		cmocka_unit_test(a_frozen_drive_answers_when_it_thaws),
		cmocka_unit_test(writeback_waits_for_quiet_unless_the_cache_is_full),
		cmocka_unit_test(alternating_writeback_starves_no_read),
		cmocka_unit_test(the_cache_is_limited_in_bytes_and_in_writes),
		cmocka_unit_test(cached_writes_that_touch_are_written_back_as_one),
		cmocka_unit_test(a_flush_has_its_base_cost_only_after_a_write),
		cmocka_unit_test(a_flush_that_logs_leaves_the_cache_full),
		cmocka_unit_test(without_native_fua_a_write_empties_the_whole_cache),
		cmocka_unit_test(smr_collapses_under_scattered_writes_and_recovers_at_rest),
		cmocka_unit_test(the_bus_and_a_bridge_set_the_time_of_a_cached_write),
		cmocka_unit_test(trim_and_zero_may_be_slow),
		cmocka_unit_test(jitter_and_stalls_slow_the_drive_and_follow_their_seed),
		cmocka_unit_test(two_actuators_work_side_by_side),
		cmocka_unit_test(the_heads_time_is_counted),
		cmocka_unit_test(every_command_finishes_once_on_any_drive),
		cmocka_unit_test(a_wrong_description_says_what_would_work),
	};

	print_message("seed %d\n", SEED);
	return cmocka_run_group_tests(tests, nullptr, nullptr);
}
