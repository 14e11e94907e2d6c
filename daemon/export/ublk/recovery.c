/*
 * What an earlier daemon's device means for an export:
 *
 *   the same token and the same disk        it is the export's: adopt it
 *   its name and path, but another disk     its disk is gone: fail its I/O.  But if the path has
 *                                           only moved to a disk with the same WWID, refuse
 *   its disk, and its name or its sectors   refuse: a file system may still be mounted there, and
 *                                           would resume on top of what we had written
 *   anything else                           another export's, or another daemon's
 *
 * The caller has the drive open exclusively, which is the fence: the old daemon's writes have
 * completed before any request is sent again.
 */
#include "daemon/export/ublk/recovery.h"

#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "daemon/engine/client.h"
#include "daemon/event/log.h"
#include "daemon/export/ublk/attributes.h"
#include "os/disk.h"

/* Deep enough for a read to find a tag behind a flood of writes. */
static constexpr uint16_t QUEUE_DEPTH = 1024;
static_assert(QUEUE_DEPTH <= LOOP_RING_ENTRIES);

/* The driver pauses a dead daemon's device within milliseconds.  If that daemon held every tag it
 * takes the device's io_timeout, which somebody may have put back to 30 s. */
static constexpr uint64_t PAUSE_WAIT_DEAD_NS = 40 * NS_PER_S;
static constexpr uint64_t PAUSE_WAIT_ALIVE_NS = 5 * NS_PER_S;
static constexpr int PAUSE_POLL_US = 10000;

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

/* The sequence number of the disk that the device was serving; 0 if that cannot be told.
 *
 * If the label does not say, its path does, provided that the disk there was attached before the
 * device was made: the kernel numbers both from one counter. */
static uint64_t diskseq_behind(const struct ublk_entry *entry, const struct ublk_label *wanted)
{
	const struct ublk_label *old = &entry->label;

	if (old->attachment.diskseq)
		return old->attachment.diskseq;

	uint64_t diskseq = *old->path ? disk_sequence(old->path) : wanted->attachment.diskseq;

	return diskseq < disk_sequence(ublk_block_path(entry->info.dev_id).text) ? diskseq : 0;
}

/* For a device whose disk had the same WWID as the wanted one. */
static bool is_same_disk(const struct ublk_entry *entry, const struct ublk_label *wanted)
{
	return (entry->label.attachment.trust == WWID_UNIQUE &&
		wanted->attachment.trust == WWID_UNIQUE) ||
	       diskseq_behind(entry, wanted) == wanted->attachment.diskseq;
}

static int fail_if_orphan(struct ublk_control *control, const struct ublk_entry *entry,
			  const struct ublk_label *wanted, struct bioq_error *error)
{
	const struct ublk_label *old = &entry->label;
	const struct sysfs_text path = ublk_block_path(entry->info.dev_id);
	bool same_wwid = strcmp(old->identity, wanted->identity) == 0;

	if (strcmp(old->export, wanted->export) != 0 || strcmp(old->path, wanted->path) != 0 ||
	    (same_wwid && is_same_disk(entry, wanted)) || is_served(control, entry))
		return 0;
	if (same_wwid && disk_is_attached(old->attachment.diskseq))
		return bioq_fail(
			error, -EEXIST,
			"%s now leads to another disk with the same WWID, so %s stays paused; name its disk by /dev/disk/by-path, or run \"bioqctl devices remove %s\"",
			old->path, path.text, path.text);
	log_line(LOG_ERR,
		 "export \"%s\": the disk behind %s is gone from %s%s, so its I/O now fails",
		 old->export, path.text, old->path,
		 same_wwid ? " (the one there now has its WWID, but other disks may have that too)"
			   : "");
	return ublk_remove(control, entry->info.dev_id, error);
}

static bool clashes(const struct ublk_entry *entry, const struct ublk_label *wanted, bool shared)
{
	const struct ublk_label *old = &entry->label;
	const struct whole_disk theirs = identity_whole_disk(old->identity),
				ours = identity_whole_disk(wanted->identity);
	bool overlaps = ranges_overlap(
		(struct range){ theirs.start_bytes + old->offset_bytes, old->size_bytes },
		(struct range){ ours.start_bytes + wanted->offset_bytes, wanted->size_bytes });

	if (!*ours.identity || strcmp(theirs.identity, ours.identity) != 0 ||
	    !is_same_disk(entry, wanted))
		return false;
	return (strcmp(old->export, wanted->export) == 0 &&
		strcmp(old->identity, wanted->identity) == 0) ||
	       (overlaps && !shared && !old->read_only && !wanted->read_only);
}

static int refuse_clash(const struct ublk_list *list, const struct ublk_label *wanted, bool shared,
			struct bioq_error *error)
{
	for (size_t i = 0; i < list->count; i++) {
		const struct ublk_entry *entry = &list->entries[i];
		const struct ublk_label *old = &entry->label;
		const struct sysfs_text path = ublk_block_path(entry->info.dev_id);

		if (entry->info.state != UBLK_S_DEV_DEAD && clashes(entry, wanted, shared))
			return bioq_fail(
				error, -EEXIST,
				"%s is still this disk's export \"%s\" (%.200s, offset %ju, size %ju, %s); restore those settings to resume it, or run \"bioqctl devices remove %s\"",
				path.text, old->export, old->path, (uintmax_t)old->offset_bytes,
				(uintmax_t)old->size_bytes,
				old->read_only ? "read-only" : "writable", path.text);
	}
	return 0;
}

int ublk_check_none_paused_on(const struct ublk_label *label, bool shared, struct bioq_error *error)
{
	struct ublk_control control;
	struct ublk_list list = {};

	/* Without permission to use ublk, no earlier run can have left a device. */
	if (label->read_only || ublk_control_open(&control, error))
		return 0;

	int code =
		ublk_list(&control, &list, error) ? 0 : refuse_clash(&list, label, shared, error);

	free(list.entries);
	ublk_control_close(&control);
	return code;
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
	const struct sysfs_text path = ublk_block_path(info->dev_id);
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
	if (!code)
		fd = open_char_device(info.dev_id);
	if (!code && fd < 0)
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
	struct ublk_list list = {};
	int code = ublk_list(control, &list, error);

	for (size_t i = 0; i < list.count && !code; i++) {
		const struct ublk_entry *entry = &list.entries[i];
		const struct ublksrv_ctrl_dev_info *info = &entry->info;

		if (info->ublksrv_flags != ublk_token(label) || !is_same_disk(entry, label))
			continue;
		/* A dead one's daemon died while adding or removing it. */
		if (info->state == UBLK_S_DEV_DEAD)
			code = ublk_remove(control, info->dev_id, error);
		else if (*entry->label.export || label->attachment.trust != WWID_DUPLICATED)
			match = *info;
		else
			code = bioq_fail(
				error, -EEXIST,
				"the label of %s is lost, and several disks have the WWID of its disk; detach the others to resume it, or run \"bioqctl devices remove %s\"",
				ublk_block_path(info->dev_id).text,
				ublk_block_path(info->dev_id).text);
	}
	if (!code && match.dev_id == UBLK_NO_DEVICE)
		code = refuse_clash(&list, label, shared, error);
	for (size_t i = 0; i < list.count && !code && match.dev_id == UBLK_NO_DEVICE; i++)
		code = fail_if_orphan(control, &list.entries[i], label, error);
	free(list.entries);
	if (code || !*label->identity)
		return code;
	return match.dev_id != UBLK_NO_DEVICE ? adopt(control, &match, label, acquired, error)
					      : add(control, export, label, acquired, error);
}
