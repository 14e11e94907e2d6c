/*
 * What an earlier daemon's device means for an export:
 *
 *   the same token                          it is the export's: adopt it
 *   its name and path, but another disk     its disk is gone: fail its I/O
 *   its disk, and its name or its sectors   refuse: a file system may still be mounted there, and
 *                                           would resume on top of what we had written
 *   anything else                           another export's, or another daemon's
 *
 * The caller has the drive open exclusively, which is the fence: the old daemon's writes have
 * completed before any request is sent again.
 */
#include "daemon/export/ublk/recovery.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "daemon/engine/client.h"
#include "daemon/event/log.h"
#include "daemon/export/ublk/attributes.h"

/* Deep enough for a read to find a tag behind a flood of writes. */
constexpr uint16_t QUEUE_DEPTH = 1024;
static_assert(QUEUE_DEPTH <= LOOP_RING_ENTRIES);

/* The driver pauses a dead daemon's device within milliseconds.  If that daemon held every tag it
 * takes the device's io_timeout, which somebody may have put back to 30 s. */
constexpr uint64_t PAUSE_WAIT_DEAD_NS = 40 * NS_PER_S;
constexpr uint64_t PAUSE_WAIT_ALIVE_NS = 5 * NS_PER_S;
constexpr int PAUSE_POLL_US = 10000;

struct search {
	struct ublk_control *control;
	const struct ublk_label *wanted;
	bool shared;
	struct ublksrv_ctrl_dev_info *match;
	struct bioq_error *error;
};

/* Sleeps a little, unless it is time to stop waiting for the device's daemon to be gone. */
static bool keep_waiting(const struct ublksrv_ctrl_dev_info *info, uint64_t since_ns)
{
	bool alive = info->ublksrv_pid > 0 && kill(info->ublksrv_pid, 0) == 0;

	if (monotonic_ns() - since_ns > (alive ? PAUSE_WAIT_ALIVE_NS : PAUSE_WAIT_DEAD_NS))
		return false;
	usleep(PAUSE_POLL_US);
	return true;
}

static bool is_served(struct ublk_control *control, const struct ublk_entry *entry)
{
	struct ublksrv_ctrl_dev_info info = entry->info;
	uint64_t since_ns = monotonic_ns();

	while (info.state == UBLK_S_DEV_LIVE && keep_waiting(&info, since_ns))
		if (ublk_command(control, UBLK_U_CMD_GET_DEV_INFO, info.dev_id, &info,
				 sizeof(info)))
			break;
	return info.state == UBLK_S_DEV_LIVE;
}

static int fail_if_orphan(const struct ublk_entry *entry, void *context)
{
	const struct search *search = context;
	const struct ublk_label *old = &entry->label;
	const struct ublk_label *wanted = search->wanted;

	if (strcmp(old->export, wanted->export) != 0 || strcmp(old->path, wanted->path) != 0 ||
	    strcmp(old->identity, wanted->identity) == 0 || is_served(search->control, entry))
		return 0;
	log_line(LOG_ERR, "export \"%s\": the disk behind %s is gone from %s, so its I/O now fails",
		 old->export, ublk_block_path(entry->info.dev_id).text, old->path);
	return ublk_remove(search->control, entry->info.dev_id, search->error);
}

int ublk_fail_orphan(struct ublk_control *control, const struct ublk_label *label,
		     struct bioq_error *error)
{
	struct search search = { .control = control, .wanted = label, .error = error };

	return ublk_for_each(control, fail_if_orphan, &search, error);
}

static int find_match(const struct ublk_entry *entry, void *context)
{
	const struct search *search = context;

	if (entry->info.ublksrv_flags != ublk_token(search->wanted))
		return 0;

	/* Its daemon died while making or removing it. */
	if (entry->info.state == UBLK_S_DEV_DEAD)
		return ublk_remove(search->control, entry->info.dev_id, search->error);
	*search->match = entry->info;
	return 0;
}

static bool clashes(const struct ublk_label *old, const struct ublk_label *wanted, bool shared)
{
	bool overlaps = old->offset_bytes < wanted->offset_bytes + wanted->size_bytes &&
			wanted->offset_bytes < old->offset_bytes + old->size_bytes;

	if (strcmp(old->identity, wanted->identity) != 0)
		return false;
	return strcmp(old->export, wanted->export) == 0 ||
	       (overlaps && !shared && !old->read_only && !wanted->read_only);
}

static int refuse_if_clashing(const struct ublk_entry *entry, void *context)
{
	const struct search *search = context;
	const struct ublk_label *old = &entry->label;
	const struct ublk_path path = ublk_block_path(entry->info.dev_id);

	if (entry->info.state == UBLK_S_DEV_DEAD || !clashes(old, search->wanted, search->shared))
		return 0;
	return bioq_fail(
		search->error, -EEXIST,
		"%s is still this disk's export \"%s\" (offset %ju, size %ju, %s); restore those settings to resume it, or run \"bioqctl devices remove %s\"",
		path.text, old->export, (uintmax_t)old->offset_bytes, (uintmax_t)old->size_bytes,
		old->read_only ? "read-only" : "writable", path.text);
}

static int resolve_conflict(const struct ublk_entry *entry, void *context)
{
	int code = refuse_if_clashing(entry, context);

	return code ? code : fail_if_orphan(entry, context);
}

int ublk_refuse_clash(struct ublk_control *control, const struct ublk_label *label, bool shared,
		      struct bioq_error *error)
{
	struct search search = { control, label, shared, .error = error };

	return ublk_for_each(control, refuse_if_clashing, &search, error);
}

/* Returns the descriptor, or a negative errno. */
static int open_char_device(uint32_t id)
{
	int fd = open(sysfs_path("/dev/ublkc%u", id).text, O_RDWR | O_CLOEXEC);
	return fd < 0 ? -errno : fd;
}

static int begin_recovery(struct ublk_control *control, uint32_t id)
{
	int code = ublk_command(control, UBLK_U_CMD_START_USER_RECOVERY, id, nullptr, 0);

	/* -EINVAL: a daemon began the recovery and died, and we can go on from there. */
	return code && code != -EINVAL ? code : open_char_device(id);
}

static int adopt(struct ublk_control *control, const struct ublksrv_ctrl_dev_info *info,
		 const struct ublk_label *label, struct ublk_acquired *acquired,
		 struct bioq_error *error)
{
	const struct ublk_path path = ublk_block_path(info->dev_id);
	uint64_t since_ns = monotonic_ns();
	int fd;

	while ((fd = begin_recovery(control, info->dev_id)) == -EBUSY &&
	       keep_waiting(info, since_ns))
		continue;
	if (fd == -EBUSY)
		return bioq_fail(error, fd, "%s still belongs to process %d; stop that first",
				 path.text, info->ublksrv_pid);
	if (fd < 0)
		return bioq_fail(error, fd, "cannot take over %s: %s", path.text, strerror(-fd));

	/* Its users are waiting, so go on even without a label. */
	if (ublk_label_write(info->dev_id, label, error))
		log_line(LOG_WARNING, "%s", error->text);
	*acquired = (struct ublk_acquired){ info->dev_id, fd, info->queue_depth, true };
	return 0;
}

static int add(struct ublk_control *control, const struct export_spec *export,
	       const struct ublk_label *label, struct ublk_acquired *acquired,
	       struct bioq_error *error)
{
	struct ublksrv_ctrl_dev_info info = {
		.nr_hw_queues = 1,
		.queue_depth = QUEUE_DEPTH,
		.max_io_buf_bytes = IO_BYTES_MAX,
		.dev_id = UBLK_NO_DEVICE,
		.flags = UBLK_NEEDED_FEATURES,
		.ublksrv_flags = ublk_token(label),
	};
	struct bioq_error ignored;
	int code = ublk_add(control, &info, error);
	int fd = -1;

	if (code)
		return code;
	code = ublk_set_geometry(control, info.dev_id, export, error);
	if (!code)
		code = ublk_label_write(info.dev_id, label, error);
	if (!code && (fd = open_char_device(info.dev_id)) < 0)
		code = bioq_fail(error, fd,
				 "cannot open /dev/ublkc%u: %s; bioqd needs the host's /dev",
				 info.dev_id, strerror(-fd));
	if (code)
		ublk_remove(control, info.dev_id, &ignored);
	else
		*acquired = (struct ublk_acquired){ info.dev_id, fd, info.queue_depth, false };
	return code;
}

int ublk_acquire(struct ublk_control *control, const struct export_spec *export,
		 const struct ublk_label *label, bool shared, struct ublk_acquired *acquired,
		 struct bioq_error *error)
{
	struct ublksrv_ctrl_dev_info match = { .dev_id = UBLK_NO_DEVICE };
	struct search search = { control, label, shared, &match, error };
	int code = ublk_for_each(control, find_match, &search, error);

	if (code)
		return code;
	if (match.dev_id != UBLK_NO_DEVICE)
		return adopt(control, &match, label, acquired, error);
	code = ublk_for_each(control, resolve_conflict, &search, error);
	return code ? code : add(control, export, label, acquired, error);
}
