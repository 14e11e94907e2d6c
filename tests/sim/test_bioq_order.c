/* The `bioq` policy against its rules written out plainly, with a list and no tree. */
#include "lib/random.h"
#include "tests/sim/bounds.h"

enum {
	QUEUED_MAX = 600,
	STEPS = 20000,
};

struct plain_queue {
	struct bioq_req *list[QUEUED_MAX];
	unsigned length;
	unsigned sorted_from; /* just behind the newest barrier; 0 if none is queued */
	uint64_t position;
	uint64_t count;
};

static void plain_insert(struct plain_queue *queue, struct bioq_req *req, uint64_t batch_size)
{
	unsigned at = queue->sorted_from;

	if (req->op == BIOQ_OP_FLUSH || (batch_size && queue->count > batch_size)) {
		queue->list[queue->length++] = req;
		queue->sorted_from = queue->length;
		queue->position = req->offset;
		queue->count = 0;
		return;
	}
	while (at < queue->length &&
	       queue->list[at]->offset - queue->position <= req->offset - queue->position)
		at++;
	for (unsigned i = queue->length++; i > at; i--)
		queue->list[i] = queue->list[i - 1];
	queue->list[at] = req;
	queue->count++;
}

static struct bioq_req *plain_take(struct plain_queue *queue)
{
	struct bioq_req *req = queue->list[0];

	queue->length--;
	for (unsigned i = 0; i < queue->length; i++)
		queue->list[i] = queue->list[i + 1];
	if (queue->sorted_from) {
		queue->sorted_from--;
	} else {
		queue->position = req->offset + req->bytes;
		if (queue->length && queue->list[0]->offset >= req->offset)
			queue->position = MIN(queue->position, queue->list[0]->offset);
	}
	if (queue->length == 0)
		queue->count = 0;
	return req;
}

static void ignore(void *context, struct bioq_req *req)
{
}

static void serve_one(struct bioq_sched *sched, struct plain_queue *plain)
{
	struct bioq_cmd *cmd = bioq_sched_next(sched, 0);

	assert_non_null(cmd);
	assert_int_equal(cmd->segment_count, 1);
	assert_ptr_equal(cmd->segments[0].req, plain_take(plain));
	bioq_sched_complete(sched, cmd, 0, 0);
}

static void compare(enum bioq_policy_id policy, uint64_t batch_size, uint64_t random)
{
	static struct bioq_req requests[STEPS];
	const struct bioq_device_limits limits = { .sector_bytes = 512,
						   .depth = 1,
						   .command_bytes = MIB };
	const struct bioq_sched_hooks hooks = { .done = ignore };
	struct plain_queue plain = {};
	struct scenario scenario;

	scenario_init(&scenario, "nearline");
	scenario.settings.policy = policy;
	scenario.settings.batch_size = batch_size;

	struct bioq_sched *sched = bioq_sched_new(&scenario.settings, &limits, &hooks);
	struct bioq_tenant *tenant = bioq_tenant_new(sched, 1, &scenario.exports[0]);
	uint64_t places = UINT64_C(16) << bioq_random_below(&random, 20); /* few: many overlap */
	uint64_t flush_one_in = UINT64_C(8) << bioq_random_below(&random, 10);
	uint64_t depth = 1;

	for (struct bioq_req *req = requests; req < requests + STEPS; req++) {
		*req = (struct bioq_req){ .tenant = tenant, .op = BIOQ_OP_FLUSH };
		if (bioq_random_below(&random, flush_one_in)) {
			req->op = BIOQ_OP_READ;
			req->offset = 512 * bioq_random_below(&random, places);
			req->bytes = 512 * (1 + bioq_random_below(&random, 16));
		}
		bioq_sched_submit(sched, req, 0);
		plain_insert(&plain, req, batch_size);
		if (policy == BIOQ_POLICY_FIFO)
			plain.sorted_from = plain.length;
		if (bioq_random_below(&random, 500) == 0)
			depth = bioq_random_below(&random,
						  QUEUED_MAX >> bioq_random_below(&random, 8));
		while (plain.length > depth)
			serve_one(sched, &plain);
	}
	while (plain.length)
		serve_one(sched, &plain);
	assert_null(bioq_sched_next(sched, 0));
	bioq_tenant_free(tenant);
	bioq_sched_free(sched);
}

static void bioq_sends_in_the_order_of_its_rules(void **state)
{
	static const uint64_t batch_sizes[] = { 0, 1, 7, 128, 500 };

	for (unsigned trial = 0; trial < 50; trial++)
		compare(BIOQ_POLICY_BIOQ, batch_sizes[trial % ARRAY_SIZE(batch_sizes)],
			scenario_seed() * 1000 + trial);
}

static void fifo_sends_in_arrival_order(void **state)
{
	compare(BIOQ_POLICY_FIFO, 128, scenario_seed());
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(bioq_sends_in_the_order_of_its_rules),
		cmocka_unit_test(fifo_sends_in_arrival_order),
	};

	return cmocka_run_group_tests(tests, nullptr, nullptr);
}
