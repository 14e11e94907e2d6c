/* constants.h - the policy's numbers that are neither measured nor set by the user.
 *
 * Where it can be, a time is given in seeks (the measured positioning time) or as a part of a
 * setting, so that it follows the drive and the user.
 */
#pragma once

#include "lib/base.h"

/* Reading through a gap this long takes about as long as a seek would. */
constexpr uint64_t RUN_GAP_BYTES = 2 * MIB;
/* No drive reads further ahead. */
constexpr uint64_t READ_AHEAD_BYTES_MAX = 8 * MIB;
/* A run this long is a stream.  A photo is over before that, and stays in the flow it began in. */
constexpr uint64_t STREAM_BYTES_MIN = 16 * MIB;
/* A stream ends after this pause, which is longer than a video player's. */
constexpr uint64_t STREAM_TIMEOUT_NS = 5 * NS_PER_S;
/* A request is dense, or clustered, if enough recent runs lie within these distances of it. */
constexpr uint64_t DENSE_BYTES = 128 * MIB;
constexpr uint64_t CLUSTERED_BYTES = 8 * GIB;
constexpr unsigned NEIGHBOURS_MIN = 4;
constexpr uint64_t NEIGHBOUR_TIMEOUT_NS = 250 * NS_PER_MS;
/* Metadata and database pages are small; Linux reads ahead in large requests. */
constexpr uint64_t MEDIUM_BYTES = 32 * KIB;
constexpr uint64_t LARGE_BYTES = 128 * KIB;
/* How many requests a flow's habits are averaged over. */
constexpr double HABIT_REQUESTS = 16;

/* A light flow's credit covers a program's start.  A bulk flow gets only a few seeks. */
constexpr uint64_t CREDIT_MAX_NS = 2 * NS_PER_S;
constexpr uint64_t BULK_CREDIT_MAX_SEEKS = 6;
/* Cached writes use credit this much faster, so that a light flow cannot fill the cache. */
constexpr uint64_t WRITE_CREDIT_FACTOR = 16;
/* Someone with more requests outstanding is after throughput. */
constexpr unsigned LIGHT_DEPTH_MAX = 8;
/* Other flows are restrained for this long after a light request: a person's pause for thought. */
constexpr uint64_t PROTECTION_NS = 10 * NS_PER_S;

/* A light request may find this part of latency_target in the drive ahead of it: two seeks. */
constexpr double BUDGET_PER_TARGET = 0.22;
/* Where seeks are short, the firmware needs this many commands to beat the platter's rotation. */
constexpr unsigned DENSE_DEPTH_MIN = 6;
/* Below this, the cost of a command begins to show. */
constexpr uint64_t PIECE_BYTES_MIN = 128 * KIB;
/* While others want the drive, zeroes and trims go in pieces that take a seek or two. */
constexpr uint64_t ZERO_PIECE_BYTES = 4 * MIB;
constexpr uint64_t TRIM_PIECE_BYTES = 64 * MIB;
/* Small adjacent requests wait behind this many commands, and are merged meanwhile. */
constexpr unsigned MERGING_DEPTH = 4;
/* Bulk flows get a tenth more than stream_floor, for the seeks that start their slices. */
constexpr double FLOOR_MARGIN = 1.1;
/* A request goes at once when it is this many times max_wait old: 15 s by default, which is half
 * the timeout of the kernel's NBD client. */
constexpr uint64_t DEADLINE_PER_MAX_WAIT = 3;

/* How far paced writes may lead the platter. */
constexpr int64_t WRITE_LEAD_NS = 5 * NS_PER_MS;
/* Paced writes are slowed by these margins, and by a bounded factor if that is not enough.  A cache
 * that is less full has less to sort, so scattered writes need the wider margin. */
constexpr double BYTE_MARGIN = 1.04;
constexpr double JUMP_MARGIN = 1.25;
constexpr double SLOWDOWN_MAX = 1.5;
/* Pacing is lifted after so many light requests or so long, to measure the drive afresh.  That
 * costs a few slow requests, which must stay well under 1%. */
constexpr unsigned PACED_REQUESTS_MAX = 1000;
constexpr uint64_t PACED_NS_MAX = 300 * NS_PER_S;
/* One sample of what writes cost; how long the largest cache takes to fill; and the most that is
 * believed of its backlog. */
constexpr int64_t WRITE_SAMPLE_NS = 200 * NS_PER_MS;
constexpr int64_t CACHE_FILL_NS = NS_PER_S;
constexpr int64_t WRITE_BACKLOG_MAX_NS = 400 * NS_PER_MS;

/* Where the estimates start. */
constexpr uint64_t TYPICAL_POSITIONING_NS = 12 * NS_PER_MS;
constexpr uint64_t TYPICAL_BYTES_PER_S = 200'000'000;
/* The fastest disks average four times this, even with a full queue to choose from. */
constexpr uint64_t NONROT_POSITIONING_NS = 500 * NS_PER_US;
/* A completion that took this long was a spin-up or an error recovery, and is nobody's fault. */
constexpr uint64_t STALL_NS = 500 * NS_PER_MS;
