/* job.h - a job in the manner of fio's, and the ranges that it asks for. */
#pragma once

#include "lib/sched/request.h"

enum pattern {
	SEQUENTIAL,
	SCATTERED,
	RAGGED, /* ascending, with gaps, and slightly out of order */
	BACKWARD,
};

/* What a job may expect of the scheduler. */
enum role {
	BULK,  /* greedy: it takes all that it can get */
	BUSY,  /* a greedy user, such as a log that flushes without pause */
	PACED, /* bulk work with a rate of its own */
	LIGHT, /* open-loop and small, or a chain of dependent reads with long pauses */
};

/* fio's names are in brackets. */
/* NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): ordered for the reader */
struct job {
	enum bioq_op op;
	enum pattern pattern;
	uint64_t bytes;
	unsigned depth; /* of each worker; 0 means 1 */
	unsigned export;
	const char *name;
	enum role role;
	unsigned workers; /* 0 means 1 [numjobs] */

	/* Where.  Fractions are of the drive. */
	double from;	     /* [offset] */
	double stride;	     /* from one worker's start to the next one's [offset_increment] */
	double span;	     /* 0: to the end of the drive [size] */
	uint64_t span_bytes; /* the same in bytes */
	uint64_t min_bytes;  /* not 0: sizes vary from this up to `bytes` [bsrange] */
	uint64_t gap_bytes;  /* skipped after each request [read:N] */
	unsigned run_count;  /* SCATTERED: requests in sequence after each jump [randread:N] */
	uint64_t zone_bytes; /* SCATTERED: it stays in one zone of this size [zonerange] ... */
	unsigned zone_count; /* ... for this many requests, and moves to the next [zonesize] */
	double copy_by;	     /* not 0: what is read is then written this much further on */

	/* When. */
	uint64_t think_ns; /* between an answer and the next request */
	double per_s;	   /* of each worker, at random moments; 0: as fast as it can */
	bool steady;	   /* ... or at even intervals */
	bool fua;
	bool flushes;	      /* after each request, which counts in its latency [fsync=1] */
	unsigned burst_count; /* after this many it waits for all answers [thinktime_blocks] ... */
	bool burst_flushes;   /* ... then flushes [fsync=N] ... */
	uint64_t burst_pause_ns; /* ... and then pauses [thinktime] */
	uint64_t on_ns, off_ns;	 /* not 0: it runs and stops by turns ... */
	uint64_t phase_ns;	 /* ... and is this far into its cycle at time 0 */
};

/* Where one worker has got to. */
struct cursor {
	uint64_t random;
	uint64_t first_offset, span_bytes;
	uint64_t position;  /* from first_offset */
	uint64_t postponed; /* RAGGED: a position that was passed over, or 0 */
	uint64_t count;
};

void cursor_init(struct cursor *cursor, const struct job *job, unsigned worker,
		 uint64_t drive_bytes, uint64_t seed);

/* Gives `req` the offset and size of the worker's next request. */
void cursor_next(struct cursor *cursor, const struct job *job, struct bioq_req *req);

/* The first moment from at_ns on at which the job is not stopped. */
uint64_t job_running_ns(const struct job *job, uint64_t at_ns);
