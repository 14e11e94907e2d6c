/* filter.h - which drives, exports and requests a command is about. */
#pragma once

#include <json.h>

#include "daemon/core/daemon.h"
#include "daemon/stats/trace_ring.h"

constexpr int FILTER_GLOB_SIZE = 256;

struct filter {
	char drive[FILTER_GLOB_SIZE]; /* empty: any */
	char export[FILTER_GLOB_SIZE];
	struct record_filter records;
};

/* Reads "drive", "export", "ops", "slower_than_us" and "scattered", each optional.  A name that
 * matches nothing is an error. */
[[nodiscard]] int filter_read(struct filter *filter, const struct daemon *daemon,
			      struct json_object *request, struct bioq_error *error);

bool filter_matches_export(const struct filter *filter, const struct export *export);
bool filter_matches_drive(const struct filter *filter, const struct daemon *daemon,
			  const struct drive *drive);
