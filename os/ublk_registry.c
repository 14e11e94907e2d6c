#include "os/ublk_registry.h"

#include <bsd/string.h>
#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/json_helpers.h"
#include "lib/random.h"

/* An upgraded daemon takes over from an older one, so none of these may ever change: the folders,
 * the mark, the hash, and the label's keys. */
#define RUN_FOLDER "/run/bioqd"
#define LABEL_FOLDER RUN_FOLDER "/devices"
static constexpr uint64_t MARK = 0xb10d;
static constexpr int HASH_BITS = 48;

static uint64_t hash_number(uint64_t hash, uint64_t number)
{
	hash ^= number;
	return bioq_random(&hash);
}

static uint64_t hash_text(uint64_t hash, const char *text)
{
	do
		hash = hash_number(hash, (unsigned char)*text);
	while (*text++);
	return hash;
}

uint64_t ublk_token(const struct ublk_label *label)
{
	uint64_t hash = hash_text(hash_text(0, label->export), label->identity);

	hash = hash_number(hash, label->offset_bytes);
	hash = hash_number(hash, label->size_bytes);
	hash = hash_number(hash, label->sector_bytes);
	hash = hash_number(hash, label->read_only);
	return MARK << HASH_BITS | hash >> (64 - HASH_BITS);
}

static struct sysfs_text label_path(uint32_t id)
{
	return sysfs_path(LABEL_FOLDER "/ublkb%u", id);
}

int ublk_label_write(uint32_t id, const struct ublk_label *label, struct bioq_error *error)
{
	struct json_object *object = json_object_new_object();
	const struct sysfs_text draft = sysfs_path("%s.new", label_path(id).text);
	int code = 0;

	json_object_object_add(object, "export", json_object_new_string(label->export));
	json_object_object_add(object, "identity", json_object_new_string(label->identity));
	put_count(object, "offset", label->offset_bytes);
	put_count(object, "size", label->size_bytes);
	put_count(object, "sector", label->sector_bytes);
	put_flag(object, "read_only", label->read_only);
	put_count(object, "diskseq", label->attachment.diskseq);
	put_count(object, "trust", label->attachment.trust);
	json_object_object_add(object, "drive", json_object_new_string(label->drive));
	json_object_object_add(object, "path", json_object_new_string(label->path));

	if ((mkdir(RUN_FOLDER, 0755) && errno != EEXIST) ||
	    (mkdir(LABEL_FOLDER, 0700) && errno != EEXIST) ||
	    json_object_to_file(draft.text, object) || rename(draft.text, label_path(id).text))
		code = bioq_fail(error, -EIO,
				 "cannot write %s: %m; ublk needs " RUN_FOLDER " writable",
				 label_path(id).text);
	json_object_put(object);
	return code;
}

static void read_label(uint32_t id, struct ublk_label *label)
{
	struct json_object *object = json_object_from_file(label_path(id).text);

	strlcpy(label->export, get_text(object, "export"), sizeof(label->export));
	strlcpy(label->identity, get_text(object, "identity"), sizeof(label->identity));
	label->offset_bytes = get_count(object, "offset");
	label->size_bytes = get_count(object, "size");
	label->sector_bytes = get_count(object, "sector");
	label->read_only = get_count(object, "read_only");
	label->attachment.diskseq = get_count(object, "diskseq");
	label->attachment.trust = (enum wwid_trust)get_count(object, "trust");
	strlcpy(label->drive, get_text(object, "drive"), sizeof(label->drive));
	strlcpy(label->path, get_text(object, "path"), sizeof(label->path));
	json_object_put(object);
}

int ublk_lookup(struct ublk_control *control, uint32_t id, struct ublk_entry *entry)
{
	entry->info = (struct ublksrv_ctrl_dev_info){};
	int code = ublk_command(control, UBLK_U_CMD_GET_DEV_INFO, id, &entry->info,
				sizeof(entry->info));

	/* -EINVAL is the answer about an unprivileged device, which ours never are. */
	if (code && code != -EINVAL)
		return code;
	if (entry->info.ublksrv_flags >> HASH_BITS != MARK)
		return -ENODEV;
	read_label(id, &entry->label);
	if (ublk_token(&entry->label) != entry->info.ublksrv_flags)
		memset(&entry->label, 0, sizeof(entry->label));
	return 0;
}

static int is_device(const struct dirent *name)
{
	return strncmp(name->d_name, "ublkc", strlen("ublkc")) == 0;
}

int ublk_list(struct ublk_control *control, struct ublk_list *list, struct bioq_error *error)
{
	struct dirent **names;
	int count = scandir("/sys/class/ublk-char", &names, is_device, versionsort);
	int code = 0;

	if (count < 0)
		return bioq_fail(error, -EIO, "cannot list /sys/class/ublk-char: %m; mount sysfs");
	*list = (struct ublk_list){ calloc((size_t)count + 1, sizeof(*list->entries)), 0 };
	if (!list->entries)
		code = bioq_fail(error, -ENOMEM, "out of memory");
	for (int i = 0; list->entries && i < count && !code; i++) {
		uint32_t id = (uint32_t)strtoul(names[i]->d_name + strlen("ublkc"), nullptr, 10);

		code = ublk_lookup(control, id, &list->entries[list->count]);
		if (!code)
			list->count++;
		else if (code == -ENODEV)
			code = 0;
		else
			bioq_fail(error, code, "cannot ask about %s: %s; ublk needs root",
				  ublk_block_path(id).text, strerror(-code));
	}
	while (count)
		free(names[--count]);
	free(names);
	return code;
}

int ublk_remove(struct ublk_control *control, uint32_t id, struct bioq_error *error)
{
	/* First, since the number may be another device's as soon as this one is deleted. */
	unlink(label_path(id).text);

	/* Deleting would stop it too, but under a lock that every other device needs. */
	int code = ublk_command(control, UBLK_U_CMD_STOP_DEV, id, nullptr, 0)
			   ?: ublk_command(control, UBLK_U_CMD_DEL_DEV, id, nullptr, 0);

	/* After -EINTR it is gone, and only its number is taken until the last user lets go. */
	if (code && code != -EINTR && code != -ENODEV)
		return bioq_fail(error, code, "cannot remove %s: %s", ublk_block_path(id).text,
				 strerror(-code));
	return 0;
}
