/*
 * The driver's commands block, some until the drive has answered.  So each device has a keeper, a
 * thread that runs them in order while the drive's thread serves the queue, and one slow drive
 * delays no other device.
 *
 *   publish:   keeper acquires --> main attaches the queue --> keeper starts the device
 *   withdraw:  keeper stops and deletes the device, or abandons its queue
 */
#include "daemon/export/ublk/ublk.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <time.h>
#include <unistd.h>

#include "daemon/export/ublk/attributes.h"
#include "daemon/export/ublk/queue.h"
#include "daemon/export/ublk/takeover.h"
#include "daemon/export/ublk/usage.h"
#include "daemon/log.h"

struct ublk_device {
	struct export *export;
	struct ublk_label label;
	bool shared;
	bool drive_online;
	struct worker keeper;

	/* The step under way, and the keeper's meanwhile. */
	struct worker_job job;
	int (*step)(struct ublk_device *device, struct ublk_driver *driver,
		    struct bioq_error *error);
	struct outcome *outcome;
	enum ublk_farewell farewell;
	struct ublk_acquired acquired;
	struct ublk_queue *queue; /* nullptr unless the device is ours */
	bool started;

	/* For ublk_in_use(). */
	struct message question;
	sem_t answered;
	bool asking;
	bool used;
};

static void work(struct worker_job *job)
{
	struct ublk_device *device = container_of(job, struct ublk_device, job);
	struct outcome *outcome = device->outcome;
	struct ublk_driver driver;

	outcome->code = ublk_driver_open(&driver, &outcome->error);
	if (!outcome->code) {
		outcome->code = device->step(device, &driver, &outcome->error);
		ublk_driver_close(&driver);
	}
	if (outcome->code)
		bioq_fail(&outcome->error, outcome->code, "export \"%s\": %s", device->export->name,
			  outcome->error.text);
}

static void give_to_keeper(struct ublk_device *device,
			   int (*step)(struct ublk_device *, struct ublk_driver *,
				       struct bioq_error *),
			   void (*then)(struct worker_job *))
{
	device->step = step;
	device->job.work = work;
	device->job.done = then;
	worker_run(&device->keeper, &device->job, device->export->drive->main_mailbox);
}

static void report(struct export *export, struct outcome *outcome)
{
	mailbox_post(export->drive->main_mailbox, &outcome->message);
}

static int check_io_flusher(struct bioq_error *error)
{
	/* Even asking takes the capability. */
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

static int acquire(struct ublk_device *device, struct ublk_driver *driver, struct bioq_error *error)
{
	struct ublk_acquired *acquired = &device->acquired;

	if (!device->drive_online)
		return ublk_fail_orphan(driver, &device->label, error);

	int code = check_io_flusher(error);

	if (!code)
		code = ublk_acquire(driver, device->export, &device->label, device->shared,
				    acquired, error);
	if (code)
		return code;
	if (!is_memory_locked())
		log_line(
			LOG_WARNING,
			"export \"%s\": bioqd's memory is not locked, so ublk can deadlock when memory is short; give it CAP_IPC_LOCK",
			device->export->name);
	device->queue = ublk_queue_create(acquired->fd, acquired->depth);
	if (!device->queue) {
		close(acquired->fd);
		return bioq_fail(error, -ENOMEM, "out of memory");
	}
	return 0;
}

static int start(struct ublk_device *device, struct ublk_driver *driver, struct bioq_error *error)
{
	const struct ublk_acquired *acquired = &device->acquired;
	const struct ublk_path path = ublk_block_path(acquired->id);
	uint32_t opcode = acquired->adopted ? UBLK_U_CMD_END_USER_RECOVERY : UBLK_U_CMD_START_DEV;
	int code = ublk_queue_await_start(device->queue);

	if (!code)
		code = ublk_command(driver, opcode, acquired->id, nullptr, 0);
	if (code)
		return bioq_fail(error, code, "cannot start %s: %s", path.text, strerror(-code));

	device->started = true;
	if (acquired->adopted)
		log_line(LOG_INFO, "export \"%s\": resumed %s", device->export->name, path.text);
	else
		ublk_tune_queue(acquired->id, acquired->depth, device->export);
	return 0;
}

static void on_started(struct worker_job *job)
{
	struct ublk_device *device = container_of(job, struct ublk_device, job);
	struct export *export = device->export;

	if (device->started)
		snprintf(export->device_path, sizeof(export->device_path), "%.*s",
			 (int)sizeof(export->device_path) - 1,
			 ublk_block_path(device->acquired.id).text);
	report(export, device->outcome);
}

static void on_acquired(struct worker_job *job)
{
	struct ublk_device *device = container_of(job, struct ublk_device, job);

	if (!device->queue) {
		report(device->export, device->outcome);
		return;
	}
	ublk_queue_attach(device->queue, device->export);
	give_to_keeper(device, start, on_started);
}

static void describe(const struct export *export, struct ublk_label *label)
{
	const struct drive *drive = export->drive;
	const char *path = drive->settings.path;
	char folder[PATH_MAX] = "";

	snprintf(label->export, sizeof(label->export), "%s", export->name);
	snprintf(label->drive, sizeof(label->drive), "%s", drive->name);
	if (drive->state == DRIVE_ONLINE)
		snprintf(label->identity, sizeof(label->identity), "%s", export->info.identity);
	label->offset_bytes = export->offset_bytes;
	label->size_bytes = export->size_bytes;
	label->sector_bytes = export->info.sector_bytes;
	label->read_only = export->read_only;

	/* Two daemons may each call their drive disk.img, and must not take one for the other. */
	bool relative = path[0] != '/' && getcwd(folder, sizeof(folder));
	snprintf(label->path, sizeof(label->path), "%s%s%s", relative ? folder : "",
		 relative ? "/" : "", path);
}

int ublk_probe(struct bioq_error *error)
{
	struct ublk_driver driver;
	int code = ublk_driver_open(&driver, error);

	if (code)
		return code;
	ublk_driver_close(&driver);
	return check_io_flusher(error);
}

int ublk_check_none_paused_on(const struct export *export, struct bioq_error *error)
{
	struct ublk_label label = {};
	struct ublk_driver driver;

	if (export->read_only || ublk_driver_open(&driver, error))
		return 0;
	describe(export, &label);

	int code = ublk_refuse_clash(&driver, &label, export->settings.shared, error);

	ublk_driver_close(&driver);
	return code == -EEXIST ? code : 0; /* who may not ask has left no device */
}

void ublk_publish(struct export *export, struct outcome *outcome)
{
	struct ublk_device *device = calloc(1, sizeof(*device));
	int code = device ? worker_start(&device->keeper, "ublk") : -ENOMEM;

	if (code) {
		free(device);
		outcome->code =
			bioq_fail(&outcome->error, code, "export \"%s\": cannot start a thread: %s",
				  export->name, strerror(-code));
		report(export, outcome);
		return;
	}
	export->ublk = device;
	device->export = export;
	device->outcome = outcome;
	device->shared = export->settings.shared;
	device->drive_online = export->drive->state == DRIVE_ONLINE;
	describe(export, &device->label);
	sem_init(&device->answered, 0, 0);
	give_to_keeper(device, acquire, on_acquired);
}

static void on_question(struct message *message)
{
	struct ublk_device *device = container_of(message, struct ublk_device, question);
	struct ublk_use use;
	int claim = ublk_claim_unused(device->acquired.id, device->export->size_bytes, &use);

	if (claim >= 0)
		close(claim);
	device->used = claim < 0;
	sem_post(&device->answered);
}

/* It takes the same proof as a withdrawal, which would otherwise leave the device paused.  That is
 * slow only if somebody has the device open, so silence is an answer too. */
bool ublk_in_use(const struct export *export)
{
	struct ublk_device *device = export->ublk;
	struct timespec deadline;

	if (!export->device_path[0])
		return false;
	if (device->asking && sem_trywait(&device->answered))
		return true;

	device->question.run = on_question;
	mailbox_post(&device->keeper.mailbox, &device->question);
	clock_gettime(CLOCK_MONOTONIC, &deadline);
	deadline.tv_sec += 2;
	device->asking = sem_clockwait(&device->answered, CLOCK_MONOTONIC, &deadline) != 0;
	return device->asking || device->used;
}

static void leave_paused(struct ublk_device *device, const char *why)
{
	ublk_queue_abandon(device->queue);
	log_line(LOG_NOTICE, "export \"%s\": %s is %s, so it stays paused until bioqd starts again",
		 device->export->name, ublk_block_path(device->acquired.id).text, why);
}

static int withdraw(struct ublk_device *device, struct ublk_driver *driver,
		    struct bioq_error *error)
{
	uint32_t id = device->acquired.id;
	struct ublk_use use = { "not resumed" };
	int claim = -1;

	if (!device->queue)
		return 0;
	if (device->farewell == UBLK_KEEP_IF_USED &&
	    (device->started || device->acquired.adopted)) {
		if (device->started)
			claim = ublk_claim_unused(id, device->export->size_bytes, &use);
		if (claim < 0) {
			leave_paused(device, use.text);
			return 0;
		}
	}

	int code = ublk_command(driver, UBLK_U_CMD_STOP_DEV, id, nullptr, 0);
	if (claim >= 0)
		close(claim);
	if (code) {
		leave_paused(device, "refusing to stop");
		return 0;
	}
	ublk_queue_destroy(device->queue);
	return ublk_remove(driver, id, error);
}

static void on_withdrawn(struct worker_job *job)
{
	struct ublk_device *device = container_of(job, struct ublk_device, job);
	struct export *export = device->export;

	report(export, device->outcome);
	worker_stop(&device->keeper);
	export->ublk = nullptr;
	free(device);
}

void ublk_withdraw(struct export *export, enum ublk_farewell farewell, struct outcome *outcome)
{
	struct ublk_device *device = export->ublk;

	export->device_path[0] = '\0';
	if (!device) {
		outcome->code = 0;
		report(export, outcome);
		return;
	}
	device->farewell = farewell;
	device->outcome = outcome;
	give_to_keeper(device, withdraw, on_withdrawn);
}
