#include "daemon/outlet.h"

#include <stdlib.h>

#include "daemon/control/control.h"
#include "daemon/export/nbd/server.h"
#include "daemon/export/ublk/ublk.h"
#include "daemon/placement.h"
#include "lib/stats/format.h"

static struct outlet *outlet_of(struct message *message)
{
	return container_of(message, struct outlet, outcome.message);
}

static bool is_ublk(const struct outlet *outlet)
{
	return outlet->export->settings.via == BIOQ_VIA_UBLK;
}

/* `bioqctl status` shows the last such reason as the drive's problem. */
static void tell_refusal(struct bay *bay, const char *name, const struct bioq_error *error)
{
	struct bioq_error told = daemon_tell_failure(bay->daemon, "export", name, error);

	bay->daemon->refused_exports++;
	if (bay->drive->state == DRIVE_ONLINE)
		bay->drive->problem = told;
}

static void destroyed(struct message *message)
{
	struct outlet *outlet = outlet_of(message);
	struct bay *bay = outlet->bay;

	TAILQ_REMOVE(&bay->outlets, outlet, link);
	free(outlet);
	bay_step_ends(bay);
}

static void destroy(struct outlet *outlet)
{
	outlet->outcome.message.run = destroyed;
	export_destroy(outlet->export, &outlet->outcome);
}

static void withdrawn(struct message *message)
{
	struct outlet *outlet = outlet_of(message);

	if (outlet->outcome.code)
		daemon_tell_failure(outlet->bay->daemon, "export", outlet->export->name,
				    &outlet->outcome.error);
	destroy(outlet);
}

static void leave(struct outlet *outlet)
{
	struct export *export = outlet->export;

	bay_step_begins(outlet->bay);
	if (!is_ublk(outlet)) {
		destroy(outlet);
		return;
	}

	/* A cap would only slow the writing back of the device's dirty pages. */
	export->settings.max_iops = export->settings.max_bytes_per_s = 0;
	export_reconfigure(export);

	/* A device is worth pausing only if the next daemon will find the same bytes behind it. */
	bool keep = export->drive->state == DRIVE_ONLINE && !outlet->misplaced;

	outlet->outcome.message.run = withdrawn;
	ublk_withdraw(export, keep ? UBLK_KEEP_IF_USED : UBLK_REMOVE, &outlet->outcome);
}

static void unlist(struct outlet *outlet)
{
	struct daemon *daemon = outlet->bay->daemon;

	if (outlet->on_nbd)
		nbd_server_withdraw(daemon, outlet->export);
	TAILQ_REMOVE(&daemon->exports, outlet->export, link);
	outlet->listed = outlet->on_nbd = false;
	if (!outlet->publishing)
		leave(outlet);
}

void outlet_dismiss(struct outlet *outlet)
{
	if (!outlet->listed)
		return;
	daemon_tell_change(outlet->bay->daemon, "export \"%s\": removed", outlet->export->name);
	unlist(outlet);
}

static void refuse(struct outlet *outlet, const struct bioq_error *error)
{
	tell_refusal(outlet->bay, outlet->export->name, error);
	unlist(outlet);
}

void outlet_announce(const struct outlet *outlet)
{
	const struct export *export = outlet->export;
	struct daemon *daemon = outlet->bay->daemon;
	const char *socket =
		*export->settings.socket ? export->settings.socket : daemon->settings.nbd;

	if (!outlet->listed || outlet->publishing)
		return;
	daemon_tell_change(daemon, "export \"%s\": serving %s of %s%s at %s%s%s", export->name,
			   bioq_format_bytes(export->size_bytes).text, export->drive->settings.path,
			   export->read_only ? ", read-only," : "", export->device_path,
			   is_ublk(outlet) && outlet->on_nbd ? " and " : "",
			   outlet->on_nbd ? socket : "");
}

static void published(struct message *message)
{
	struct outlet *outlet = outlet_of(message);

	if (outlet->listed && outlet->outcome.code)
		refuse(outlet, &outlet->outcome.error);
	outlet->publishing = false;
	if (outlet->listed)
		outlet_announce(outlet);
	else
		leave(outlet);
	bay_step_ends(outlet->bay);
}

static void publish_on_ublk(struct outlet *outlet)
{
	outlet->publishing = true;
	outlet->outcome.message.run = published;
	bay_step_begins(outlet->bay);
	ublk_publish(outlet->export, &outlet->outcome);
}

static void publish_on_nbd(struct outlet *outlet)
{
	struct daemon *daemon = outlet->bay->daemon;
	struct bioq_error error;

	if (!daemon->nbd || !outlet->listed || (is_ublk(outlet) && !daemon->ublk_also_by_nbd))
		return;
	if ((!is_ublk(outlet) && ublk_check_none_paused_on(outlet->export, &error)) ||
	    nbd_server_publish(daemon, outlet->export, &error))
		refuse(outlet, &error);
	else
		outlet->on_nbd = true;
}

void outlets_publish_on_nbd(struct bay *bay)
{
	struct outlet *outlet;

	TAILQ_FOREACH(outlet, &bay->outlets, link)
		publish_on_nbd(outlet);
}

static struct outlet *create(struct bay *bay, const struct bioq_section *section,
			     struct range range)
{
	struct outlet *outlet = calloc(1, sizeof(*outlet));
	struct bioq_error error = { "out of memory" };

	if (!outlet ||
	    export_create(&outlet->export, bay->drive, section->name, &section->values.export,
			  range.offset_bytes, range.size_bytes, &error)) {
		tell_refusal(bay, section->name, &error);
		free(outlet);
		return nullptr;
	}
	outlet->bay = bay;
	TAILQ_INSERT_TAIL(&bay->outlets, outlet, link);
	return outlet;
}

static void add(struct bay *bay, const struct bioq_section *section)
{
	struct daemon *daemon = bay->daemon;
	struct bioq_error error;
	struct range range;

	if (placement_choose(daemon->config, section, bay, &range, &error)) {
		tell_refusal(bay, section->name, &error);
		return;
	}

	struct outlet *outlet = create(bay, section, range);

	if (!outlet)
		return;
	outlet->listed = true;
	TAILQ_INSERT_TAIL(&daemon->exports, outlet->export, link);
	control_export_added(daemon, outlet->export);
	if (is_ublk(outlet))
		publish_on_ublk(outlet);
	publish_on_nbd(outlet);
	outlet_announce(outlet);
}

void outlets_add_missing(struct bay *bay)
{
	struct daemon *daemon = bay->daemon;

	*bay->drive->problem.text = '\0';
	BIOQ_SECTION_FOREACH(section, daemon->config, BIOQ_SCOPE_EXPORT)
		if (bioq_export_is_on(section, bay->name) &&
		    !daemon_find_export(daemon, section->name))
			add(bay, section);

	/* A start or a reload sorts once, at its end. */
	if (daemon->phase == DAEMON_RUNNING)
		daemon_sort(daemon);
}

static bool is_in_place(const struct outlet *outlet)
{
	const struct bioq_config *config = outlet->bay->daemon->config;
	const struct export *export = outlet->export;
	struct bioq_error unused;
	struct range range;

	return placement_locate(config, bioq_config_find(config, BIOQ_SCOPE_EXPORT, export->name),
				outlet->bay, &range, &unused) == 0 &&
	       range.offset_bytes == export->offset_bytes &&
	       range.size_bytes == export->size_bytes &&
	       export->info.sector_bytes == export->drive->info.sector_bytes;
}

void outlets_resume_or_dismiss(struct bay *bay)
{
	struct outlet *outlet;

	TAILQ_FOREACH(outlet, &bay->outlets, link) {
		if (!outlet->listed)
			continue;
		outlet->misplaced = !is_in_place(outlet);
		if (outlet->misplaced)
			outlet_dismiss(outlet);
		else
			export_resume(outlet->export);
	}
}

void outlets_fail_paused(struct bay *bay)
{
	BIOQ_SECTION_FOREACH(section, bay->daemon->config, BIOQ_SCOPE_EXPORT) {
		if (!bioq_export_is_on(section, bay->name) ||
		    section->values.export.via != BIOQ_VIA_UBLK)
			continue;

		struct outlet *stand_in = create(bay, section, (struct range){});

		if (stand_in)
			publish_on_ublk(stand_in);
	}
}

bool outlet_in_use(const struct outlet *outlet)
{
	const struct export *export = outlet->export;

	if (!outlet->listed || outlet->publishing || export->drive->state != DRIVE_ONLINE)
		return false;
	return is_ublk(outlet) ? ublk_in_use(export) : export->client_count > 0;
}
