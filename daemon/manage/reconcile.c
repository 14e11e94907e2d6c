#include "daemon/manage/reconcile.h"

#include <stdlib.h>
#include <string.h>

#include "daemon/export/nbd/server.h"
#include "daemon/export/ublk/ublk.h"
#include "daemon/manage/managed_export.h"
#include "daemon/manage/placement.h"

/* The drive that can show what is on a section's disk.  It may be one that the reload will
 * replace, since a disk cannot be opened twice. */
static struct managed_drive *find_probe_drive(const struct daemon *daemon,
					      const struct bioq_config *config,
					      const struct bioq_section *drive)
{
	struct managed_drive *mdrive = managed_drive_find(daemon, drive->name, MANAGED_ACTIVE);

	if (mdrive && !managed_drive_needs_reopen(mdrive, config))
		return mdrive;
	TAILQ_FOREACH(mdrive, &daemon->managed_drives, link)
		if (mdrive->state == MANAGED_ACTIVE && managed_drive_needs_reopen(mdrive, config) &&
		    strcmp(mdrive->drive.settings.path, drive->values.drive.path) == 0)
			return mdrive;
	return managed_drive_find(daemon, drive->name, MANAGED_CANDIDATE);
}

static struct managed_drive *find_probe_drive_for_export(const struct daemon *daemon,
							 const struct bioq_config *config,
							 const struct bioq_section *export)
{
	return find_probe_drive(
		daemon, config,
		bioq_config_find(config, BIOQ_SCOPE_DRIVE, export->values.export.drive));
}

static bool is_unchanged(const struct daemon *daemon, const struct bioq_config *config,
			 const struct bioq_section *export)
{
	return placement_current_export(daemon, export) &&
	       !managed_drive_needs_reopen(
		       managed_drive_find(daemon, export->values.export.drive, MANAGED_ACTIVE),
		       config);
}

static int check_daemon(const struct daemon *daemon, const struct bioq_config *config,
			struct bioq_error *error)
{
	const struct bioq_section *running = daemon->config->daemon;
	const struct bioq_setting *fixed = bioq_find_non_live_change(
		BIOQ_SCOPE_DAEMON, &running->values, &config->daemon->values);

	if (!fixed)
		return 0;
	bioq_fail(error, 0, "%s changes only at a start; restart bioqd, or put back %s", fixed->key,
		  bioq_setting_format(fixed, &running->values).text);
	return bioq_config_locate_error(config, config->daemon, fixed->key, error);
}

int reconcile_look_up(struct candidate *candidate, struct bioq_error *error)
{
	size_t count = 0;
	bool uses_ublk = false;

	BIOQ_SECTION_FOREACH(section, candidate->config, BIOQ_SCOPE_EXPORT) {
		const struct bioq_export_settings *export = &section->values.export;

		uses_ublk |= export->via == BIOQ_VIA_UBLK;
		if (!*export->socket)
			continue;

		struct endpoint *endpoints =
			reallocarray(candidate->endpoints, count + 1, sizeof(*endpoints));

		if (!endpoints)
			return bioq_fail(error, -ENOMEM, "out of memory");
		endpoints[count++] = endpoint_resolve(export->socket, export->owner, export->group);
		candidate->endpoints = endpoints;
	}
	candidate->ublk_code = uses_ublk ? ublk_probe(&candidate->ublk_error) : 0;
	return 0;
}

int reconcile_prepare(struct daemon *daemon, const struct bioq_config *config,
		      struct bioq_error *error)
{
	if (check_daemon(daemon, config, error))
		return -EINVAL;
	BIOQ_SECTION_FOREACH(export, config, BIOQ_SCOPE_EXPORT) {
		if (!export->values.export.partition || is_unchanged(daemon, config, export))
			continue;

		struct managed_drive *probe_drive =
			find_probe_drive_for_export(daemon, config, export);

		if (probe_drive)
			managed_drive_read_table(probe_drive);
	}
	BIOQ_SECTION_FOREACH(drive, config, BIOQ_SCOPE_DRIVE) {
		if (find_probe_drive(daemon, config, drive))
			continue;

		struct managed_drive *mdrive = managed_drive_create(daemon, config, drive, error);

		if (!mdrive)
			return bioq_config_locate_error(config, drive, nullptr, error);
		managed_drive_open(mdrive);
	}
	return 0;
}

static int check_removal(const struct managed_export *mexport, const struct bioq_config *config,
			 uint64_t since_ns, struct bioq_error *error)
{
	const struct export *export = &mexport->export;
	const struct bioq_section *section =
		bioq_config_find(config, BIOQ_SCOPE_EXPORT, export->spec.name);
	const char *hint = export->settings.via == BIOQ_VIA_UBLK ? "unmount or close it first"
								 : "disconnect its clients first";

	if (section && is_unchanged(mexport->mdrive->daemon, config, section))
		return 0;

	int code = managed_export_check_unused(mexport, since_ns);

	if (!code)
		return 0;
	if (code == -EINPROGRESS)
		return bioq_fail(
			error, code,
			"cannot tell whether export \"%s\" is in use, since its drive does not answer",
			export->spec.name);
	if (!section)
		return bioq_fail(error, code,
				 "%s: export \"%s\" is in use and cannot be removed; %s",
				 config->file, export->spec.name, hint);

	const struct bioq_setting *fixed =
		bioq_find_non_live_change(BIOQ_SCOPE_EXPORT, &export->settings, &section->values);

	if (fixed)
		bioq_fail(error, 0, "%s cannot change while it is in use; %s", fixed->key, hint);
	else
		bioq_fail(error, 0, "the %s of its drive cannot change while it is in use; %s",
			  managed_drive_needs_reopen(mexport->mdrive, config), hint);
	bioq_config_locate_error(config, section, fixed ? fixed->key : nullptr, error);
	return code;
}

static const struct endpoint *find_endpoint(const struct candidate *candidate, const char *address)
{
	const struct endpoint *endpoint = candidate->endpoints;

	while (strcmp(endpoint->address, address) != 0)
		endpoint++;
	return endpoint;
}

static int check_addition(const struct daemon *daemon, const struct candidate *candidate,
			  const struct bioq_section *section, struct bioq_error *error)
{
	const struct bioq_config *config = candidate->config;
	const struct bioq_export_settings *export = &section->values.export;
	const struct managed_drive *probe_drive =
		find_probe_drive_for_export(daemon, config, section);
	struct range range;

	if (export->via == BIOQ_VIA_UBLK && candidate->ublk_code) {
		*error = candidate->ublk_error;
		return bioq_config_locate_error(config, section, "via", error);
	}
	if (*export->socket &&
	    nbd_server_check_socket(daemon, find_endpoint(candidate, export->socket), error))
		return bioq_config_locate_error(config, section, "socket", error);
	if (probe_drive && probe_drive->layout_valid && probe_drive->drive.state == DRIVE_ONLINE)
		return placement_choose(config, section, probe_drive, &range, error);
	return 0;
}

int reconcile_check(struct daemon *daemon, const struct candidate *candidate, uint64_t since_ns,
		    struct bioq_error *error)
{
	const struct bioq_config *config = candidate->config;
	const struct managed_export *mexport;
	const struct managed_drive *mdrive;
	struct bioq_error later;
	int code = 0;

	BIOQ_SECTION_FOREACH(export, config, BIOQ_SCOPE_EXPORT)
		if (!is_unchanged(daemon, config, export) &&
		    check_addition(daemon, candidate, export, error))
			return -EINVAL;

	/* Ask about every export, so that their checks run in parallel. */
	TAILQ_FOREACH(mdrive, &daemon->managed_drives, link) {
		TAILQ_FOREACH(mexport, &mdrive->exports, link) {
			int result = mexport->listed
					     ? check_removal(mexport, config, since_ns, &later)
					     : 0;

			if (result && code != -EBUSY) {
				code = result;
				*error = later;
			}
		}
	}
	return code;
}

void reconcile_abort(struct daemon *daemon)
{
	struct managed_drive *mdrive;

	TAILQ_FOREACH(mdrive, &daemon->managed_drives, link)
		if (mdrive->state == MANAGED_CANDIDATE)
			managed_drive_remove(mdrive);
}

static bool apply_values(struct daemon *daemon, const struct bioq_section *section, void *running)
{
	bool changed = false;

	BIOQ_SETTING_FOREACH(setting, 1U << section->scope) {
		if (bioq_setting_equal(setting, running, &section->values))
			continue;
		daemon_report_change(daemon, "%s \"%s\": %s is now %s, was %s",
				     bioq_scope_name(section->scope), section->name, setting->key,
				     bioq_setting_format(setting, &section->values).text,
				     bioq_setting_format(setting, running).text);
		bioq_setting_copy(setting, running, &section->values);
		changed = true;
	}
	return changed;
}

void reconcile_values(struct daemon *daemon, const struct bioq_section *section)
{
	bool is_drive = section->scope == BIOQ_SCOPE_DRIVE;
	struct drive *drive = is_drive ? daemon_find_drive(daemon, section->name) : nullptr;
	struct export *export = is_drive ? nullptr : daemon_find_export(daemon, section->name);

	if (drive && apply_values(daemon, section, &drive->settings))
		engine_configure(drive->engine, &drive->settings);
	if (export && apply_values(daemon, section, &export->settings))
		engine_export_configure(export->engine_export, &export->settings);
}

static void remove_unwanted(struct managed_drive *mdrive, const struct bioq_config *config)
{
	struct managed_export *mexport;

	if (managed_drive_needs_reopen(mdrive, config)) {
		managed_drive_remove(mdrive);
		return;
	}
	TAILQ_FOREACH(mexport, &mdrive->exports, link) {
		if (!mexport->listed)
			continue;

		const struct bioq_section *section =
			bioq_config_find(config, BIOQ_SCOPE_EXPORT, mexport->export.spec.name);

		if (!section || !placement_current_export(mdrive->daemon, section))
			managed_export_remove(mexport);
	}
}

static void serve_drive(struct daemon *daemon, const struct bioq_section *section)
{
	struct managed_drive *mdrive = managed_drive_find(daemon, section->name, MANAGED_ACTIVE);

	if (!mdrive)
		mdrive = managed_drive_find(daemon, section->name, MANAGED_CANDIDATE);
	reconcile_values(daemon, section); /* first, for the path of a drive that was removed */
	if (!mdrive) {
		managed_drive_add(daemon, section);
		return;
	}
	managed_drive_activate(mdrive);
	reconcile_values(daemon, section); /* again, for what was set while it was a candidate */
}

int reconcile_commit(struct daemon *daemon, struct bioq_config *config, struct bioq_error *error)
{
	struct bioq_config *loaded = bioq_config_clone(config);
	struct managed_drive *mdrive;

	if (!loaded)
		return bioq_fail(error, -ENOMEM, "out of memory");
	if (daemon->config)
		bioq_config_keep_overrides(config, daemon->config, daemon->loaded_config);
	bioq_config_free(daemon->config);
	bioq_config_free(daemon->loaded_config);
	daemon->config = config;
	daemon->loaded_config = loaded;

	TAILQ_FOREACH(mdrive, &daemon->managed_drives, link)
		if (mdrive->state == MANAGED_ACTIVE)
			remove_unwanted(mdrive, config);
	BIOQ_SECTION_FOREACH(export, config, BIOQ_SCOPE_EXPORT)
		reconcile_values(daemon, export);
	BIOQ_SECTION_FOREACH(drive, config, BIOQ_SCOPE_DRIVE)
		serve_drive(daemon, drive);
	reconcile_abort(daemon);
	return 0;
}
