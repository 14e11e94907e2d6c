/* decisions.c - what the scheduler costs a request, with ever more of them waiting. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "lib/random.h"
#include "lib/sched/sched.h"

enum {
	DEPTH_MIN = 16,
	DEPTH_MAX = 65536,
	MEASURED_REQUESTS = 500000,

	/* Over the growth of log n.  The deepest queues no longer fit the processor's cache. */
	ALLOWANCE = 3,
};

struct load {
	struct bioq_sched *sched;
	uint64_t random, now_ns, done_count;
};

static void submit(void *context, struct bioq_req *req)
{
	struct load *load = context;

	req->op = bioq_random_below(&load->random, 4) ? BIOQ_OP_READ : BIOQ_OP_WRITE;
	req->bytes = 4 * KIB;
	req->offset = bioq_random_below(&load->random, 16 * TIB / req->bytes) * req->bytes;
	load->done_count++;
	bioq_sched_submit(load->sched, req, load->now_ns);
}

/* Each command takes 5 ms, so that the drive counts as a disk. */
static void serve(struct load *load, uint64_t request_count)
{
	for (load->done_count = 0; load->done_count < request_count;) {
		struct bioq_cmd *cmd = bioq_sched_next(load->sched, load->now_ns);

		load->now_ns += 5 * NS_PER_MS;
		if (cmd)
			bioq_sched_complete(load->sched, cmd, 0, load->now_ns);
	}
}

static double ns_per_request(enum bioq_policy_id policy, unsigned depth)
{
	static struct bioq_req requests[DEPTH_MAX];
	struct load load = { .random = 1 };
	struct bioq_drive_settings drive;
	struct bioq_export_settings export;

	bioq_drive_settings_init(&drive);
	bioq_export_settings_init(&export);
	drive.policy = policy;
	drive.batch_size = 0; /* all that wait are sorted together */
	load.sched = bioq_sched_new(&drive,
				    &(struct bioq_device_limits){
					    .sector_bytes = 512, .depth = 1, .command_bytes = MIB },
				    &(struct bioq_sched_hooks){ .done = submit, .context = &load });

	struct bioq_tenant *tenant = load.sched ? bioq_tenant_new(load.sched, 1, &export) : nullptr;

	if (!tenant)
		abort();
	for (unsigned i = 0; i < depth; i++) {
		requests[i].tenant = tenant;
		submit(&load, &requests[i]);
	}
	serve(&load, depth);

	clock_t start = clock();

	serve(&load, MEASURED_REQUESTS);

	double ns = (double)(clock() - start) * NS_PER_S / CLOCKS_PER_SEC;

	bioq_sched_free(load.sched);
	return ns / MEASURED_REQUESTS;
}

int main(void)
{
	double growth_limit = ALLOWANCE * log(DEPTH_MAX) / log(DEPTH_MIN);
	int status = 0;

	printf("%-9s", "ns at");
	for (unsigned depth = DEPTH_MIN; depth <= DEPTH_MAX; depth *= 4)
		printf("%7u", depth);
	printf("  growth (at most %.0f)\n", growth_limit);
	for (unsigned policy = 0; policy < BIOQ_POLICY_COUNT; policy++) {
		double first_ns = 0, ns = 0;

		printf("%-9s", bioq_policy_name(policy));
		for (unsigned depth = DEPTH_MIN; depth <= DEPTH_MAX; depth *= 4) {
			ns = ns_per_request(policy, depth);
			first_ns = depth == DEPTH_MIN ? ns : first_ns;
			printf("%7.0f", ns);
		}
		printf("  %.1f\n", ns / first_ns);
		status |= ns / first_ns > growth_limit;
	}
	return status;
}
