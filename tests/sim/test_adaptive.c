/* The adaptive policy, with default settings, on random drives.
 *
 * Bounds are relative to what the same drive gives the same job alone, so none is fitted to a
 * drive.
 */
#include "tests/sim/bounds.h"

/* A test whose body runs on each random drive. */
#define ON_RANDOM_DRIVES(name)                                                                     \
	static void name##_on(struct scenario *scenario);                                          \
	static void name(void **state)                                                             \
	{                                                                                          \
		on_random_drives(name##_on);                                                       \
	}                                                                                          \
	static void name##_on(struct scenario *scenario)

/* What is left for `bulk` if each of `per_s` interruptions takes `seeks`. */
static double left_mb_per_s(const struct scenario *scenario, struct job bulk, double per_s,
			    double seeks)
{
	double seek_s = scenario_alone(scenario, browser).mean_ms / 1000;

	return scenario_alone(scenario, bulk).mb_per_s * (1 - per_s * seeks * seek_s);
}

/* How long the drive may stay with a stream, whatever it is sent. */
static double prefetch_ms(const struct scenario *scenario)
{
	return 1000.0 * (double)scenario->spec.prefetch_bytes /
	       (double)scenario->spec.outer_bytes_per_s;
}

static void check_browser_beside(struct scenario *scenario, struct job bulk, double part_of_ideal)
{
	const struct figures *reads = scenario_add(scenario, browser);
	const struct figures *moved = scenario_add(scenario, bulk);
	struct figures idle = scenario_alone(scenario, browser);

	scenario_run(scenario);
	/* Writes are paced only for a wait of two seeks or more, which a small cache never causes.
	 */
	assert_at_most(reads->mean_ms, 1.6 * idle.mean_ms + (bulk.op == BIOQ_OP_WRITE ? 12 : 3) +
					       prefetch_ms(scenario) / 4);
	assert_at_most(reads->p99_ms, 3 * idle.p99_ms + prefetch_ms(scenario));
	assert_at_least(moved->mb_per_s,
			part_of_ideal * left_mb_per_s(scenario, bulk, reads->per_s, 2));
}

ON_RANDOM_DRIVES(a_reader_hardly_notices_a_scrub)
{
	check_browser_beside(scenario, scrub, 0.92);
	assert_int_equal(scenario->stream_count, 1);
}

ON_RANDOM_DRIVES(a_reader_hardly_notices_a_backup)
{
	check_browser_beside(scenario, backup, 0.75);
}

ON_RANDOM_DRIVES(a_reader_hardly_notices_a_scan_with_one_request_outstanding)
{
	check_browser_beside(scenario, scan, 0.9);
}

ON_RANDOM_DRIVES(a_scan_that_skips_and_reorders_is_still_a_stream)
{
	struct job ragged = scrub;

	ragged.pattern = RAGGED;
	check_browser_beside(scenario, ragged, 0.9);
	assert_int_equal(scenario->stream_count, 1);
}

ON_RANDOM_DRIVES(a_slow_path_to_the_drive_does_not_slow_a_stream)
{
	scenario->host.path_ns = 2 * NS_PER_MS;
	scenario->spec.depth = MAX(scenario->spec.depth, 4);
	check_browser_beside(scenario, scenario->seed % 2 ? scrub : backup,
			     scenario->seed % 2 ? 0.85 : 0.75);
}

ON_RANDOM_DRIVES(a_greedy_reader_leaves_a_stream_its_floor)
{
	const struct figures *reads = scenario_add(scenario, random_reader(1));
	const struct figures *moved = scenario_add(scenario, scan);

	scenario_run(scenario);
	assert_at_least(moved->mb_per_s, 0.38 * scenario_alone(scenario, scan).mb_per_s);
	assert_at_least(reads->per_s, 0.33 * scenario_alone(scenario, random_reader(1)).per_s);
	assert_at_most(reads->p99_ms, 110);
}

static void check_interleaved(struct scenario *scenario, unsigned count, double part_of_one)
{
	double sum_mb_per_s = 0;

	for (unsigned i = 0; i < count; i++)
		scenario_add(scenario, job_from(i % 2 ? scan : scrub, 0.2 * i / count));
	scenario_run(scenario);
	for (unsigned i = 0; i < count; i++)
		sum_mb_per_s += scenario->of_job[i].mb_per_s;
	assert_at_least(sum_mb_per_s,
			part_of_one * scenario_alone(scenario, job_from(scan, 0.1)).mb_per_s);
	for (unsigned i = 0; i < count; i++) {
		assert_near(scenario->of_job[i].mb_per_s, sum_mb_per_s / count,
			    count > 8 ? 0.5 : 0.15);
		assert_at_most(scenario->of_job[i].longest_pause_ms, 5000);
	}
	assert_int_equal(scenario->stream_count, count);
}

ON_RANDOM_DRIVES(two_streams_share_evenly)
{
	check_interleaved(scenario, 2, 0.9);
}

ON_RANDOM_DRIVES(eight_streams_each_make_steady_progress)
{
	check_interleaved(scenario, 8, 0.9);
}

ON_RANDOM_DRIVES(forty_streams_each_make_steady_progress)
{
	check_interleaved(scenario, 40, 0.75);
}

ON_RANDOM_DRIVES(one_read_a_second_leaves_a_stream_95_percent)
{
	const struct figures *moved = scenario_add(scenario, scrub);

	scenario_add(scenario,
		     (struct job){ BIOQ_OP_READ, SCATTERED, 4 * KIB, .per_s = 1, .steady = true });
	scenario_run(scenario);
	assert_at_least(moved->mb_per_s, 0.95 * scenario_alone(scenario, scrub).mb_per_s);
}

static void check_p99_beside(struct scenario *scenario, struct job light, struct job bulk,
			     double p99_ms)
{
	const struct figures *served = scenario_add(scenario, light);
	const struct figures *moved = scenario_add(scenario, bulk);

	scenario->measured_ns = 100 * NS_PER_S;
	scenario_run(scenario);
	assert_near(served->per_s, light.per_s, light.steady ? 0.02 : 0.4);
	assert_at_most(served->p99_ms, p99_ms);
	assert_false(scenario->report.seekless);
	assert_at_least(moved->mb_per_s, 0.8 * scenario_alone(scenario, bulk).mb_per_s);
}

ON_RANDOM_DRIVES(a_video_player_does_not_wait_for_a_slice)
{
	const struct job player = { BIOQ_OP_READ, SEQUENTIAL, MIB,
				    .from = 0.5,  .per_s = 2, .steady = true };

	check_p99_beside(scenario, player, scrub, 60);
}

ON_RANDOM_DRIVES(reads_from_the_drives_buffer_do_not_pass_it_off_as_an_ssd)
{
	const struct job player = { BIOQ_OP_READ, SEQUENTIAL, 16 * KIB,
				    .from = 0.5,  .per_s = 4, .steady = true };

	check_p99_beside(scenario, player, scrub, 60);
}

ON_RANDOM_DRIVES(a_log_that_appends_and_flushes_does_not_wait_for_a_slice)
{
	const struct job log = { BIOQ_OP_WRITE, SEQUENTIAL,	64 * KIB,	.from = 0.5,
				 .per_s = 2,	.steady = true, .flushes = true };

	check_p99_beside(scenario, log, scrub, 80);
}

static const struct job committer = { BIOQ_OP_WRITE, SCATTERED, 4 * KIB, .per_s = 1,
				      .flushes = true };

ON_RANDOM_DRIVES(a_commit_is_quick_beside_a_streaming_read)
{
	check_p99_beside(scenario, committer, scrub, 150);
}

ON_RANDOM_DRIVES(a_commit_is_quick_beside_a_streaming_write)
{
	check_p99_beside(scenario, committer, backup, 150);
}

ON_RANDOM_DRIVES(a_reader_does_not_wait_for_a_flood_of_scattered_writes)
{
	const struct job flood = { BIOQ_OP_WRITE, SCATTERED, 4 * KIB, .depth = 512 };
	const struct figures *reads = scenario_add(scenario, browser);
	const struct figures *writes = scenario_add(scenario, flood);

	scenario_run(scenario);
	assert_at_most(reads->mean_ms, 2.2 * scenario_alone(scenario, browser).mean_ms);
	assert_at_most(reads->p99_ms, 100);
	assert_at_least(writes->per_s, scenario_alone(scenario, random_reader(1)).per_s);
	assert_at_most(writes->longest_pause_ms, 1000);
}

static struct figures read_beside_a_writer(const char *drive, double *written_mb_per_s)
{
	const struct job viewer = { BIOQ_OP_READ, SCATTERED, 512 * KIB, .per_s = 3 };
	static struct scenario scenario;

	scenario_init(&scenario, drive);
	scenario.measured_ns = 240 * NS_PER_S;
	for (unsigned i = 0; i < 4; i++)
		scenario_add(&scenario, viewer);
	const struct figures *written = scenario_add(&scenario, backup);

	scenario_run(&scenario);
	*written_mb_per_s = written->mb_per_s;
	return scenario.of_job[0];
}

static void viewers_meet_the_target_beside_a_writer_also_without_a_queue(void **state)
{
	double queued_mb_per_s, unqueued_mb_per_s;
	struct figures queued = read_beside_a_writer("nearline", &queued_mb_per_s);
	struct figures unqueued = read_beside_a_writer("nearline-noncq", &unqueued_mb_per_s);

	assert_at_most(queued.p99_ms, 60);
	assert_at_most(unqueued.p99_ms, 100);
	assert_at_least(unqueued_mb_per_s, 0.8 * queued_mb_per_s);
}

static void sixteen_cameras_are_not_held_up(void **state)
{
	const struct job camera = { BIOQ_OP_WRITE, SEQUENTIAL, 256 * KIB, .per_s = 4,
				    .steady = true };
	static struct scenario scenario;

	scenario_init(&scenario, "nearline");
	scenario_add(&scenario, browser);
	for (unsigned i = 0; i < 16; i++)
		scenario_add(&scenario, job_from(camera, i / 20.0));
	scenario_run(&scenario);
	assert_at_most(scenario.of_job[0].p99_ms, 60);
	for (unsigned i = 1; i <= 16; i++)
		assert_at_most(scenario.of_job[i].p99_ms, 250);
}

static void small_adjacent_requests_are_merged(void **state)
{
	static struct scenario scenario;

	for (enum bioq_op op = BIOQ_OP_READ; op <= BIOQ_OP_WRITE; op++) {
		const struct job trickle = { op, SEQUENTIAL, 4 * KIB, .depth = 64 };

		scenario_init(&scenario, "nearline");
		scenario.measured_ns = 2 * NS_PER_S;
		scenario_add(&scenario, trickle);
		scenario_run(&scenario);
		assert_at_least(scenario.of_job[0].per_s,
				2 * scenario_alone(&scenario, trickle).per_s);
	}
}

static void writes_answered_during_a_seek_do_not_hide_it(void **state)
{
	static struct scenario scenario;

	scenario_init(&scenario, "nearline");
	scenario.settings.policy = BIOQ_POLICY_FIFO;
	scenario.measured_ns = NS_PER_S;
	scenario_add(&scenario, browser);
	scenario_add(&scenario, (struct job){ BIOQ_OP_WRITE, SEQUENTIAL, 4 * KIB, .depth = 64 });
	scenario_run(&scenario);
	assert_false(scenario.report.seekless);
}

ON_RANDOM_DRIVES(a_deep_random_queue_is_sorted_and_none_is_left_behind)
{
	const struct figures *reads = scenario_add(scenario, random_reader(128));

	scenario_run(scenario);
	assert_at_least(reads->per_s, scenario_alone(scenario, random_reader(128)).per_s);
	assert_at_most(reads->max_ms, 4 * reads->mean_ms);
}

/* Measured from 20 s after the drive comes back, when the largest cache has filled, against a run
 * without the freeze. */
static void check_recovery(struct scenario *scenario, struct job bulk, uint64_t from_ns,
			   uint64_t for_ns)
{
	const struct figures *reads = scenario_add(scenario, browser);
	const struct figures *moved = scenario_add(scenario, bulk);

	scenario->jobs[0].depth = 1;
	scenario->jobs[0].per_s = 0;
	scenario->jobs[0].think_ns = 100 * NS_PER_MS;
	scenario->warm_up_ns = from_ns + for_ns + 20 * NS_PER_S;
	scenario->measured_ns = 10 * NS_PER_S;
	scenario_run(scenario);

	struct figures usual_reads = *reads, usual_moved = *moved;
	double usual_positioning_ns = (double)scenario->report.positioning_ns;

	scenario->frozen_from_ns = from_ns;
	scenario->frozen_for_ns = for_ns;
	scenario_run(scenario);
	assert_int_equal(reads->error_count + moved->error_count, 0);
	assert_at_most(reads->mean_ms, 1.25 * usual_reads.mean_ms);
	assert_at_least(moved->mb_per_s,
			(bulk.op == BIOQ_OP_READ ? 0.9 : 0.8) * usual_moved.mb_per_s);
	if (bulk.op == BIOQ_OP_READ) /* beside writes it may never be learned */
		assert_near((double)scenario->report.positioning_ns, usual_positioning_ns, 0.25);
	assert_false(scenario->report.seekless);
}

ON_RANDOM_DRIVES(a_spin_up_of_15_s_is_shrugged_off)
{
	check_recovery(scenario, scenario->seed % 2 ? scrub : backup, 0, 15 * NS_PER_S);
}

ON_RANDOM_DRIVES(a_freeze_of_40_s_is_shrugged_off)
{
	check_recovery(scenario, scenario->seed % 2 ? scrub : backup, 10 * NS_PER_S, 40 * NS_PER_S);
}

ON_RANDOM_DRIVES(a_target_below_one_seek_is_missed_without_a_collapse)
{
	const struct figures *reads = scenario_add(scenario, random_reader(1));
	const struct figures *moved = scenario_add(scenario, scrub);

	scenario->settings.latency_target_ns = NS_PER_MS;
	scenario_run(scenario);
	assert_at_least((double)reads->late_count, 0.95 * reads->per_s * 60);
	assert_at_least(moved->mb_per_s, 0.38 * scenario_alone(scenario, scrub).mb_per_s);
	assert_at_least(reads->per_s, 0.3 * scenario_alone(scenario, random_reader(1)).per_s);
}

ON_RANDOM_DRIVES(a_job_alone_gets_the_whole_drive)
{
	const struct job jobs[] = { scrub, backup, scan, random_reader(1) };

	scenario->warm_up_ns = 4 * NS_PER_S;
	scenario->measured_ns = 10 * NS_PER_S;
	for (unsigned i = 0; i < ARRAY_SIZE(jobs); i++) {
		scenario->job_count = 0;
		scenario_add(scenario, jobs[i]);
		scenario_run(scenario);
		assert_at_least(scenario->of_job[0].per_s,
				0.97 * scenario_alone(scenario, jobs[i]).per_s);
	}
}

ON_RANDOM_DRIVES(the_drive_is_learned)
{
	double idle_ms = scenario_alone(scenario, browser).mean_ms;

	scenario_add(scenario, browser);
	scenario_add(scenario, scrub);
	scenario->measured_ns = NS_PER_S;
	scenario_run(scenario);
	assert_near((double)scenario->report.positioning_ns / NS_PER_MS, idle_ms, 0.5);
	assert_near((double)scenario->report.bytes_per_s / 1e6,
		    scenario_alone(scenario, scrub).mb_per_s, 0.1);
}

static double total_mb_per_s(const char *drive, enum bioq_policy_id policy,
			     const struct job pair[2])
{
	static struct scenario scenario;

	scenario_init(&scenario, drive);
	scenario.settings.policy = policy;
	scenario.measured_ns = 3 * NS_PER_S;
	scenario_add(&scenario, pair[0]);
	scenario_add(&scenario, pair[1]);
	scenario_run(&scenario);
	return scenario.of_job[0].mb_per_s + scenario.of_job[1].mb_per_s;
}

static void a_file_in_memory_is_known_even_where_nothing_is_far(void **state)
{
	const struct job scribbler = { BIOQ_OP_WRITE, SCATTERED, 4 * KIB, .depth = 16 };
	const struct job jobs[] = { backup, scrub, scribbler };
	static struct scenario scenario;

	for (unsigned i = 0; i < ARRAY_SIZE(jobs); i++) {
		scenario_init(&scenario, "ssd,size=64M,overhead=1us,outer_rate=10G,bus_rate=10G");
		scenario.warm_up_ns = 0;
		scenario.measured_ns = NS_PER_S / 50;
		scenario_add(&scenario, jobs[i]);
		scenario_run(&scenario);
		assert_true(scenario.report.seekless);
	}
}

/* No real disk's buffer is this quick. */
static void a_disk_that_was_taken_for_one_gives_itself_away(void **state)
{
	const struct job nibbler = { BIOQ_OP_READ,
				     SEQUENTIAL,
				     512,
				     .depth = 4,
				     .on_ns = NS_PER_S / 2,
				     .off_ns = 100 * NS_PER_S };
	static struct scenario scenario;

	scenario_init(&scenario, "nearline,overhead=1us");
	scenario.warm_up_ns = 0;
	scenario.measured_ns = 2 * NS_PER_S;
	scenario_add(&scenario, nibbler);
	scenario_add(&scenario, browser);
	scenario_run(&scenario);
	assert_true(scenario.seemed_nonrot);
	assert_false(scenario.report.seekless);
}

static void on_an_ssd_it_stands_aside(void **state)
{
	const struct job pairs[][2] = {
		{ browser, scrub },
		{ committer, backup },
		{ scan, job_from(scan, 0.5) },
		{ scrub, job_from(backup, 0.5) },
		{ backup, job_from(backup, 0.5) },
		{ random_reader(1), random_reader(4) },
	};

	for (unsigned i = 0; i < ARRAY_SIZE(pairs); i++)
		assert_near(total_mb_per_s("ssd", BIOQ_POLICY_ADAPTIVE, pairs[i]),
			    total_mb_per_s("ssd", BIOQ_POLICY_FIFO, pairs[i]), 0.03);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_reader_hardly_notices_a_scrub),
		cmocka_unit_test(a_reader_hardly_notices_a_backup),
		cmocka_unit_test(a_reader_hardly_notices_a_scan_with_one_request_outstanding),
		cmocka_unit_test(a_scan_that_skips_and_reorders_is_still_a_stream),
		cmocka_unit_test(a_slow_path_to_the_drive_does_not_slow_a_stream),
		cmocka_unit_test(a_greedy_reader_leaves_a_stream_its_floor),
		cmocka_unit_test(two_streams_share_evenly),
		cmocka_unit_test(eight_streams_each_make_steady_progress),
		cmocka_unit_test(forty_streams_each_make_steady_progress),
		cmocka_unit_test(one_read_a_second_leaves_a_stream_95_percent),
		cmocka_unit_test(a_video_player_does_not_wait_for_a_slice),
		cmocka_unit_test(reads_from_the_drives_buffer_do_not_pass_it_off_as_an_ssd),
		cmocka_unit_test(a_log_that_appends_and_flushes_does_not_wait_for_a_slice),
		cmocka_unit_test(a_commit_is_quick_beside_a_streaming_read),
		cmocka_unit_test(a_commit_is_quick_beside_a_streaming_write),
		cmocka_unit_test(a_reader_does_not_wait_for_a_flood_of_scattered_writes),
		cmocka_unit_test(viewers_meet_the_target_beside_a_writer_also_without_a_queue),
		cmocka_unit_test(sixteen_cameras_are_not_held_up),
		cmocka_unit_test(small_adjacent_requests_are_merged),
		cmocka_unit_test(writes_answered_during_a_seek_do_not_hide_it),
		cmocka_unit_test(a_deep_random_queue_is_sorted_and_none_is_left_behind),
		cmocka_unit_test(a_spin_up_of_15_s_is_shrugged_off),
		cmocka_unit_test(a_freeze_of_40_s_is_shrugged_off),
		cmocka_unit_test(a_target_below_one_seek_is_missed_without_a_collapse),
		cmocka_unit_test(a_job_alone_gets_the_whole_drive),
		cmocka_unit_test(the_drive_is_learned),
		cmocka_unit_test(a_file_in_memory_is_known_even_where_nothing_is_far),
		cmocka_unit_test(a_disk_that_was_taken_for_one_gives_itself_away),
		cmocka_unit_test(on_an_ssd_it_stands_aside),
	};

	return cmocka_run_group_tests(tests, nullptr, nullptr);
}
