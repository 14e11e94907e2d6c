#include "daemon/reconcile.h"

#include <errno.h>
#include <string.h>

#include "daemon/export/nbd/server.h"
#include "daemon/export/ublk/ublk.h"
#include "daemon/outlet.h"
#include "daemon/placement.h"

/* The bay that can show what is on a section's disk.  It may be one that the reload will replace,
 * since a disk cannot be opened twice. */
static struct bay *find_witness(const struct daemon *daemon, const struct bioq_config *config,
				const struct bioq_section *drive)
{
	struct bay *bay = bay_find(daemon, drive->name, BAY_SERVING);

	if (bay && !bay_misfit(bay, config))
		return bay;
	TAILQ_FOREACH(bay, &daemon->bays, link)
		if (bay->role == BAY_SERVING && bay_misfit(bay, config) &&
		    strcmp(bay->drive->settings.path, drive->values.drive.path) == 0)
			return bay;
	return bay_find(daemon, drive->name, BAY_ON_TRIAL);
}

static struct bay *find_witness_for_export(const struct daemon *daemon,
					   const struct bioq_config *config,
					   const struct bioq_section *export)
{
	return find_witness(
		daemon, config,
		bioq_config_find(config, BIOQ_SCOPE_DRIVE, export->values.export.drive));
}

static bool stays(const struct daemon *daemon, const struct bioq_config *config,
		  const struct bioq_section *export)
{
	return placement_incumbent(daemon, export) &&
	       !bay_misfit(bay_find(daemon, export->values.export.drive, BAY_SERVING), config);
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

int reconcile_scout(struct daemon *daemon, const struct bioq_config *config,
		    struct bioq_error *error)
{
	if (check_daemon(daemon, config, error))
		return -EINVAL;
	BIOQ_SECTION_FOREACH(export, config, BIOQ_SCOPE_EXPORT) {
		if (!export->values.export.partition || stays(daemon, config, export))
			continue;

		struct bay *witness = find_witness_for_export(daemon, config, export);

		if (witness)
			bay_read_table(witness);
	}
	BIOQ_SECTION_FOREACH(drive, config, BIOQ_SCOPE_DRIVE) {
		if (find_witness(daemon, config, drive))
			continue;

		struct bay *bay = bay_create(daemon, config, drive, error);

		if (!bay)
			return bioq_config_locate_error(config, drive, nullptr, error);
		bay_try(bay);
	}
	return 0;
}

static int check_departure(const struct outlet *outlet, const struct bioq_config *config,
			   struct bioq_error *error)
{
	const struct export *export = outlet->export;
	const struct bioq_section *section =
		bioq_config_find(config, BIOQ_SCOPE_EXPORT, export->name);
	const char *cure = export->settings.via == BIOQ_VIA_UBLK ? "unmount or close it first"
								 : "disconnect its clients first";

	if (section && stays(outlet->bay->daemon, config, section))
		return 0;
	if (!outlet_in_use(outlet))
		return 0;
	if (!section)
		return bioq_fail(error, -EBUSY,
				 "%s: export \"%s\" is in use and cannot be removed; %s",
				 config->file, export->name, cure);

	const struct bioq_setting *fixed =
		bioq_find_non_live_change(BIOQ_SCOPE_EXPORT, &export->settings, &section->values);

	if (fixed)
		bioq_fail(error, 0, "%s cannot change while it is in use; %s", fixed->key, cure);
	else
		bioq_fail(error, 0, "the %s of its drive cannot change while it is in use; %s",
			  bay_misfit(outlet->bay, config), cure);
	bioq_config_locate_error(config, section, fixed ? fixed->key : nullptr, error);
	return -EBUSY;
}

static int check_arrival(const struct daemon *daemon, const struct bioq_config *config,
			 const struct bioq_section *section, struct bioq_error *error)
{
	const struct bioq_export_settings *export = &section->values.export;
	const struct bay *witness = find_witness_for_export(daemon, config, section);
	struct range range;

	if (export->via == BIOQ_VIA_UBLK && ublk_probe(error))
		return bioq_config_locate_error(config, section, "via", error);
	if (*export->socket && nbd_server_check_socket(daemon, export, error))
		return bioq_config_locate_error(config, section, "socket", error);
	if (witness && witness->surveyed && witness->drive->state == DRIVE_ONLINE)
		return placement_choose(config, section, witness, &range, error);
	return 0;
}

int reconcile_check(struct daemon *daemon, const struct bioq_config *config,
		    struct bioq_error *error)
{
	const struct outlet *outlet;
	const struct bay *bay;

	BIOQ_SECTION_FOREACH(export, config, BIOQ_SCOPE_EXPORT)
		if (!stays(daemon, config, export) && check_arrival(daemon, config, export, error))
			return -EINVAL;
	TAILQ_FOREACH(bay, &daemon->bays, link)
		TAILQ_FOREACH(outlet, &bay->outlets, link)
			if (outlet->listed && check_departure(outlet, config, error))
				return -EBUSY;
	return 0;
}

void reconcile_abandon(struct daemon *daemon)
{
	struct bay *bay;

	TAILQ_FOREACH(bay, &daemon->bays, link)
		if (bay->role == BAY_ON_TRIAL)
			bay_retire(bay);
}

static bool take_values(struct daemon *daemon, const struct bioq_section *section, void *running)
{
	bool changed = false;

	BIOQ_SETTING_FOREACH(setting, 1U << section->scope) {
		if (bioq_setting_equal(setting, running, &section->values))
			continue;
		daemon_tell_change(daemon, "%s \"%s\": %s is now %s, was %s",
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

	if (drive && take_values(daemon, section, &drive->settings))
		drive_reconfigure(drive);
	if (export && take_values(daemon, section, &export->settings))
		export_reconfigure(export);
}

static void remove_unwanted(struct bay *bay, const struct bioq_config *config)
{
	struct outlet *outlet;

	if (bay_misfit(bay, config)) {
		bay_retire(bay);
		return;
	}
	TAILQ_FOREACH(outlet, &bay->outlets, link) {
		if (!outlet->listed)
			continue;

		const struct bioq_section *section =
			bioq_config_find(config, BIOQ_SCOPE_EXPORT, outlet->export->name);

		if (!section || !placement_incumbent(bay->daemon, section))
			outlet_dismiss(outlet);
	}
}

static void serve_drive(struct daemon *daemon, const struct bioq_section *section)
{
	struct bay *bay = bay_find(daemon, section->name, BAY_SERVING);

	if (!bay)
		bay = bay_find(daemon, section->name, BAY_ON_TRIAL);
	reconcile_values(daemon, section); /* first, for the path of a drive that vanished */
	if (!bay) {
		bay_serve_new(daemon, section);
		return;
	}
	bay_serve(bay);
	reconcile_values(daemon, section); /* again, for what was set while it was on trial */
}

int reconcile_commit(struct daemon *daemon, struct bioq_config *config, struct bioq_error *error)
{
	struct bioq_config *written = bioq_config_clone(config);
	struct bay *bay;

	if (!written)
		return bioq_fail(error, -ENOMEM, "out of memory");
	if (daemon->config)
		bioq_config_keep_overrides(config, daemon->config, daemon->written);
	bioq_config_free(daemon->config);
	bioq_config_free(daemon->written);
	daemon->config = config;
	daemon->written = written;

	TAILQ_FOREACH(bay, &daemon->bays, link)
		if (bay->role == BAY_SERVING)
			remove_unwanted(bay, config);
	BIOQ_SECTION_FOREACH(export, config, BIOQ_SCOPE_EXPORT)
		reconcile_values(daemon, export);
	BIOQ_SECTION_FOREACH(drive, config, BIOQ_SCOPE_DRIVE)
		serve_drive(daemon, drive);
	reconcile_abandon(daemon);
	return 0;
}
