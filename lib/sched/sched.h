/* sched.h - decides what one drive sees, and when.
 *
 *   submit() -> classifier -> cap -> overlap gate -> dispatcher -> next() ... complete() -> done
 *
 * The scheduler does no I/O, reads no clock and allocates only when it or a tenant is made, so
 * the daemon, the simulator and `bioqctl replay` all run this one copy.  All calls come from one
 * thread, with times that never go back.
 */
#pragma once

#include "lib/sched/request.h"
#include "lib/settings/settings.h"

constexpr unsigned BIOQ_CMD_SEGMENTS_MAX = 32;

/* The part of a request that one command carries. */
struct bioq_segment {
	struct bioq_req *req;
	uint64_t skip_bytes; /* from the request's start */
	uint64_t bytes;
};

/* One operation for the drive: a request, a piece of one, or adjacent ones merged.  A read or
 * write that is not aligned to sectors always goes whole and alone. */
struct bioq_cmd {
	enum bioq_op op;
	unsigned flags;
	uint64_t offset;
	uint64_t bytes;
	unsigned slot; /* below BIOQ_DRIVE_DEPTH_MAX, and unique among the commands outstanding */
	unsigned segment_count;
	struct bioq_segment segments[BIOQ_CMD_SEGMENTS_MAX];
};

constexpr int BIOQ_PARK = 1;

struct bioq_sched_hooks {
	/* Required.  The request is finished, and is the submitter's again.  It may submit. */
	void (*done)(void *context, struct bioq_req *req);

	/* Optional.  The request is about to go to the drive.  Returns 0; or an error to fail it
	 * with; or BIOQ_PARK, which sets it aside until bioq_sched_resume(), with its place among
	 * overlapping requests kept. */
	int (*prepare)(void *context, struct bioq_req *req);

	void *context;
};

/* What the device says of itself.  All else is measured. */
struct bioq_device_limits {
	uint32_t sector_bytes;
	uint32_t depth;			 /* used unless drive_depth is set */
	uint64_t command_bytes;		 /* reads and writes are merged up to this */
	bool fast_zero;			 /* it can zero a range without writing it */
	uint64_t second_actuator_offset; /* where a second set of heads takes over; 0: none */
};

struct bioq_sched;

/* nullptr without memory.  Free it with no request inside and no tenant left. */
struct bioq_sched *bioq_sched_new(const struct bioq_drive_settings *settings,
				  const struct bioq_device_limits *limits,
				  const struct bioq_sched_hooks *hooks);
void bioq_sched_free(struct bioq_sched *sched);

/* Live changes.  A new policy requeues what waits, in arrival order. */
void bioq_sched_configure(struct bioq_sched *sched, const struct bioq_drive_settings *settings,
			  uint64_t now_ns);

/* For a new device behind the scheduler, with no request inside. */
void bioq_sched_set_limits(struct bioq_sched *sched, const struct bioq_device_limits *limits);

/* A tenant is an export, as the scheduler sees it.  `id` is unique, not 0, and names it in timings.
 * nullptr without memory.  Free it with none of its requests inside. */
struct bioq_tenant *bioq_tenant_new(struct bioq_sched *sched, uint32_t id,
				    const struct bioq_export_settings *settings);
void bioq_tenant_free(struct bioq_tenant *tenant);
void bioq_tenant_configure(struct bioq_tenant *tenant, const struct bioq_export_settings *settings,
			   uint64_t now_ns);

/* Holds `req` until the done hook returns it.  Cannot fail.  Only a flush may be empty. */
void bioq_sched_submit(struct bioq_sched *sched, struct bioq_req *req, uint64_t now_ns);

/* Queues a parked request again. */
void bioq_sched_resume(struct bioq_sched *sched, struct bioq_req *req, uint64_t now_ns);

/* Fails `req` with `error`, unless some of it has gone to the drive; says which.  The done hook
 * gets it from inside the next bioq_sched_next(). */
bool bioq_sched_cancel(struct bioq_sched *sched, struct bioq_req *req, int error, uint64_t now_ns);

/* The next command to send, or nullptr.  Call it until nullptr after any other call here, and again
 * at bioq_sched_wake_ns(). */
struct bioq_cmd *bioq_sched_next(struct bioq_sched *sched, uint64_t now_ns);

/* When next() may have a command though nothing else happens, or BIOQ_NEVER. */
uint64_t bioq_sched_wake_ns(const struct bioq_sched *sched);

/* The drive has answered `cmd`.  If a merged command failed, its requests are sent again singly,
 * so that the error reaches only those it concerns. */
void bioq_sched_complete(struct bioq_sched *sched, struct bioq_cmd *cmd, int error,
			 uint64_t now_ns);

/* The state of a whole drive, or of one tenant. */
struct bioq_load {
	uint64_t busy_ns;	 /* drive time used, ever */
	uint64_t waiting;	 /* requests not yet sent */
	uint64_t in_drive;	 /* requests sent and not answered */
	uint64_t oldest_wait_ns; /* age of the oldest request not yet answered */
};

struct bioq_sched_report {
	struct bioq_load load;
	uint32_t depth_limit;

	/* Learned from completions; 0 until known. */
	uint64_t positioning_ns;
	uint64_t positioning_samples;
	uint64_t bytes_per_s;
	uint32_t useful_depth;
	bool seekless;
};

struct bioq_stream_report {
	enum bioq_op op;
	uint64_t offset; /* on the drive: where it has got to */
	uint64_t moved_bytes;
	uint64_t age_ns;
	uint64_t waiting;
};

constexpr unsigned BIOQ_STREAMS_MAX = 64; /* told apart in one tenant */

void bioq_sched_report(const struct bioq_sched *sched, struct bioq_sched_report *report,
		       uint64_t now_ns);
void bioq_tenant_report(const struct bioq_tenant *tenant, struct bioq_load *load, uint64_t now_ns);

/* Lists the tenant's active streams, and returns how many. */
unsigned bioq_tenant_streams(const struct bioq_tenant *tenant,
			     struct bioq_stream_report streams[BIOQ_STREAMS_MAX], uint64_t now_ns);
