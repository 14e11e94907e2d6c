/* top.h - the state of `bioqctl top`. */
#pragma once

#include "ctl/live/query.h"
#include "lib/stats/histogram.h"

constexpr int TOP_HISTORY = 256; /* intervals */

struct top_drive {
	const char *name;	    /* in `status` */
	size_t position;	    /* in the configuration */
	struct json_object *status; /* its entries in the latest replies */
	struct json_object *stats;  /* may be nullptr */
	double sort_key;

	/* Requests by total time, for the latest interval first. */
	uint32_t heat_map[TOP_HISTORY][BIOQ_BANDS];
};

enum top_order {
	TOP_BY_CONFIGURATION,
	TOP_BY_BUSY,
	TOP_BY_LATENCY,
	TOP_ORDER_COUNT,
};

struct top {
	uint64_t interval_ns;
	struct bioq_error error; /* empty while bioqd answers */
	struct json_object *status;
	struct json_object *stat;
	struct top_drive *drives; /* in the order shown */
	size_t drive_count;

	enum top_order order;
	size_t selected;
	size_t first_shown;
	size_t first_export_shown;
	bool detail_view; /* the selected drive fills the screen */
	bool one_column;  /* even if the drives do not fit */
};

/* Reads and writes together; the p99 is the worse of the two. */
struct top_traffic {
	double requests_per_s;
	double bytes_per_s;
	uint64_t p99_ns;
};

/* `op` is "read", "write", or nullptr for both. */
struct top_traffic top_traffic_of(struct json_object *stats, const char *op);

void top_draw(struct top *top);
