/* The adaptive policy, with default settings, on random drives.
 *
 * Bounds are relative to what the same drive gives the same job alone, so none is fitted to a
 * drive.
 */
#include "tests/sim/bounds.h"

/* A test whose body runs on each random drive. */
#define ON_RANDOM_DRIVES(name)                                                                     \
	static void name##_on(struct scene *scene);                                                \
	static void name(void **state)                                                             \
	{                                                                                          \
		on_random_drives(name##_on);                                                       \
	}                                                                                          \
	static void name##_on(struct scene *scene)

/* What is left for `bulk` if each of `per_s` interruptions takes `seeks`. */
static double left_mb_per_s(const struct scene *scene, struct job bulk, double per_s, double seeks)
{
	double seek_s = scene_alone(scene, browser).mean_ms / 1000;

	return scene_alone(scene, bulk).mb_per_s * (1 - per_s * seeks * seek_s);
}

/* How long the drive may stay with a stream, whatever it is sent. */
static double prefetch_ms(const struct scene *scene)
{
	return 1000.0 * (double)scene->spec.prefetch_bytes / (double)scene->spec.outer_bytes_per_s;
}

static void check_browser_beside(struct scene *scene, struct job bulk, double part_of_ideal)
{
	const struct figures *reads = scene_add(scene, browser);
	const struct figures *moved = scene_add(scene, bulk);
	struct figures idle = scene_alone(scene, browser);

	scene_run(scene);
	assert_at_most(reads->mean_ms, 1.6 * idle.mean_ms + 3 + prefetch_ms(scene) / 4);
	assert_at_most(reads->p99_ms, 3 * idle.p99_ms + prefetch_ms(scene));
	assert_at_least(moved->mb_per_s,
			part_of_ideal * left_mb_per_s(scene, bulk, reads->per_s, 2));
}

ON_RANDOM_DRIVES(a_reader_hardly_notices_a_scrub)
{
	check_browser_beside(scene, scrub, 0.92);
	assert_int_equal(scene->stream_count, 1);
}

ON_RANDOM_DRIVES(a_reader_hardly_notices_a_backup)
{
	check_browser_beside(scene, backup, 0.85);
}

ON_RANDOM_DRIVES(a_reader_hardly_notices_a_scan_with_one_request_outstanding)
{
	check_browser_beside(scene, scan, 0.9);
}

ON_RANDOM_DRIVES(a_scan_that_skips_and_reorders_is_still_a_stream)
{
	struct job ragged = scrub;

	ragged.pattern = RAGGED;
	check_browser_beside(scene, ragged, 0.9);
	assert_int_equal(scene->stream_count, 1);
}

ON_RANDOM_DRIVES(a_slow_path_to_the_drive_does_not_slow_a_stream)
{
	scene->path_ns = 2 * NS_PER_MS;
	scene->spec.depth = MAX(scene->spec.depth, 4);
	check_browser_beside(scene, scene->seed % 2 ? scrub : backup, 0.85);
}

ON_RANDOM_DRIVES(a_greedy_reader_leaves_a_stream_its_floor)
{
	const struct figures *reads = scene_add(scene, random_reader(1));
	const struct figures *moved = scene_add(scene, scan);

	scene_run(scene);
	assert_at_least(moved->mb_per_s, 0.38 * scene_alone(scene, scan).mb_per_s);
	assert_at_least(reads->per_s, 0.33 * scene_alone(scene, random_reader(1)).per_s);
	assert_at_most(reads->p99_ms, 110);
}

static void check_interleaved(struct scene *scene, unsigned count, double part_of_one)
{
	double sum_mb_per_s = 0;

	for (unsigned i = 0; i < count; i++)
		scene_add(scene, job_from(i % 2 ? scan : scrub, 0.2 * i / count));
	scene_run(scene);
	for (unsigned i = 0; i < count; i++)
		sum_mb_per_s += scene->of_job[i].mb_per_s;
	assert_at_least(sum_mb_per_s,
			part_of_one * scene_alone(scene, job_from(scan, 0.1)).mb_per_s);
	for (unsigned i = 0; i < count; i++) {
		assert_near(scene->of_job[i].mb_per_s, sum_mb_per_s / count,
			    count > 8 ? 0.5 : 0.15);
		assert_at_most(scene->of_job[i].longest_pause_ms, 5000);
	}
	assert_int_equal(scene->stream_count, count);
}

ON_RANDOM_DRIVES(two_streams_share_evenly)
{
	check_interleaved(scene, 2, 0.9);
}

ON_RANDOM_DRIVES(eight_streams_each_make_steady_progress)
{
	check_interleaved(scene, 8, 0.9);
}

ON_RANDOM_DRIVES(forty_streams_each_make_steady_progress)
{
	check_interleaved(scene, 40, 0.75);
}

ON_RANDOM_DRIVES(one_read_a_second_leaves_a_stream_95_percent)
{
	const struct figures *moved = scene_add(scene, scrub);

	scene_add(scene,
		  (struct job){ BIOQ_OP_READ, SCATTERED, 4 * KIB, .per_s = 1, .steady = true });
	scene_run(scene);
	assert_at_least(moved->mb_per_s, 0.95 * scene_alone(scene, scrub).mb_per_s);
}

static void check_p99_beside(struct scene *scene, struct job light, struct job bulk, double p99_ms)
{
	const struct figures *served = scene_add(scene, light);
	const struct figures *moved = scene_add(scene, bulk);

	scene->measured_ns = 100 * NS_PER_S;
	scene_run(scene);
	assert_near(served->per_s, light.per_s, light.steady ? 0.02 : 0.4);
	assert_at_most(served->p99_ms, p99_ms);
	assert_false(scene->report.seekless);
	assert_at_least(moved->mb_per_s, 0.8 * scene_alone(scene, bulk).mb_per_s);
}

ON_RANDOM_DRIVES(a_video_player_does_not_wait_for_a_slice)
{
	const struct job player = { BIOQ_OP_READ, SEQUENTIAL, MIB,
				    .from = 0.5,  .per_s = 2, .steady = true };

	check_p99_beside(scene, player, scrub, 60);
}

ON_RANDOM_DRIVES(reads_from_the_drives_buffer_do_not_pass_it_off_as_an_ssd)
{
	const struct job player = { BIOQ_OP_READ, SEQUENTIAL, 16 * KIB,
				    .from = 0.5,  .per_s = 4, .steady = true };

	check_p99_beside(scene, player, scrub, 60);
}

ON_RANDOM_DRIVES(a_log_that_appends_and_flushes_does_not_wait_for_a_slice)
{
	const struct job log = { BIOQ_OP_WRITE, SEQUENTIAL,	64 * KIB,	.from = 0.5,
				 .per_s = 2,	.steady = true, .flushes = true };

	check_p99_beside(scene, log, scrub, 80);
}

static const struct job committer = { BIOQ_OP_WRITE, SCATTERED, 4 * KIB, .per_s = 1,
				      .flushes = true };

ON_RANDOM_DRIVES(a_commit_is_quick_beside_a_streaming_read)
{
	check_p99_beside(scene, committer, scrub, 150);
}

ON_RANDOM_DRIVES(a_commit_is_quick_beside_a_streaming_write)
{
	check_p99_beside(scene, committer, backup, 150);
}

ON_RANDOM_DRIVES(a_reader_does_not_wait_for_a_flood_of_scattered_writes)
{
	const struct job flood = { BIOQ_OP_WRITE, SCATTERED, 4 * KIB, .depth = 512 };
	const struct figures *reads = scene_add(scene, browser);
	const struct figures *writes = scene_add(scene, flood);

	scene_run(scene);
	assert_at_most(reads->mean_ms, 2.2 * scene_alone(scene, browser).mean_ms);
	assert_at_most(reads->p99_ms, 100);
	assert_at_least(writes->per_s, scene_alone(scene, random_reader(1)).per_s);
	assert_at_most(writes->longest_pause_ms, 1000);
}

static struct figures read_beside_a_writer(const char *drive, double *written_mb_per_s)
{
	const struct job viewer = { BIOQ_OP_READ, SCATTERED, 512 * KIB, .per_s = 6 };
	static struct scene scene;

	scene_init(&scene, drive);
	scene.measured_ns = 240 * NS_PER_S;
	for (unsigned i = 0; i < 4; i++)
		scene_add(&scene, viewer);
	const struct figures *written = scene_add(&scene, backup);

	scene_run(&scene);
	*written_mb_per_s = written->mb_per_s;
	return scene.of_job[0];
}

static void without_a_queue_busy_readers_do_not_alternate_with_the_cache(void **state)
{
	double queued_mb_per_s, unqueued_mb_per_s;
	struct figures queued = read_beside_a_writer("nearline", &queued_mb_per_s);
	struct figures unqueued = read_beside_a_writer("nearline-noncq", &unqueued_mb_per_s);

	assert_at_most(unqueued.p99_ms, 1.3 * queued.p99_ms);
	assert_at_least(unqueued_mb_per_s, queued_mb_per_s);
}

static void sixteen_cameras_are_not_held_up(void **state)
{
	const struct job camera = { BIOQ_OP_WRITE, SEQUENTIAL, 256 * KIB, .per_s = 4,
				    .steady = true };
	static struct scene scene;

	scene_init(&scene, "nearline");
	scene_add(&scene, browser);
	for (unsigned i = 0; i < 16; i++)
		scene_add(&scene, job_from(camera, i / 20.0));
	scene_run(&scene);
	assert_at_most(scene.of_job[0].p99_ms, 60);
	for (unsigned i = 1; i <= 16; i++)
		assert_at_most(scene.of_job[i].p99_ms, 250);
}

static void small_adjacent_requests_are_merged(void **state)
{
	static struct scene scene;

	for (enum bioq_op op = BIOQ_OP_READ; op <= BIOQ_OP_WRITE; op++) {
		const struct job trickle = { op, SEQUENTIAL, 4 * KIB, .depth = 64 };

		scene_init(&scene, "nearline");
		scene.measured_ns = 2 * NS_PER_S;
		scene_add(&scene, trickle);
		scene_run(&scene);
		assert_at_least(scene.of_job[0].per_s, 2 * scene_alone(&scene, trickle).per_s);
	}
}

static void writes_answered_during_a_seek_do_not_hide_it(void **state)
{
	static struct scene scene;

	scene_init(&scene, "nearline");
	scene.settings.policy = BIOQ_POLICY_FIFO;
	scene.measured_ns = NS_PER_S;
	scene_add(&scene, browser);
	scene_add(&scene, (struct job){ BIOQ_OP_WRITE, SEQUENTIAL, 4 * KIB, .depth = 64 });
	scene_run(&scene);
	assert_false(scene.report.seekless);
}

ON_RANDOM_DRIVES(a_deep_random_queue_is_sorted_and_none_is_left_behind)
{
	const struct figures *reads = scene_add(scene, random_reader(128));

	scene_run(scene);
	assert_at_least(reads->per_s, scene_alone(scene, random_reader(128)).per_s);
	assert_at_most(reads->max_ms, 4 * reads->mean_ms);
}

/* Measured from 5 s after the drive comes back, against a run without the freeze. */
static void check_recovery(struct scene *scene, struct job bulk, uint64_t from_ns, uint64_t for_ns)
{
	const struct figures *reads = scene_add(scene, browser);
	const struct figures *moved = scene_add(scene, bulk);

	scene->jobs[0].depth = 1;
	scene->jobs[0].per_s = 0;
	scene->jobs[0].think_ns = 100 * NS_PER_MS;
	scene->warm_up_ns = from_ns + for_ns + 5 * NS_PER_S;
	scene->measured_ns = 10 * NS_PER_S;
	scene_run(scene);

	struct figures usual_reads = *reads, usual_moved = *moved;
	double usual_positioning_ns = (double)scene->report.positioning_ns;

	scene->frozen_from_ns = from_ns;
	scene->frozen_for_ns = for_ns;
	scene_run(scene);
	assert_int_equal(reads->error_count + moved->error_count, 0);
	assert_at_most(reads->mean_ms, 1.25 * usual_reads.mean_ms);
	assert_at_least(moved->mb_per_s, 0.9 * usual_moved.mb_per_s);
	assert_near((double)scene->report.positioning_ns, usual_positioning_ns, 0.25);
	assert_false(scene->report.seekless);
}

ON_RANDOM_DRIVES(a_spin_up_of_15_s_is_shrugged_off)
{
	check_recovery(scene, scene->seed % 2 ? scrub : backup, 0, 15 * NS_PER_S);
}

ON_RANDOM_DRIVES(a_freeze_of_40_s_is_shrugged_off)
{
	check_recovery(scene, scene->seed % 2 ? scrub : backup, 10 * NS_PER_S, 40 * NS_PER_S);
}

ON_RANDOM_DRIVES(a_target_below_one_seek_is_missed_without_a_collapse)
{
	const struct figures *reads = scene_add(scene, random_reader(1));
	const struct figures *moved = scene_add(scene, scrub);

	scene->settings.latency_target_ns = NS_PER_MS;
	scene_run(scene);
	assert_at_least((double)reads->late_count, 0.95 * reads->per_s * 60);
	assert_at_least(moved->mb_per_s, 0.38 * scene_alone(scene, scrub).mb_per_s);
	assert_at_least(reads->per_s, 0.3 * scene_alone(scene, random_reader(1)).per_s);
}

ON_RANDOM_DRIVES(a_job_alone_gets_the_whole_drive)
{
	const struct job jobs[] = { scrub, backup, scan, random_reader(1) };

	scene->warm_up_ns = 4 * NS_PER_S;
	scene->measured_ns = 10 * NS_PER_S;
	for (unsigned i = 0; i < ARRAY_SIZE(jobs); i++) {
		scene->job_count = 0;
		scene_add(scene, jobs[i]);
		scene_run(scene);
		assert_at_least(scene->of_job[0].per_s, 0.97 * scene_alone(scene, jobs[i]).per_s);
	}
}

ON_RANDOM_DRIVES(the_drive_is_learned)
{
	double idle_ms = scene_alone(scene, browser).mean_ms;

	scene_add(scene, browser);
	scene_add(scene, scrub);
	scene->measured_ns = NS_PER_S;
	scene_run(scene);
	assert_near((double)scene->report.positioning_ns / NS_PER_MS, idle_ms, 0.5);
	assert_near((double)scene->report.bytes_per_s / 1e6, scene_alone(scene, scrub).mb_per_s,
		    0.1);
}

static double total_mb_per_s(const char *drive, enum bioq_policy_id policy,
			     const struct job pair[2])
{
	static struct scene scene;

	scene_init(&scene, drive);
	scene.settings.policy = policy;
	scene.measured_ns = 3 * NS_PER_S;
	scene_add(&scene, pair[0]);
	scene_add(&scene, pair[1]);
	scene_run(&scene);
	return scene.of_job[0].mb_per_s + scene.of_job[1].mb_per_s;
}

static void a_fast_drive_is_known_even_where_nothing_is_far(void **state)
{
	const struct job scribbler = { BIOQ_OP_WRITE, SCATTERED, 4 * KIB, .depth = 16 };
	const struct job jobs[] = { backup, scrub, scribbler };
	static struct scene scene;

	for (unsigned i = 0; i < ARRAY_SIZE(jobs); i++) {
		scene_init(&scene, i < 2 ? "ssd,outer_rate=900M,bus_rate=900M" : "ssd,size=64M");
		scene.warm_up_ns = 0;
		scene.measured_ns = NS_PER_S / 2;
		scene_add(&scene, jobs[i]);
		scene_run(&scene);
		assert_true(scene.report.seekless);
	}
}

static void a_disk_that_was_taken_for_one_gives_itself_away(void **state)
{
	const struct job nibbler = { BIOQ_OP_READ, SEQUENTIAL, 512, .depth = 32 };
	static struct scene scene;

	scene_init(&scene, "nearline,overhead=1us");
	scene.warm_up_ns = NS_PER_S;
	scene.measured_ns = NS_PER_S;
	scene_add(&scene, nibbler);
	scene_add(&scene, job_from(scan, 0.5));
	scene_run(&scene);
	assert_false(scene.report.seekless);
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
		cmocka_unit_test(without_a_queue_busy_readers_do_not_alternate_with_the_cache),
		cmocka_unit_test(sixteen_cameras_are_not_held_up),
		cmocka_unit_test(small_adjacent_requests_are_merged),
		cmocka_unit_test(writes_answered_during_a_seek_do_not_hide_it),
		cmocka_unit_test(a_deep_random_queue_is_sorted_and_none_is_left_behind),
		cmocka_unit_test(a_spin_up_of_15_s_is_shrugged_off),
		cmocka_unit_test(a_freeze_of_40_s_is_shrugged_off),
		cmocka_unit_test(a_target_below_one_seek_is_missed_without_a_collapse),
		cmocka_unit_test(a_job_alone_gets_the_whole_drive),
		cmocka_unit_test(the_drive_is_learned),
		cmocka_unit_test(a_fast_drive_is_known_even_where_nothing_is_far),
		cmocka_unit_test(a_disk_that_was_taken_for_one_gives_itself_away),
		cmocka_unit_test(on_an_ssd_it_stands_aside),
	};

	return cmocka_run_group_tests(tests, nullptr, nullptr);
}
