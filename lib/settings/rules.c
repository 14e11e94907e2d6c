/* rules.c - checks the settings against each other, without opening any drive. */
#include <string.h>

#include "lib/settings/config.h"
#include "lib/settings/units.h"

static constexpr int SMALLEST_SECTOR_BYTES = 512;

#define REJECT(section, key, ...)                                                                  \
	(bioq_fail(error, 0, __VA_ARGS__), bioq_config_locate_error(config, section, key, error))

static bool starts_with(const char *text, const char *start)
{
	return strncmp(text, start, strlen(start)) == 0;
}

static int check_drive(const struct bioq_config *config, const struct bioq_section *section,
		       struct bioq_error *error)
{
	const char *path = section->values.drive.path;

	if (!*path)
		return REJECT(section, nullptr,
			      "path is missing; add one like path = /dev/disk/by-id/...");
	if (starts_with(path, "/dev/disk/by-uuid/") || starts_with(path, "/dev/disk/by-label/"))
		return REJECT(
			section, "path",
			"%s names a file system, and will point to the export; use the disk's name in /dev/disk/by-id",
			path);
	BIOQ_SECTION_FOREACH(earlier, config, BIOQ_SCOPE_DRIVE) {
		if (earlier == section || starts_with(path, "emulated:"))
			break;
		if (strcmp(path, earlier->values.drive.path) == 0)
			return REJECT(
				section, "path",
				"%s is also drive \"%s\"; keep one drive, and give it several exports",
				path, earlier->name);
	}
	return 0;
}

static int check_range(const struct bioq_config *config, const struct bioq_section *section,
		       struct bioq_error *error)
{
	const struct bioq_export_settings *export = &section->values.export;
	bool bad_offset = export->offset_bytes % SMALLEST_SECTOR_BYTES;
	const char *key = bad_offset ? "offset" : "size";

	if (export->partition && (export->offset_bytes || export->size_bytes))
		return REJECT(section, "partition", "use either partition, or offset and size");
	if (bad_offset || export->size_bytes % SMALLEST_SECTOR_BYTES)
		return REJECT(
			section, key,
			"%s %s is not a whole number of sectors; use a multiple of %d bytes", key,
			bioq_exact_bytes(bad_offset ? export->offset_bytes : export->size_bytes)
				.text,
			SMALLEST_SECTOR_BYTES);
	return 0;
}

/* Whether the export sets `key` itself.  A value from [defaults] need not apply to every export. */
static bool is_set_here(struct bioq_section *section, const char *key, const char *value)
{
	struct bioq_error unused;
	const struct bioq_setting *setting = bioq_setting_find(key, BIOQ_EXPORT_KEYS, &unused);

	return *value && bioq_section_origin(section, setting)->source >= BIOQ_SOURCE_OWN_SECTION;
}

static bool list_contains(const char *list, const char *item)
{
	while (*(list += strspn(list, ", "))) {
		size_t length = strcspn(list, ",");
		const char *next = list + length;

		while (list[length - 1] == ' ')
			length--;
		if (length == strlen(item) && strncmp(list, item, length) == 0)
			return true;
		list = next;
	}
	return false;
}

static int check_access(const struct bioq_config *config, struct bioq_section *section,
			struct bioq_error *error)
{
	const struct bioq_daemon_settings *daemon = &config->daemon->values.daemon;
	const struct bioq_export_settings *export = &section->values.export;
	const char *nbd_key = *export->socket				     ? "socket"
			      : is_set_here(section, "allow", export->allow) ? "allow"
									     : nullptr;
	const char *socket_key = is_set_here(section, "owner", export->owner)	? "owner"
				 : is_set_here(section, "group", export->group) ? "group"
										: nullptr;

	if (export->via == BIOQ_VIA_UBLK && nbd_key)
		return REJECT(section, nbd_key,
			      "%s applies to NBD only; remove it, or use via = nbd", nbd_key);
	if (export->via == BIOQ_VIA_NBD && *export->allow && !*daemon->tls_certificates &&
	    !*daemon->tls_psk)
		return REJECT(
			section, "allow",
			"allow names TLS identities, but there is no TLS; set tls_certificates or tls_psk in [daemon]");
	if (!*export->socket && socket_key)
		return REJECT(
			section, socket_key,
			"%s applies to the export's own NBD socket; add socket = PATH, or remove it",
			socket_key);
	if (export->via == BIOQ_VIA_NBD && !*export->socket && !*daemon->nbd)
		return REJECT(
			section, "via",
			"no NBD client could reach it; set nbd in [daemon], or give it a socket");
	if (*export->socket && (strcmp(export->socket, daemon->control) == 0 ||
				list_contains(daemon->nbd, export->socket)))
		return REJECT(section, "socket", "%s is the daemon's socket; choose another",
			      export->socket);
	return 0;
}

int bioq_config_check_overlap(const struct bioq_config *config, const struct bioq_section *export,
			      const struct bioq_section *other, struct bioq_error *error)
{
	const struct bioq_export_settings *one = &export->values.export,
					  *two = &other->values.export;

	if (one->read_only || two->read_only || (one->shared && two->shared))
		return 0;
	return REJECT(
		export, nullptr,
		"overlaps export \"%s\" on drive \"%s\", and both are writable; move one, make one read_only, or set shared = yes in both",
		other->name, one->drive);
}

static bool is_whole_drive(const struct bioq_export_settings *export)
{
	return !export->partition && !export->offset_bytes && !export->size_bytes;
}

static bool starts_before_end(const struct bioq_export_settings *export,
			      const struct bioq_export_settings *other)
{
	return !other->size_bytes || export->offset_bytes < other->offset_bytes + other->size_bytes;
}

static bool known_to_overlap(const struct bioq_export_settings *one,
			     const struct bioq_export_settings *two)
{
	if (strcmp(one->drive, two->drive) != 0)
		return false;
	if (one->partition || two->partition)
		return one->partition == two->partition || is_whole_drive(one) ||
		       is_whole_drive(two);
	return starts_before_end(one, two) && starts_before_end(two, one);
}

static int check_against_earlier(const struct bioq_config *config,
				 const struct bioq_section *section, struct bioq_error *error)
{
	const struct bioq_export_settings *export = &section->values.export;

	BIOQ_SECTION_FOREACH(earlier, config, BIOQ_SCOPE_EXPORT) {
		if (earlier == section)
			break;
		if (*export->socket && strcmp(export->socket, earlier->values.export.socket) == 0)
			return REJECT(section, "socket",
				      "%s is the socket of export \"%s\"; choose another",
				      export->socket, earlier->name);
		if (known_to_overlap(export, &earlier->values.export) &&
		    bioq_config_check_overlap(config, section, earlier, error))
			return -EINVAL;
	}
	return 0;
}

static int check_export(const struct bioq_config *config, struct bioq_section *section,
			struct bioq_error *error)
{
	const char *drive = section->values.export.drive;

	if (!*drive)
		return REJECT(section, nullptr,
			      "drive is missing; add drive = NAME, naming a [drive NAME]");
	if (!bioq_config_find(config, BIOQ_SCOPE_DRIVE, drive))
		return REJECT(section, "drive",
			      "there is no [drive %s]; add it, or name another drive's section",
			      drive);
	if (check_range(config, section, error) || check_access(config, section, error))
		return -EINVAL;
	return check_against_earlier(config, section, error);
}

int bioq_config_check(const struct bioq_config *config, struct bioq_error *error)
{
	const struct bioq_daemon_settings *daemon = &config->daemon->values.daemon;

	if (list_contains(daemon->nbd, daemon->control))
		return REJECT(config->daemon, "nbd",
			      "%s is both the control socket and an NBD socket; give each its own",
			      daemon->control);
	BIOQ_SECTION_FOREACH(section, config, BIOQ_SCOPE_DRIVE)
		if (check_drive(config, section, error))
			return -EINVAL;
	BIOQ_SECTION_FOREACH(section, config, BIOQ_SCOPE_EXPORT)
		if (check_export(config, section, error))
			return -EINVAL;
	return 0;
}
