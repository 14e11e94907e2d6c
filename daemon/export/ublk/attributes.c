#include "daemon/export/ublk/attributes.h"

#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "daemon/engine/client.h"
#include "daemon/event/log.h"
#include "lib/settings/units.h"

/* Longer ranges come in pieces, so that no one request keeps overlapping ones waiting for long. */
static constexpr uint64_t TRIM_BYTES_MAX = GIB;
static constexpr uint64_t ZERO_BYTES_MAX = 32 * MIB;

/* Throttling keeps writeback from taking every tag, which would leave reads waiting in the kernel,
 * where bioqd cannot see them.  This is the kernel's figure for a hard disk.  Its 2 ms for other
 * devices would starve the many hard disks that do not report themselves as rotational. */
static constexpr int WRITEBACK_LATENCY_US = 75000;

/* A live daemon's requests never time out.  This is only how soon the driver notices a dead one
 * that held every tag. */
static constexpr int IO_TIMEOUT_MS = 500;

static uint8_t shift_of(uint32_t power_of_two)
{
	return (uint8_t)(ffs((int)power_of_two) - 1);
}

static uint32_t largest_request_bytes(const struct backend_info *info)
{
	uint64_t page_bytes = (uint64_t)getpagesize();
	uint64_t bytes = info->max_request_bytes ? info->max_request_bytes : IO_BYTES_MAX;

	return (uint32_t)MAX(round_down(MIN(bytes, IO_BYTES_MAX), page_bytes), page_bytes);
}

int ublk_set_geometry(struct ublk_control *control, uint32_t id, const struct export_spec *export,
		      struct bioq_error *error)
{
	const struct backend_info *info = &export->info;
	uint32_t physical_bytes = MAX(info->physical_sector_bytes, info->sector_bytes);
	struct ublk_params params = {
		.len = sizeof(params),
		.types = UBLK_PARAM_TYPE_BASIC | (export->read_only ? 0 : UBLK_PARAM_TYPE_DISCARD),
	};

	/* Always with a cache, so that flushes come: the drive's may be turned on at any time. */
	params.basic = (struct ublk_param_basic){
		.attrs = UBLK_ATTR_VOLATILE_CACHE | UBLK_ATTR_FUA |
			 (export->read_only ? UBLK_ATTR_READ_ONLY : 0) |
			 (info->rotational ? UBLK_ATTR_ROTATIONAL : 0),
		.logical_bs_shift = shift_of(info->sector_bytes),
		.physical_bs_shift = shift_of(physical_bytes),
		.io_min_shift = shift_of(physical_bytes),
		.io_opt_shift = shift_of(physical_bytes),
		.max_sectors = largest_request_bytes(info) / UBLK_SECTOR_BYTES,
		.dev_sectors = export->size_bytes / UBLK_SECTOR_BYTES,
	};
	params.discard = (struct ublk_param_discard){
		.discard_granularity = MAX(info->trim_granularity_bytes, info->sector_bytes),
		.max_discard_sectors = info->can_trim ? TRIM_BYTES_MAX / UBLK_SECTOR_BYTES : 0,
		.max_write_zeroes_sectors =
			info->can_fast_zero ? ZERO_BYTES_MAX / UBLK_SECTOR_BYTES : 0,
		.max_discard_segments = 1,
	};

	int code = ublk_command(control, UBLK_U_CMD_SET_PARAMS, id, &params, sizeof(params));
	if (code)
		return bioq_fail(error, code, "the ublk driver refuses the drive's geometry: %s",
				 strerror(-code));
	return 0;
}

/* A kernel built without a feature has no file for it, and needs no setting. */
static void tune(uint32_t id, const char *name, const char *value)
{
	int code = sysfs_write(AT_FDCWD, ublk_sysfs_path(id, name).text, value);

	if (code && code != -ENOENT)
		log_line(LOG_WARNING, "cannot set %s to %s: %s; is /sys read-only?",
			 ublk_sysfs_path(id, name).text, value, strerror(-code));
}

static void tune_number(uint32_t id, const char *name, uint64_t number)
{
	tune(id, name, bioq_exact_count(number).text);
}

/* A change of scheduler resets the other two. */
static void disable_scheduler(uint32_t id, unsigned depth)
{
	tune(id, "queue/scheduler", "none");
	tune_number(id, "queue/wbt_lat_usec", WRITEBACK_LATENCY_US);

	/* With one tag always idle, the driver notices the daemon's death at once. */
	tune_number(id, "queue/nr_requests", depth - 1);
}

void ublk_tune_queue(uint32_t id, unsigned depth, const struct export_spec *export)
{
	disable_scheduler(id, depth);
	tune_number(id, "queue/io_timeout", IO_TIMEOUT_MS);
	if (export->info.read_ahead_bytes)
		tune_number(id, "queue/read_ahead_kb", export->info.read_ahead_bytes / KIB);
}

void ublk_hold_scheduler(uint32_t id, unsigned depth)
{
	const struct sysfs_text path = ublk_sysfs_path(id, "queue/scheduler");

	if (strcmp(sysfs_read_choice(AT_FDCWD, path.text).text, "none") != 0 &&
	    access(path.text, W_OK) == 0)
		disable_scheduler(id, depth);
}
