/* emulated.c - the drive model in real time, over sparse memory or a file.
 *
 * The model says when each operation finishes, and only then is its data moved.
 */
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "daemon/backend/file.h"
#include "daemon/backend/kinds.h"
#include "daemon/event/log.h"
#include "lib/model/cache.h"
#include "lib/model/model.h"
#include "lib/settings/table.h"

static constexpr uint64_t DEFAULT_MEMORY_BYTES = GIB;

struct options {
	char file[BIOQ_TEXT_SIZE]; /* empty: in memory */
	uint64_t memory;
	bool keep_data;
	uint64_t power_cuts; /* a seed; 0: writes do not go through the cache */
};

#define OPTION(name, kind)                                                                         \
	.key = #name, .member_offset = offsetof(struct options, name),                             \
	.member_bytes = sizeof(((struct options *)0)->name), .type = BIOQ_TYPE_##kind

static const struct bioq_setting option_keys[] = {
	{ OPTION(file, TEXT) },
	{ OPTION(memory, BYTES), .max = TIB },
	{ OPTION(keep_data, BOOL) },
	{ OPTION(power_cuts, COUNT), .min = 1, .max = UINT32_MAX },
	{},
};

struct emulated_slot {
	struct bioq_model_cmd cmd;
	struct backend_io *io;
};

struct emulated {
	struct backend backend;
	struct bioq_model *model;
	struct loop_timer timer;

	struct options options;
	int fd;
	bool logged_full;
	struct bioq_cache cache;

	struct emulated_slot slots[BIOQ_DRIVE_DEPTH_MAX];
};

static struct emulated *emulated_of(struct backend *backend)
{
	return container_of(backend, struct emulated, backend);
}

static bool writes_only_zeroes(const struct backend_io *io)
{
	for (const struct iovec *iov = io->iov; iov < io->iov + io->iov_count; iov++) {
		const char *data = iov->iov_base;

		if (data[0] != 0 || memcmp(data, data + 1, iov->iov_len - 1) != 0)
			return false;
	}
	return true;
}

static bool memory_has_room(const struct emulated *drive, const struct backend_io *io)
{
	struct stat status;

	if (fstat(drive->fd, &status) == 0 &&
	    (uint64_t)status.st_blocks * S_BLKSIZE + io->bytes <= drive->options.memory)
		return true;
	return lseek(drive->fd, (off_t)io->offset, SEEK_HOLE) >= (off_t)(io->offset + io->bytes);
}

static int perform_in_memory(struct emulated *drive, struct backend_io *io)
{
	if (!bioq_op_modifies(io->op))
		return file_perform(drive->fd, io);
	if (!drive->options.keep_data)
		return 0;
	if (io->op != BIOQ_OP_WRITE || writes_only_zeroes(io))
		return file_zero(drive->fd,
				 &(struct backend_io){ .offset = io->offset, .bytes = io->bytes });
	if (memory_has_room(drive, io))
		return file_transfer(drive->fd, io);
	if (!drive->logged_full)
		log_line(LOG_ERR,
			 "drive \"%s\": the emulated disk has filled its memory; "
			 "add memory=SIZE, file=PATH or keep_data=no to its model",
			 drive->backend.host->name);
	drive->logged_full = true;
	return -ENOSPC;
}

static int write_medium(struct bioq_cache *cache, uint64_t offset, const void *data, uint64_t bytes)
{
	return file_transfer_buffer(container_of(cache, struct emulated, cache)->fd, BIOQ_OP_WRITE,
				    offset, (struct iovec){ (void *)data, bytes });
}

static int transfer_through_cache(struct emulated *drive, const struct backend_io *io)
{
	uint64_t offset = io->offset;
	int code = 0;

	for (struct iovec *iov = io->iov; code == 0 && iov < io->iov + io->iov_count; iov++) {
		if (io->op == BIOQ_OP_WRITE) {
			code = bioq_cache_write(&drive->cache, offset, iov->iov_base, iov->iov_len,
						io->flags & BIOQ_REQ_FUA);
		} else {
			code = file_transfer_buffer(drive->fd, BIOQ_OP_READ, offset, *iov);
			bioq_cache_read(&drive->cache, offset, iov->iov_base, iov->iov_len);
		}
		offset += iov->iov_len;
	}
	return code;
}

static int perform_through_cache(struct emulated *drive, struct backend_io *io)
{
	if (bioq_op_moves_data(io->op))
		return transfer_through_cache(drive, io);
	if (io->op == BIOQ_OP_FLUSH)
		return bioq_cache_flush(&drive->cache);

	int code = file_zero(drive->fd, io);

	if (code == 0)
		bioq_cache_zeroed(&drive->cache, io->offset, io->bytes);
	return code;
}

static int perform(struct emulated *drive, struct backend_io *io)
{
	if (!*drive->options.file)
		return perform_in_memory(drive, io);
	if (drive->options.power_cuts)
		return perform_through_cache(drive, io);

	int code = file_perform(drive->fd, io);

	if (code == 0 && (io->flags & BIOQ_REQ_FUA) && fdatasync(drive->fd) < 0) {
		code = -errno;
		lost_writes_note_cache_loss(drive->backend.host->lost_writes);
	}
	return code;
}

static void reap(struct loop_timer *timer)
{
	struct emulated *drive = container_of(timer, struct emulated, timer);
	struct loop *loop = drive->backend.host->loop;
	uint64_t now_ns = loop->now_ns;
	struct bioq_model_cmd *cmd;

	while ((cmd = bioq_model_reap(drive->model, now_ns))) {
		struct backend_io *io = container_of(cmd, struct emulated_slot, cmd)->io;

		io->done(io, perform(drive, io));
	}
	loop_timer_set(loop, timer, bioq_model_next_ns(drive->model));
}

static void submit(struct backend *backend, struct backend_io *io)
{
	struct emulated *drive = emulated_of(backend);
	struct emulated_slot *slot = &drive->slots[io->slot];
	struct loop *loop = backend->host->loop;

	if (io->op == BIOQ_OP_ZERO && (io->flags & BIOQ_REQ_FAST_ZERO) &&
	    !backend->info.can_fast_zero) {
		io->done(io, -ENOTSUP);
		return;
	}
	slot->io = io;
	slot->cmd = (struct bioq_model_cmd){ .op = io->op,
					     .fua = io->flags & BIOQ_REQ_FUA,
					     .offset = io->offset,
					     .bytes = io->bytes };
	bioq_model_submit(drive->model, &slot->cmd, loop->now_ns);
	loop_timer_set(loop, &drive->timer, bioq_model_next_ns(drive->model));
}

static void close_emulated(struct backend *backend)
{
	struct emulated *drive = emulated_of(backend);

	bioq_cache_cut(&drive->cache);
	bioq_model_free(drive->model);
	if (drive->fd >= 0)
		close(drive->fd);
	free(drive);
}

static const struct backend_ops emulated_ops = { .submit = submit, .close = close_emulated };

static int read_options(struct options *options, struct bioq_model_spec *spec, const char *model,
			struct bioq_error *error)
{
	*options = (struct options){ .memory = DEFAULT_MEMORY_BYTES, .keep_data = true };

	int code = bioq_model_spec_parse_with(spec, model, option_keys, options, error);

	if (code < 0)
		return code;
	if (*options->file && (options->memory != DEFAULT_MEMORY_BYTES || !options->keep_data))
		return bioq_fail(error, -EINVAL, "memory and keep_data do not go with file");
	if (!*options->file && options->power_cuts)
		return bioq_fail(error, -EINVAL,
				 "power_cuts needs a file=PATH that outlives the cut");
	return 0;
}

static int open_memory(struct emulated *drive, const struct bioq_model_spec *spec,
		       struct bioq_error *error)
{
	drive->fd = memfd_create("emulated disk", MFD_CLOEXEC);
	if (drive->fd < 0 || ftruncate(drive->fd, (off_t)spec->size_bytes) < 0)
		return bioq_fail(error, -ENOMEM, "cannot make its storage: %s", strerror(errno));
	return 0;
}

static int create_if_missing(const char *path, uint64_t size_bytes, struct bioq_error *error)
{
	int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);

	if (fd < 0)
		return 0; /* file_open_exclusive() will say what is wrong, if anything is */

	int code = ftruncate(fd, (off_t)size_bytes) < 0 ? -errno : 0;

	close(fd);
	if (code == 0)
		return 0;
	unlink(path);
	return bioq_fail(error, code, "cannot make its file (%s); give a smaller size=SIZE",
			 strerror(-code));
}

static int open_file(struct emulated *drive, const char *path, const struct bioq_model_spec *spec,
		     struct bioq_error *error)
{
	int code = create_if_missing(path, spec->size_bytes, error);

	if (code < 0)
		return code;
	drive->fd = file_open_exclusive(path, &drive->backend.info.read_only, error);
	return MIN(drive->fd, 0);
}

/* Whether the description changes the size of its profile. */
static bool overrides_size(const char *model, const struct bioq_model_spec *spec)
{
	struct bioq_model_spec plain;
	struct bioq_error unused;
	char profile[BIOQ_TEXT_SIZE];

	snprintf(profile, sizeof(profile), "%.*s", (int)strcspn(model, ","), model);
	return bioq_model_spec_parse(&plain, profile, &unused) == 0 &&
	       plain.size_bytes != spec->size_bytes;
}

static int open_storage(struct emulated *drive, const char *model, struct bioq_model_spec *spec,
			struct bioq_error *error)
{
	struct backend_info *info = &drive->backend.info;
	const char *file = drive->options.file;
	int code = *file ? open_file(drive, file, spec, error) : open_memory(drive, spec, error);

	if (code == 0)
		code = file_describe(drive->fd, spec->sector_bytes, info, error);
	if (code == 0 && info->size_bytes != spec->size_bytes && overrides_size(model, spec))
		return bioq_fail(error, -EINVAL, "its file has %" PRIu64 " bytes; leave size out",
				 info->size_bytes);
	spec->size_bytes = info->size_bytes;
	return code;
}

static int set_up(struct emulated *drive, const char *model, struct bioq_error *error)
{
	struct backend_info *info = &drive->backend.info;
	struct bioq_model_spec spec;
	int code = read_options(&drive->options, &spec, model, error);

	if (code == 0)
		code = open_storage(drive, model, &spec, error);
	if (code < 0)
		return code;
	drive->model = bioq_model_new(&spec);
	if (!drive->model)
		return bioq_fail(error, -ENOMEM, "out of memory");
	drive->timer.run = reap;
	drive->cache.write_medium = write_medium;
	drive->cache.random = drive->options.power_cuts;
	drive->cache.capacity_bytes = spec.write_cache_bytes;
	drive->cache.sector_bytes = spec.sector_bytes;

	info->depth = spec.depth;
	info->rotational = spec.rpm != 0;
	info->can_fast_zero = spec.rpm == 0;
	info->second_actuator_offset = spec.actuators > 1 ? spec.size_bytes / 2 : 0;
	info->has_extents = !drive->options.power_cuts;
	return 0;
}

int emulated_open(struct backend **backend, const char *model, bool read_only,
		  struct bioq_error *error)
{
	struct emulated *drive = calloc(1, sizeof(*drive));

	if (!drive)
		return bioq_fail(error, -ENOMEM, "out of memory");
	drive->backend = (struct backend){ .ops = &emulated_ops, .info.read_only = read_only };
	drive->fd = -1;

	int code = set_up(drive, model, error);

	if (code < 0)
		close_emulated(&drive->backend);
	else
		*backend = &drive->backend;
	return code;
}
