/* ublk_control.h - commands to the kernel's ublk driver.  They all block. */
#pragma once

#include <liburing.h>
#include <linux/ioctl.h>
#include <linux/ublk_cmd.h>

#include "lib/error.h"
#include "os/sysfs.h"

/* What the headers of Linux 6.1 lack. */
#ifndef UBLK_F_USER_COPY
enum : uint64_t {
	UBLK_F_CMD_IOCTL_ENCODE = 1 << 6,
	UBLK_F_USER_COPY = 1 << 7,
};

enum : uint32_t {
	UBLK_U_CMD_GET_DEV_INFO = _IOR('u', UBLK_CMD_GET_DEV_INFO, struct ublksrv_ctrl_cmd),
	UBLK_U_CMD_GET_FEATURES = _IOR('u', 0x13, struct ublksrv_ctrl_cmd),
	UBLK_U_CMD_ADD_DEV = _IOWR('u', UBLK_CMD_ADD_DEV, struct ublksrv_ctrl_cmd),
	UBLK_U_CMD_DEL_DEV = _IOWR('u', UBLK_CMD_DEL_DEV, struct ublksrv_ctrl_cmd),
	UBLK_U_CMD_START_DEV = _IOWR('u', UBLK_CMD_START_DEV, struct ublksrv_ctrl_cmd),
	UBLK_U_CMD_STOP_DEV = _IOWR('u', UBLK_CMD_STOP_DEV, struct ublksrv_ctrl_cmd),
	UBLK_U_CMD_SET_PARAMS = _IOWR('u', UBLK_CMD_SET_PARAMS, struct ublksrv_ctrl_cmd),
	UBLK_U_CMD_START_USER_RECOVERY =
		_IOWR('u', UBLK_CMD_START_USER_RECOVERY, struct ublksrv_ctrl_cmd),
	UBLK_U_CMD_END_USER_RECOVERY =
		_IOWR('u', UBLK_CMD_END_USER_RECOVERY, struct ublksrv_ctrl_cmd),
	UBLK_U_IO_FETCH_REQ = _IOWR('u', UBLK_IO_FETCH_REQ, struct ublksrv_io_cmd),
	UBLK_U_IO_COMMIT_AND_FETCH_REQ =
		_IOWR('u', UBLK_IO_COMMIT_AND_FETCH_REQ, struct ublksrv_io_cmd),
};

constexpr int UBLK_TAG_OFF = 25;
#endif

/* And those before Linux 7.0. */
#ifndef UBLK_F_SAFE_STOP_DEV
constexpr uint64_t UBLK_F_SAFE_STOP_DEV = 1 << 17;
constexpr uint32_t UBLK_U_CMD_TRY_STOP_DEV = _IOWR('u', 0x17, struct ublksrv_ctrl_cmd);
#endif

constexpr uint64_t UBLK_NEEDED_FEATURES = UBLK_F_USER_RECOVERY | UBLK_F_USER_RECOVERY_REISSUE |
					  UBLK_F_CMD_IOCTL_ENCODE | UBLK_F_USER_COPY;

/* The driver counts in these, whatever the device's block size. */
constexpr uint64_t UBLK_SECTOR_BYTES = 512;

constexpr uint32_t UBLK_NO_DEVICE = UINT32_MAX;

/* For one thread's use. */
struct ublk_control {
	int fd;
	uint64_t features;
	struct io_uring ring;
};

/* -ENOENT if the module is not loaded. */
[[nodiscard]] int ublk_control_open(struct ublk_control *control, struct bioq_error *error);
void ublk_control_close(struct ublk_control *control);

/* Sends a command about device `id`, and returns 0 or a negative errno. */
int ublk_command(struct ublk_control *control, uint32_t opcode, uint32_t id, void *buffer,
		 size_t bytes);

/* Adds a device, and fills in what the driver made of `info`. */
[[nodiscard]] int ublk_add(struct ublk_control *control, struct ublksrv_ctrl_dev_info *info,
			   struct bioq_error *error);

static inline struct sysfs_text ublk_block_path(uint32_t id)
{
	return sysfs_path("/dev/ublkb%u", id);
}

static inline struct sysfs_text ublk_sysfs_path(uint32_t id, const char *name)
{
	return sysfs_path("/sys/block/ublkb%u/%s", id, name);
}
