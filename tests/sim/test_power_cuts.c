/* Power cuts and bad sectors in virtual time: the real scheduler, before a cache that loses,
 * reorders and tears whatever has not been flushed.
 *
 * A sector's contents are a stamp that names the sector and the request that wrote it.  Requests
 * are numbered as they arrive, which is the order in which overlapping ones must take effect.
 */
#include <errno.h>
#include <setjmp.h>
#include <stdarg.h>
#include <string.h>
/* It needs the ones above. */
#include <cmocka.h>

#include "lib/model/cache.h"
#include "lib/random.h"
#include "lib/sim/sim.h"

#define SECTOR_BYTES (4 * KIB)

enum {
	CUTS = 10000,
	SECTORS = 16384,
	REQUEST_SECTORS_MAX = 256,
	REQUESTS_MAX = 512,
	WRITERS = 4,
	TENANTS = 2,
};

enum fault {
	FAULT_NONE,
	FAULT_NO_FLUSH,
	FAULT_NO_FUA,
	FAULT_BAD_SECTOR,
};

struct writer {
	struct bioq_tenant *tenant;
	unsigned sequential_percent;
	unsigned read_percent;
	unsigned flush_percent;
	uint64_t sectors;
	uint64_t position;
};

struct request {
	struct bioq_req req;
	struct writer *writer;
	unsigned answers_before; /* how many requests had been answered when it was sent */
	unsigned answer;	 /* its place among the answers, from 1 */
	uint64_t unread_sum;	 /* of the stamps that a read has still to see */
};

static struct run {
	enum fault fault;
	uint64_t random;
	struct bioq_sim *sim;
	struct writer writers[WRITERS];
	struct request requests[REQUESTS_MAX]; /* 0 stands for a sector never written */
	unsigned request_count;
	unsigned answers;
	unsigned flushed_answers;
	const struct bioq_cmd *in_drive[BIOQ_DRIVE_DEPTH_MAX];
	bool is_cut;

	struct bioq_cache cache;
	uint32_t medium[SECTORS];
	uint32_t newest[SECTORS];
} run;

static struct counters {
	unsigned merged;
	unsigned split;
	unsigned merged_and_failed;
	unsigned failed;
	unsigned promised; /* writes that had to survive */
	unsigned lost;	   /* answered writes that did not have to, and did not */
	unsigned torn;
	unsigned broken_cuts;
} counters;

static uint64_t below(uint64_t limit)
{
	return bioq_random_below(&run.random, limit);
}

static uint32_t stamp(const struct bioq_req *req, uint64_t sector)
{
	/* NOLINTNEXTLINE(clang-analyzer-security.PointerSub): every request is in that array */
	return (container_of(req, struct request, req) - run.requests) * SECTORS + sector;
}

static bool has_bad_sector(enum bioq_op op, uint64_t offset, uint64_t bytes)
{
	return run.fault == FAULT_BAD_SECTOR && op != BIOQ_OP_FLUSH &&
	       round_up(offset, 4 * MIB) < offset + bytes;
}

static int write_medium(struct bioq_cache *cache, uint64_t offset, const void *data, uint64_t bytes)
{
	memcpy((char *)run.medium + offset, data, bytes);
	return 0;
}

static void move_stamps(const struct bioq_cmd *cmd)
{
	uint64_t first = cmd->offset / SECTOR_BYTES;
	bool fua = (cmd->flags & BIOQ_REQ_FUA) && run.fault != FAULT_NO_FUA;
	uint32_t stamps[REQUEST_SECTORS_MAX];

	for (const struct bioq_segment *segment = cmd->segments;
	     segment < cmd->segments + cmd->segment_count; segment++) {
		struct request *request = container_of(segment->req, struct request, req);
		uint64_t meant = (segment->req->offset + segment->skip_bytes) / SECTOR_BYTES;
		uint64_t count = segment->bytes / SECTOR_BYTES;
		uint64_t at = first * sizeof(*stamps), bytes = count * sizeof(*stamps);

		if (cmd->op == BIOQ_OP_READ) {
			memcpy(stamps, &run.medium[first], bytes);
			bioq_cache_read(&run.cache, at, stamps, bytes);
			for (uint64_t i = 0; i < count; i++)
				request->unread_sum -= stamps[i];
		} else {
			for (uint64_t i = 0; i < count; i++)
				stamps[i] = stamp(segment->req, meant + i);
			bioq_cache_write(&run.cache, at, stamps, bytes, fua);
		}
		first += count;
	}
}

/* The worst that a drive may do: a flush acts as it is sent, and a write as it is answered. */
static void issued(void *context, const struct bioq_cmd *cmd, struct bioq_model_cmd *as)
{
	if (run.is_cut)
		return;
	if (cmd->op == BIOQ_OP_FLUSH) {
		if (run.fault != FAULT_NO_FLUSH)
			bioq_cache_flush(&run.cache);
		return;
	}
	run.in_drive[cmd->slot] = cmd;
	counters.merged += cmd->segment_count > 1;
	counters.split += cmd->segments[0].skip_bytes > 0;
}

static int finished(void *context, const struct bioq_cmd *cmd, struct bioq_model_cmd *as)
{
	run.in_drive[cmd->slot] = nullptr;
	if (has_bad_sector(cmd->op, cmd->offset, cmd->bytes)) {
		counters.merged_and_failed += cmd->segment_count > 1;
		return -EIO;
	}
	if (!run.is_cut && cmd->op != BIOQ_OP_FLUSH)
		move_stamps(cmd);
	return 0;
}

static void choose_range(struct writer *writer, struct bioq_req *req)
{
	bool sequential = below(100) < writer->sequential_percent;
	uint64_t sectors = sequential ? writer->sectors : 1 + below(1 << below(9));

	if (!sequential && below(2)) /* onto the heels of another */
		writer->position = run.writers[below(WRITERS)].position - below(64);
	else if (!sequential)
		writer->position = below(SECTORS);
	if (writer->position > SECTORS - sectors)
		writer->position = 0;
	req->offset = writer->position * SECTOR_BYTES;
	req->bytes = sectors * SECTOR_BYTES;
	writer->position += sectors;
}

static void send(struct writer *writer)
{
	if (run.is_cut || run.request_count == REQUESTS_MAX)
		return;

	struct request *request = &run.requests[run.request_count++];
	struct bioq_req *req = &request->req;

	*request = (struct request){ .writer = writer, .answers_before = run.answers };
	req->tenant = writer->tenant;
	if (below(100) < writer->flush_percent) {
		req->op = BIOQ_OP_FLUSH;
	} else if (below(100) < writer->read_percent) {
		req->op = BIOQ_OP_READ;
	} else {
		req->op = below(30) ? BIOQ_OP_WRITE : BIOQ_OP_ZERO;
		req->flags = below(15) ? 0 : BIOQ_REQ_FUA;
	}
	if (req->op != BIOQ_OP_FLUSH)
		choose_range(writer, req);
	for (uint64_t sector = req->offset / SECTOR_BYTES;
	     sector < (req->offset + req->bytes) / SECTOR_BYTES; sector++)
		if (req->op == BIOQ_OP_READ)
			request->unread_sum += run.newest[sector];
		else
			run.newest[sector] = stamp(req, sector);
	bioq_sched_submit(run.sim->sched, req, run.sim->now_ns);
}

static void done(void *context, struct bioq_req *req)
{
	struct request *request = container_of(req, struct request, req);

	assert_int_equal(req->error, has_bad_sector(req->op, req->offset, req->bytes) ? -EIO : 0);
	counters.failed += req->error != 0;
	if (run.is_cut)
		return;
	if (run.fault == FAULT_NONE)
		assert_int_equal(request->unread_sum, 0);
	request->answer = ++run.answers;
	if (req->op == BIOQ_OP_FLUSH)
		run.flushed_answers = MAX(run.flushed_answers, request->answers_before);
	send(request->writer);
}

static void start_drive(enum bioq_policy_id policy)
{
	static const char *const drives[] = { "nearline", "nearline-noncq", "desktop", "ssd" };
	static const struct bioq_sim_hooks hooks = { done, nullptr, issued, finished, nullptr };
	struct bioq_drive_settings settings;
	struct bioq_model_spec spec;
	struct bioq_error error;

	assert_int_equal(bioq_model_spec_parse(&spec, drives[below(4)], &error), 0);
	spec.size_bytes = SECTORS * SECTOR_BYTES;
	spec.sector_bytes = SECTOR_BYTES;
	spec.write_cache_bytes = MIB << below(6);
	bioq_drive_settings_init(&settings);
	settings.policy = policy;
	settings.drive_depth = below(2) ? 0 : 1 + below(8);
	run.sim = bioq_sim_new(&spec, &settings, &hooks);
	run.cache = (struct bioq_cache){
		.write_medium = write_medium,
		.capacity_bytes = spec.write_cache_bytes / SECTOR_BYTES * sizeof(uint32_t),
		.sector_bytes = sizeof(uint32_t),
		.random = below(UINT64_MAX),
	};
}

static void start_writers(struct bioq_tenant *const *tenants)
{
	for (struct writer *writer = run.writers; writer < run.writers + WRITERS; writer++) {
		writer->tenant = tenants[below(TENANTS)];
		writer->sequential_percent = below(2) ? 100 : below(100);
		writer->read_percent = below(2) ? 0 : below(100);
		writer->flush_percent = below(2) ? 0 : below(20);
		writer->sectors = 1 << below(9);
		writer->position = below(SECTORS);
		for (uint64_t depth = 1 + below(12); depth > 0; depth--)
			send(writer);
	}
}

/* Counts the sectors of a write that hold it, or something newer. */
static uint64_t sectors_kept(const struct bioq_req *req)
{
	uint64_t first = req->offset / SECTOR_BYTES, kept = 0;
	uint32_t least = stamp(req, 0);

	for (uint64_t i = 0; i < req->bytes / SECTOR_BYTES; i++)
		kept += run.medium[first + i] >= least;
	return kept;
}

static bool promises_were_kept(void)
{
	bool kept_all = true;

	for (struct request *request = run.requests + 1; request < run.requests + run.request_count;
	     request++) {
		struct bioq_req *req = &request->req;

		if (!request->answer || !bioq_op_modifies(req->op) || req->error)
			continue;

		bool promised =
			(req->flags & BIOQ_REQ_FUA) || request->answer <= run.flushed_answers;
		uint64_t kept = sectors_kept(req), sectors = req->bytes / SECTOR_BYTES;

		counters.promised += promised;
		counters.lost += kept == 0;
		counters.torn += kept > 0 && kept < sectors;
		kept_all &= !promised || kept == sectors;
	}
	return kept_all;
}

static bool every_sector_was_once_written(void)
{
	for (uint32_t sector = 0; sector < SECTORS; sector++) {
		if (!run.medium[sector])
			continue;

		const struct bioq_req *req = &run.requests[run.medium[sector] / SECTORS].req;

		if (run.medium[sector] % SECTORS != sector || !bioq_op_modifies(req->op) ||
		    sector * SECTOR_BYTES - req->offset >= req->bytes)
			return false;
	}
	return true;
}

/* Whether the medium is as promised after a cut. */
static bool survives_cut(uint64_t seed, enum fault fault)
{
	struct bioq_export_settings settings;
	struct bioq_tenant *tenants[TENANTS];

	run = (struct run){ .fault = fault, .random = seed, .request_count = 1 };
	start_drive(seed % BIOQ_POLICY_COUNT);
	bioq_export_settings_init(&settings);
	for (unsigned i = 0; i < TENANTS; i++)
		tenants[i] = bioq_tenant_new(run.sim->sched, i + 1, &settings);
	start_writers(tenants);

	for (uint64_t last = 1 + below(32 << below(5)); run.answers < last && run.answers < 400;)
		assert_true(bioq_sim_step(run.sim, BIOQ_NEVER));
	bioq_sim_step(run.sim, run.sim->now_ns + below(NS_PER_MS));

	/* The commands inside the drive may have been half done. */
	for (unsigned slot = 0; slot < BIOQ_DRIVE_DEPTH_MAX; slot++)
		if (run.in_drive[slot] && run.in_drive[slot]->op != BIOQ_OP_READ && below(2))
			move_stamps(run.in_drive[slot]);
	bioq_cache_cut(&run.cache);
	run.is_cut = true;

	bool survived = promises_were_kept() && every_sector_was_once_written();

	while (bioq_sim_step(run.sim, BIOQ_NEVER))
		continue;
	for (unsigned i = 0; i < TENANTS; i++)
		bioq_tenant_free(tenants[i]);
	bioq_sim_free(run.sim);
	return survived;
}

static void cut_often(unsigned cuts, enum fault fault)
{
	counters = (struct counters){};
	for (uint64_t seed = 0; seed < cuts; seed++)
		if (!survives_cut(seed, fault) && counters.broken_cuts++ == 0)
			print_message("seed %u is the first to break a promise\n", (unsigned)seed);
	print_message("seeds 0 to %u: %u broke a promise\n", cuts - 1, counters.broken_cuts);
	print_message("writes: %u promised, %u lost, %u torn; commands: %u merged, %u split\n",
		      counters.promised, counters.lost, counters.torn, counters.merged,
		      counters.split);
}

static void what_was_flushed_survives(void **state)
{
	cut_often(CUTS, FAULT_NONE);
	assert_int_equal(counters.broken_cuts, 0);
	assert_true(counters.promised > CUTS && counters.lost > CUTS && counters.torn > CUTS);
	assert_true(counters.merged > CUTS / 10 && counters.split > CUTS / 10);
}

static void the_test_fails_without_the_flush(void **state)
{
	cut_often(200, FAULT_NO_FLUSH);
	assert_true(counters.broken_cuts > 50);
}

static void the_test_fails_without_fua(void **state)
{
	cut_often(200, FAULT_NO_FUA);
	assert_true(counters.broken_cuts > 20);
}

/* done() checks each request's error. */
static void a_bad_sector_fails_only_its_owners(void **state)
{
	cut_often(1000, FAULT_BAD_SECTOR);
	assert_int_equal(counters.broken_cuts, 0);
	assert_true(counters.failed > 1000 && counters.merged_and_failed > 20);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(what_was_flushed_survives),
		cmocka_unit_test(the_test_fails_without_the_flush),
		cmocka_unit_test(the_test_fails_without_fua),
		cmocka_unit_test(a_bad_sector_fails_only_its_owners),
	};

	return cmocka_run_group_tests(tests, nullptr, nullptr);
}
