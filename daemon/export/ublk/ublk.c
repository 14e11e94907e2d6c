/*
 * The driver's commands block, some until the drive has answered.  So each device has a
 * control thread that runs them in order while the drive's thread serves the queue, and one slow
 * drive delays no other device.
 *
 *   publish:   control thread acquires --> main attaches the queue --> control thread starts it
 *   withdraw:  control thread stops and deletes the device, or pauses its queue
 */
#include "daemon/export/ublk/ublk.h"

#include <bsd/string.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "daemon/core/daemon.h"
#include "daemon/event/log.h"
#include "daemon/export/ublk/attributes.h"
#include "daemon/export/ublk/queue.h"
#include "daemon/export/ublk/recovery.h"
#include "daemon/export/ublk/unused.h"

/* A mounted device answers at once, and the caller may ask in every iteration of its loop. */
static constexpr uint64_t USAGE_CHECK_INTERVAL_NS = 100 * NS_PER_MS;

/* The control thread's, but the main thread may touch it between jobs. */
struct ublk_device {
	struct export_spec spec;
	struct ublk_label label;
	bool shared;
	struct worker thread;

	struct job job;
	struct export *export; /* for the jobs' done() */
	int (*step)(struct ublk_device *device, struct ublk_control *control,
		    struct bioq_error *error);
	struct completion *completion;
	enum ublk_withdrawal withdrawal;
	struct ublk_acquired acquired;
	struct ublk_queue *queue; /* nullptr unless the device is ours */
	bool started;
	struct live_device live;

	struct job hold_job;
	bool holding, wants_hold; /* the main thread's */

	struct usage_check {
		struct job job;
		bool pending;
		uint64_t began_ns, ended_ns;
		bool used;
	} usage;
};

static void work(struct job *job)
{
	struct ublk_device *device = container_of(job, struct ublk_device, job);
	struct completion *completion = device->completion;
	struct ublk_control control;

	completion->code = ublk_control_open(&control, &completion->error);
	if (!completion->code) {
		completion->code = device->step(device, &control, &completion->error);
		ublk_control_close(&control);
	}
	if (completion->code)
		bioq_fail(&completion->error, completion->code, "export \"%s\": %s",
			  device->spec.name, completion->error.text);
}

static void post_step(struct ublk_device *device,
		      int (*step)(struct ublk_device *, struct ublk_control *, struct bioq_error *),
		      void (*then)(struct job *))
{
	device->step = step;
	device->job.work = work;
	device->job.done = then;
	job_post(&device->thread.mailbox, &device->job, &device->export->drive->daemon->mailbox);
}

static void complete(struct export *export, struct completion *completion)
{
	mailbox_post(&export->drive->daemon->mailbox, &completion->message);
}

static int check_io_flusher(struct bioq_error *error)
{
	/* Even reading the flag needs the capability. */
	if (prctl(PR_GET_IO_FLUSHER, 0, 0, 0, 0) < 0)
		return bioq_fail(
			error, -EPERM,
			"ublk needs CAP_SYS_RESOURCE, without which it can deadlock when memory is short; run bioqd as root, with that capability");
	return 0;
}

/* msync() refuses to invalidate a locked page, and does nothing else to one of the stack. */
static bool is_memory_locked(void)
{
	char *on_stack = __builtin_frame_address(0);
	char *page = on_stack - (uintptr_t)on_stack % (uintptr_t)getpagesize();

	return msync(page, 1, MS_ASYNC | MS_INVALIDATE) < 0 && errno == EBUSY;
}

static int acquire(struct ublk_device *device, struct ublk_control *control,
		   struct bioq_error *error)
{
	struct ublk_acquired *acquired = &device->acquired;
	int code = check_io_flusher(error)
			   ?: ublk_acquire(control, &device->spec, &device->label, device->shared,
					   acquired, error);

	if (code || !*device->label.identity)
		return code;
	if (!is_memory_locked())
		log_line(
			LOG_WARNING,
			"export \"%s\": bioqd's memory is not locked, so ublk can deadlock when memory is short; give it CAP_IPC_LOCK",
			device->spec.name);
	device->queue = ublk_queue_create(acquired->fd, acquired->depth, acquired->adopted);
	if (!device->queue) {
		close(acquired->fd);
		return bioq_fail(error, -ENOMEM, "out of memory");
	}
	return 0;
}

static int start(struct ublk_device *device, struct ublk_control *control, struct bioq_error *error)
{
	const struct ublk_acquired *acquired = &device->acquired;
	const struct sysfs_text path = ublk_block_path(acquired->id);
	uint32_t opcode = acquired->adopted ? UBLK_U_CMD_END_USER_RECOVERY : UBLK_U_CMD_START_DEV;
	int code = ublk_queue_await_start(device->queue);

	if (!code)
		code = ublk_command(control, opcode, acquired->id, nullptr, 0);
	if (code)
		return bioq_fail(error, code, "cannot start %s: %s", path.text, strerror(-code));

	device->started = true;
	device->live.id = acquired->id;
	device->live.queue = device->queue;
	if (acquired->adopted)
		log_line(LOG_INFO, "export \"%s\": resumed %s", device->spec.name, path.text);
	else
		ublk_tune_queue(acquired->id, acquired->depth, &device->spec);
	return 0;
}

static void hold_scheduler(struct job *job)
{
	struct ublk_device *device = container_of(job, struct ublk_device, hold_job);

	ublk_hold_scheduler(device->acquired.id, device->acquired.depth);
}

static void on_scheduler_held(struct job *job)
{
	struct ublk_device *device = container_of(job, struct ublk_device, hold_job);

	device->holding = false;
	if (device->wants_hold)
		ublk_hold_queue(device->export);
}

void ublk_hold_queue(const struct export *export)
{
	struct ublk_device *device = export->ublk;

	if (!export->device_path[0])
		return;
	device->wants_hold = device->holding;
	if (device->holding)
		return;
	device->holding = true;
	device->hold_job = (struct job){ .work = hold_scheduler, .done = on_scheduler_held };
	job_post(&device->thread.mailbox, &device->hold_job, &export->drive->daemon->mailbox);
}

static void on_started(struct job *job)
{
	struct ublk_device *device = container_of(job, struct ublk_device, job);
	struct export *export = device->export;

	if (device->started)
		strlcpy(export->device_path, ublk_block_path(device->acquired.id).text,
			sizeof(export->device_path));
	ublk_hold_queue(export); /* udev may have been through its rules already */
	complete(export, device->completion);
}

static void on_acquired(struct job *job)
{
	struct ublk_device *device = container_of(job, struct ublk_device, job);

	if (!device->queue) {
		complete(device->export, device->completion);
		return;
	}
	ublk_queue_attach(device->queue, device->export->engine_export);
	post_step(device, start, on_started);
}

void ublk_describe(const struct export *export, struct ublk_label *label)
{
	const struct drive *drive = export->drive;
	const char *path = drive->settings.path, *identity = export->spec.info.identity;
	char folder[PATH_MAX] = "";

	snprintf(label->export, sizeof(label->export), "%s", export->spec.name);
	snprintf(label->drive, sizeof(label->drive), "%s", drive->name);
	if (drive->state == DRIVE_ONLINE)
		memcpy(label->identity, identity, strcspn(identity, "\n"));
	label->attachment = export->spec.info.attachment;
	label->offset_bytes = export->spec.offset_bytes;
	label->size_bytes = export->spec.size_bytes;
	label->sector_bytes = export->spec.info.sector_bytes;
	label->read_only = export->spec.read_only;

	/* Two daemons may each call their drive disk.img, and must not take one for the other. */
	bool relative = path[0] != '/' && getcwd(folder, sizeof(folder));
	snprintf(label->path, sizeof(label->path), "%s%s%s", relative ? folder : "",
		 relative ? "/" : "", path);
}

int ublk_probe(struct bioq_error *error)
{
	struct ublk_control control;
	int code = ublk_control_open(&control, error);

	if (code)
		return code;
	ublk_control_close(&control);
	return check_io_flusher(error);
}

void ublk_publish(struct export *export, struct completion *completion)
{
	struct ublk_device *device = calloc(1, sizeof(*device));
	int code = device ? worker_start(&device->thread, "ublk") : -ENOMEM;

	if (code) {
		free(device);
		completion->code = bioq_fail(&completion->error, code,
					     "export \"%s\": cannot start a thread: %s",
					     export->spec.name, strerror(-code));
		complete(export, completion);
		return;
	}
	export->ublk = device;
	device->export = export;
	device->completion = completion;
	device->shared = export->settings.shared;
	device->spec = export->spec;
	device->live.size_bytes = export->spec.size_bytes;
	ublk_describe(export, &device->label);

	post_step(device, acquire, on_acquired);
}

/* It needs the same proof as a withdrawal, which would otherwise leave the device paused. */
static void check_usage(struct job *job)
{
	struct ublk_device *device = container_of(job, struct ublk_device, usage.job);
	struct ublk_use use;

	device->usage.used = ublk_prove_unused(&device->live, &use) < 0;
}

static void on_usage_checked(struct job *job)
{
	struct usage_check *check = container_of(job, struct usage_check, job);

	check->pending = false;
	check->ended_ns = monotonic_ns();
}

int ublk_check_unused(const struct export *export, uint64_t since_ns)
{
	if (!export->device_path[0])
		return 0;

	struct usage_check *check = &export->ublk->usage;
	uint64_t now_ns = monotonic_ns();

	if (check->pending)
		return -EINPROGRESS;
	if (check->began_ns >= since_ns && !check->used)
		return 0;
	if (check->began_ns >= since_ns && now_ns - check->ended_ns < USAGE_CHECK_INTERVAL_NS)
		return -EBUSY;
	*check = (struct usage_check){ .job = { .work = check_usage, .done = on_usage_checked },
				       .pending = true,
				       .began_ns = now_ns };
	job_post(&export->ublk->thread.mailbox, &check->job, &export->drive->daemon->mailbox);
	return -EINPROGRESS;
}

/* 0, or else the reason in `use`. */
static int stop(struct ublk_device *device, struct ublk_control *control, struct ublk_use *use)
{
	bool keep = device->withdrawal == UBLK_KEEP_IF_USED;

	if (keep && device->started)
		return ublk_stop_if_unused(control, &device->live, use);
	*use = (struct ublk_use){ "not resumed" };
	if (keep && device->acquired.adopted)
		return -EBUSY;
	*use = (struct ublk_use){ "refusing to stop" };
	return ublk_command(control, UBLK_U_CMD_STOP_DEV, device->acquired.id, nullptr, 0);
}

static int withdraw(struct ublk_device *device, struct ublk_control *control,
		    struct bioq_error *error)
{
	struct ublk_use use;

	if (!device->queue)
		return 0;
	if (stop(device, control, &use) == 0) {
		ublk_queue_destroy(device->queue);
		return ublk_remove(control, device->acquired.id, error);
	}
	ublk_queue_pause(device->queue);
	log_line(LOG_NOTICE, "export \"%s\": %s is %s, so it stays paused until bioqd starts again",
		 device->spec.name, ublk_block_path(device->acquired.id).text, use.text);
	return 0;
}

static void on_withdrawn(struct job *job)
{
	struct ublk_device *device = container_of(job, struct ublk_device, job);
	struct export *export = device->export;

	complete(export, device->completion);
	worker_stop(&device->thread);
	export->ublk = nullptr;
	free(device);
}

void ublk_withdraw(struct export *export, enum ublk_withdrawal withdrawal,
		   struct completion *completion)
{
	struct ublk_device *device = export->ublk;

	export->device_path[0] = '\0';
	if (!device) {
		completion->code = 0;
		complete(export, completion);
		return;
	}
	device->withdrawal = withdrawal;
	device->completion = completion;
	post_step(device, withdraw, on_withdrawn);
}
