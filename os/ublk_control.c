#include "os/ublk_control.h"

#include <fcntl.h>
#include <string.h>
#include <sys/utsname.h>
#include <unistd.h>

#define CONTROL_PATH "/dev/ublk-control"
#define KERNEL_HINT                                                                                \
	"Linux 6.6 or later (on Debian 12, linux-image-6.12-amd64); or export over NBD and use nbd-client"

static int check_features(struct ublk_control *control, struct bioq_error *error)
{
	struct utsname system;

	/* A driver too old for this command has none of the features. */
	ublk_command(control, UBLK_U_CMD_GET_FEATURES, UBLK_NO_DEVICE, &control->features,
		     sizeof(control->features));
	if ((control->features & UBLK_NEEDED_FEATURES) == UBLK_NEEDED_FEATURES)
		return 0;
	uname(&system);
	return bioq_fail(error, -EOPNOTSUPP,
			 "the ublk driver of Linux %s is too old; use " KERNEL_HINT,
			 system.release);
}

int ublk_control_open(struct ublk_control *control, struct bioq_error *error)
{
	*control = (struct ublk_control){ .fd = open(CONTROL_PATH, O_RDWR | O_CLOEXEC) };
	if (control->fd < 0 && (errno == ENOENT || errno == ENODEV || errno == ENXIO))
		return bioq_fail(error, -ENOENT,
				 "the ublk driver is not loaded (no " CONTROL_PATH
				 "); run \"modprobe ublk_drv\", on " KERNEL_HINT);
	if (control->fd < 0)
		return bioq_fail(error, -errno,
				 "cannot open " CONTROL_PATH ": %m; ublk needs root");

	int code = io_uring_queue_init(2, &control->ring, IORING_SETUP_SQE128);
	if (code) {
		close(control->fd);
		return bioq_fail(
			error, code,
			"ublk needs io_uring: %s; see kernel.io_uring_disabled, or a container's seccomp profile",
			strerror(-code));
	}
	code = check_features(control, error);
	if (code)
		ublk_control_close(control);
	return code;
}

void ublk_control_close(struct ublk_control *control)
{
	io_uring_queue_exit(&control->ring);
	close(control->fd);
}

/* The limit ends only waits that the driver lets be interrupted: for a queue that never fetched,
 * or for the last user of a deleted device.  A wait for the drive has no limit. */
int ublk_command(struct ublk_control *control, uint32_t opcode, uint32_t id, void *buffer,
		 size_t bytes)
{
	const struct ublksrv_ctrl_cmd command = {
		.dev_id = id,
		.queue_id = UINT16_MAX,
		.len = (uint16_t)bytes,
		.addr = (uintptr_t)buffer,
		.data = { (uint64_t)getpid() },
	};
	struct __kernel_timespec limit = { .tv_sec = opcode == UBLK_U_CMD_DEL_DEV ? 1 : 60 };
	struct io_uring_sqe *sqe = io_uring_get_sqe(&control->ring);
	struct io_uring_cqe *cqe;
	int result;

	if (!sqe)
		return -EBUSY;
	memset(sqe, 0, 2 * sizeof(*sqe));
	sqe->opcode = IORING_OP_URING_CMD;
	sqe->flags = IOSQE_IO_LINK;
	sqe->fd = control->fd;
	sqe->cmd_op = opcode;
	sqe->user_data = opcode;
	memcpy((char *)sqe + offsetof(struct io_uring_sqe, cmd), &command, sizeof(command));

	sqe = io_uring_get_sqe(&control->ring);
	io_uring_prep_link_timeout(sqe, &limit, 0);
	sqe->user_data = 0;

	result = io_uring_submit(&control->ring);
	for (int awaited = result; awaited > 0;) {
		if (io_uring_wait_cqe(&control->ring, &cqe))
			continue;
		if (cqe->user_data)
			result = cqe->res;
		io_uring_cqe_seen(&control->ring, cqe);
		awaited--;
	}
	return result; /* NOLINT(*.StackAddressEscape): the timeout has completed */
}

int ublk_add(struct ublk_control *control, struct ublksrv_ctrl_dev_info *info,
	     struct bioq_error *error)
{
	int code = ublk_command(control, UBLK_U_CMD_ADD_DEV, info->dev_id, info, sizeof(*info));

	if (code == -EPERM)
		return bioq_fail(error, code,
				 "making a ublk device needs CAP_SYS_ADMIN; run bioqd as root");
	if (code == -EACCES)
		return bioq_fail(
			error, code,
			"the kernel's limit of ublk devices is reached; remove those that \"bioqctl devices\" shows paused, or raise ublks_max, a parameter of the ublk_drv module");
	if (code)
		return bioq_fail(error, code, "cannot add a ublk device: %s", strerror(-code));
	return 0;
}
