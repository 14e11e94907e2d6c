/* filter.h - which drives, exports and requests a command is about. */
#pragma once

#include <json.h>

#include "daemon/daemon.h"
#include "lib/stats/record.h"

enum {
	FILTER_GLOB_SIZE = 256
};

struct record_filter {
	unsigned ops; /* a bit for each */
	uint64_t at_least_ns;
	bool scattered_only;
};

struct filter {
	char drive[FILTER_GLOB_SIZE]; /* empty: any */
	char export[FILTER_GLOB_SIZE];
	struct record_filter records;
};

/* Reads "drive", "export", "ops", "slower_than_us" and "scattered", each optional.  A name that
 * matches nothing is an error. */
int filter_read(struct filter *filter, const struct daemon *daemon, struct json_object *request,
		struct bioq_error *error);

bool filter_takes_export(const struct filter *filter, const struct export *export);
bool filter_takes_drive(const struct filter *filter, const struct daemon *daemon,
			const struct drive *drive);

static inline bool filter_takes_record(const struct record_filter *filter,
				       const struct bioq_record *record)
{
	return filter->ops & 1U << record->op && bioq_total_ns(record) >= filter->at_least_ns &&
	       !(filter->scattered_only && record->timing.in_stream);
}
