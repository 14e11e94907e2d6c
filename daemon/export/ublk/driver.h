/* driver.h - commands to the kernel's ublk driver.  They block, so they are for threads that may.
 * bioqctl uses this too.
 */
#pragma once

#include <liburing.h>
#include <linux/ioctl.h>
#include <linux/ublk_cmd.h>

#include "lib/error.h"

/* What the headers of Linux 6.1 lack. */
#ifndef UBLK_F_USER_COPY
#define UBLK_F_CMD_IOCTL_ENCODE (1UL << 6)
#define UBLK_F_USER_COPY (1UL << 7)
#define UBLK_TAG_OFF 25
#define UBLK_U_CMD_GET_DEV_INFO _IOR('u', UBLK_CMD_GET_DEV_INFO, struct ublksrv_ctrl_cmd)
#define UBLK_U_CMD_GET_FEATURES _IOR('u', 0x13, struct ublksrv_ctrl_cmd)
#define UBLK_U_CMD_ADD_DEV _IOWR('u', UBLK_CMD_ADD_DEV, struct ublksrv_ctrl_cmd)
#define UBLK_U_CMD_DEL_DEV _IOWR('u', UBLK_CMD_DEL_DEV, struct ublksrv_ctrl_cmd)
#define UBLK_U_CMD_START_DEV _IOWR('u', UBLK_CMD_START_DEV, struct ublksrv_ctrl_cmd)
#define UBLK_U_CMD_STOP_DEV _IOWR('u', UBLK_CMD_STOP_DEV, struct ublksrv_ctrl_cmd)
#define UBLK_U_CMD_SET_PARAMS _IOWR('u', UBLK_CMD_SET_PARAMS, struct ublksrv_ctrl_cmd)
#define UBLK_U_CMD_START_USER_RECOVERY                                                             \
	_IOWR('u', UBLK_CMD_START_USER_RECOVERY, struct ublksrv_ctrl_cmd)
#define UBLK_U_CMD_END_USER_RECOVERY _IOWR('u', UBLK_CMD_END_USER_RECOVERY, struct ublksrv_ctrl_cmd)
#define UBLK_U_IO_FETCH_REQ _IOWR('u', UBLK_IO_FETCH_REQ, struct ublksrv_io_cmd)
#define UBLK_U_IO_COMMIT_AND_FETCH_REQ                                                             \
	_IOWR('u', UBLK_IO_COMMIT_AND_FETCH_REQ, struct ublksrv_io_cmd)
#endif

#define UBLK_NEEDED_FEATURES                                                                       \
	(UBLK_F_USER_RECOVERY | UBLK_F_USER_RECOVERY_REISSUE | UBLK_F_CMD_IOCTL_ENCODE |           \
	 UBLK_F_USER_COPY)

/* The driver counts in these, whatever the device's block size. */
#define UBLK_SECTOR_BYTES UINT64_C(512)

#define UBLK_NO_DEVICE UINT32_MAX

/* For one thread's use. */
struct ublk_driver {
	int fd;
	struct io_uring ring;
};

/* -ENOENT if the module is not loaded. */
int ublk_driver_open(struct ublk_driver *driver, struct bioq_error *error);
void ublk_driver_close(struct ublk_driver *driver);

/* Sends a command about device `id`, and returns 0 or a negative errno.  `buffer` may be nullptr.
 */
int ublk_command(struct ublk_driver *driver, uint32_t opcode, uint32_t id, void *buffer,
		 size_t bytes);

/* Adds a device, and fills in what the driver made of `info`. */
int ublk_add(struct ublk_driver *driver, struct ublksrv_ctrl_dev_info *info,
	     struct bioq_error *error);

/* Fails the I/O of a device that nobody serves, dirty pages included, and deletes it. */
int ublk_delete(struct ublk_driver *driver, uint32_t id, struct bioq_error *error);

/* Returned by value, so that a call can stand among the arguments of printf(). */
struct ublk_path {
	char text[64];
};

/* "/dev/ublkb0" */
struct ublk_path ublk_block_path(uint32_t id);

/* "/sys/block/ublkb0/NAME" */
struct ublk_path ublk_sysfs_path(uint32_t id, const char *name);

/* Reads the first line of a small file, without its newline.  False if there is none. */
bool ublk_read_line(const char *path, char *line, size_t size);
