#include "daemon/manage/managed_export.h"

#include <stdlib.h>

#include "daemon/export/nbd/server.h"
#include "daemon/export/ublk/recovery.h"
#include "daemon/export/ublk/ublk.h"
#include "daemon/manage/placement.h"
#include "lib/stats/format.h"

static struct managed_export *managed_export_of(struct message *message)
{
	return container_of(message, struct managed_export, completion.message);
}

static bool is_ublk(const struct managed_export *mexport)
{
	return mexport->export.settings.via == BIOQ_VIA_UBLK;
}

/* `bioqctl status` shows the last such reason as the drive's problem. */
static void report_refusal(struct managed_drive *mdrive, const char *name,
			   const struct bioq_error *error)
{
	struct bioq_error line = daemon_report_failure(mdrive->daemon, "export", name, error);

	mdrive->daemon->refused_exports++;
	if (mdrive->drive.state == DRIVE_ONLINE)
		mdrive->drive.problem = line;
}

static void on_destroyed(struct message *message)
{
	struct managed_export *mexport = managed_export_of(message);
	struct managed_drive *mdrive = mexport->mdrive;

	TAILQ_REMOVE(&mdrive->exports, mexport, link);
	free(mexport);
	managed_drive_end_step(mdrive);
}

static void destroy(struct managed_export *mexport)
{
	mexport->completion.message.run = on_destroyed;
	engine_export_destroy(mexport->export.engine_export, &mexport->completion);
}

static void on_withdrawn(struct message *message)
{
	struct managed_export *mexport = managed_export_of(message);

	if (mexport->completion.code)
		daemon_report_failure(mexport->mdrive->daemon, "export", mexport->export.spec.name,
				      &mexport->completion.error);
	destroy(mexport);
}

static void tear_down(struct managed_export *mexport)
{
	struct export *export = &mexport->export;

	managed_drive_begin_step(mexport->mdrive);
	if (!is_ublk(mexport)) {
		destroy(mexport);
		return;
	}

	/* A cap would only slow the writing back of the device's dirty pages. */
	export->settings.max_iops = export->settings.max_bytes_per_s = 0;
	engine_export_configure(export->engine_export, &export->settings);

	/* A device is worth pausing only if the next daemon will find the same bytes behind it. */
	bool keep = export->drive->state == DRIVE_ONLINE && !mexport->range_changed;

	mexport->completion.message.run = on_withdrawn;
	ublk_withdraw(export, keep ? UBLK_KEEP_IF_USED : UBLK_REMOVE, &mexport->completion);
}

static void unlist(struct managed_export *mexport)
{
	struct daemon *daemon = mexport->mdrive->daemon;

	nbd_server_withdraw(daemon, &mexport->export);
	TAILQ_REMOVE(&daemon->exports, &mexport->export, link);
	mexport->listed = false;
	if (!mexport->publishing)
		tear_down(mexport);
}

void managed_export_remove(struct managed_export *mexport)
{
	if (!mexport->listed)
		return;
	daemon_report_change(mexport->mdrive->daemon, "export \"%s\": removed",
			     mexport->export.spec.name);
	unlist(mexport);
}

static void refuse(struct managed_export *mexport, const struct bioq_error *error)
{
	report_refusal(mexport->mdrive, mexport->export.spec.name, error);
	unlist(mexport);
}

void managed_export_announce(const struct managed_export *mexport)
{
	const struct export *export = &mexport->export;
	struct daemon *daemon = mexport->mdrive->daemon;
	const char *socket =
		*export->settings.socket ? export->settings.socket : daemon->settings.nbd;

	if (!mexport->listed || mexport->publishing)
		return;
	daemon_report_change(
		daemon, "export \"%s\": serving %s of %s%s at %s%s%s", export->spec.name,
		bioq_format_bytes(export->spec.size_bytes).text, export->drive->settings.path,
		export->spec.read_only ? ", read-only," : "", export->device_path,
		is_ublk(mexport) && export->on_nbd ? " and " : "", export->on_nbd ? socket : "");
}

static void publish_on_nbd(struct managed_export *mexport)
{
	struct daemon *daemon = mexport->mdrive->daemon;
	struct nbd_preparation *nbd = &mexport->nbd;

	if (!daemon->nbd || !mexport->listed ||
	    (is_ublk(mexport) ? !daemon->ublk_also_by_nbd : mexport->publishing))
		return;
	if (nbd->code || nbd_server_publish(daemon, &mexport->export, &nbd->endpoint, &nbd->error))
		refuse(mexport, &nbd->error);
}

static void begin_publishing(struct managed_export *mexport)
{
	mexport->publishing = true;
	managed_drive_begin_step(mexport->mdrive);
}

static void end_publishing(struct managed_export *mexport)
{
	mexport->publishing = false;
	if (!mexport->listed)
		tear_down(mexport);
	else if (!is_ublk(mexport))
		publish_on_nbd(mexport);
	managed_export_announce(mexport);
	managed_drive_end_step(mexport->mdrive);
}

static void on_ublk_published(struct message *message)
{
	struct managed_export *mexport = managed_export_of(message);

	if (mexport->listed && mexport->completion.code)
		refuse(mexport, &mexport->completion.error);
	end_publishing(mexport);
}

static void publish_on_ublk(struct managed_export *mexport)
{
	begin_publishing(mexport);
	mexport->completion.message.run = on_ublk_published;
	ublk_publish(&mexport->export, &mexport->completion);
}

static void look_up_for_nbd(struct job *job)
{
	struct nbd_preparation *nbd = container_of(job, struct nbd_preparation, job);
	const struct bioq_export_settings *settings = &nbd->settings;

	nbd->code = ublk_check_none_paused_on(&nbd->label, settings->shared, &nbd->error);
	if (*settings->socket)
		nbd->endpoint =
			endpoint_resolve(settings->socket, settings->owner, settings->group);
}

static void on_nbd_prepared(struct job *job)
{
	end_publishing(container_of(job, struct managed_export, nbd.job));
}

static void prepare_for_nbd(struct managed_export *mexport)
{
	struct nbd_preparation *nbd = &mexport->nbd;

	begin_publishing(mexport);
	nbd->job = (struct job){ .work = look_up_for_nbd, .done = on_nbd_prepared };
	nbd->settings = mexport->export.settings;
	ublk_describe(&mexport->export, &nbd->label);
	daemon_run_blocking(mexport->mdrive->daemon, &nbd->job);
}

void managed_exports_publish_on_nbd(struct managed_drive *mdrive)
{
	struct managed_export *mexport;

	TAILQ_FOREACH(mexport, &mdrive->exports, link)
		publish_on_nbd(mexport);
}

static struct managed_export *create(struct managed_drive *mdrive,
				     const struct bioq_section *section, struct range range)
{
	struct managed_export *mexport = calloc(1, sizeof(*mexport));

	if (!mexport ||
	    export_init(&mexport->export, &mdrive->drive, section->name, &section->values.export,
			range.offset_bytes, range.size_bytes)) {
		report_refusal(mdrive, section->name, &(struct bioq_error){ "out of memory" });
		free(mexport);
		return nullptr;
	}
	mexport->mdrive = mdrive;
	TAILQ_INSERT_TAIL(&mdrive->exports, mexport, link);
	return mexport;
}

static void add(struct managed_drive *mdrive, const struct bioq_section *section)
{
	struct daemon *daemon = mdrive->daemon;
	struct bioq_error error;
	struct range range;

	if (placement_choose(daemon->config, section, mdrive, &range, &error)) {
		report_refusal(mdrive, section->name, &error);
		return;
	}

	struct managed_export *mexport = create(mdrive, section, range);

	if (!mexport)
		return;
	mexport->listed = true;
	TAILQ_INSERT_TAIL(&daemon->exports, &mexport->export, link);
	if (daemon->export_added)
		daemon->export_added(daemon, &mexport->export);
	if (is_ublk(mexport)) {
		publish_on_ublk(mexport);
		publish_on_nbd(mexport);
	} else {
		prepare_for_nbd(mexport);
	}
}

void managed_exports_add_missing(struct managed_drive *mdrive)
{
	struct daemon *daemon = mdrive->daemon;

	*mdrive->drive.problem.text = '\0';
	BIOQ_SECTION_FOREACH(section, daemon->config, BIOQ_SCOPE_EXPORT)
		if (bioq_export_is_on(section, mdrive->drive.name) &&
		    !daemon_find_export(daemon, section->name))
			add(mdrive, section);

	/* A start or a reload sorts once, at its end. */
	if (daemon->phase == DAEMON_RUNNING)
		daemon_sort(daemon);
}

static bool has_same_range(const struct managed_export *mexport)
{
	const struct bioq_config *config = mexport->mdrive->daemon->config;
	const struct export *export = &mexport->export;
	struct bioq_error unused;
	struct range range;

	return placement_locate(config,
				bioq_config_find(config, BIOQ_SCOPE_EXPORT, export->spec.name),
				mexport->mdrive, &range, &unused) == 0 &&
	       range.offset_bytes == export->spec.offset_bytes &&
	       range.size_bytes == export->spec.size_bytes &&
	       export->spec.info.sector_bytes == export->drive->info.sector_bytes;
}

void managed_exports_revalidate(struct managed_drive *mdrive)
{
	struct managed_export *mexport;

	TAILQ_FOREACH(mexport, &mdrive->exports, link) {
		if (!mexport->listed)
			continue;
		mexport->range_changed = !has_same_range(mexport);
		if (mexport->range_changed)
			managed_export_remove(mexport);
		else
			engine_export_resume(mexport->export.engine_export);
	}
}

void managed_exports_fail_paused(struct managed_drive *mdrive)
{
	BIOQ_SECTION_FOREACH(section, mdrive->daemon->config, BIOQ_SCOPE_EXPORT) {
		if (!bioq_export_is_on(section, mdrive->drive.name) ||
		    section->values.export.via != BIOQ_VIA_UBLK)
			continue;

		struct managed_export *placeholder = create(mdrive, section, (struct range){});

		if (placeholder)
			publish_on_ublk(placeholder);
	}
}

int managed_export_check_unused(const struct managed_export *mexport, uint64_t since_ns)
{
	const struct export *export = &mexport->export;

	if (!mexport->listed || mexport->publishing || export->drive->state != DRIVE_ONLINE)
		return 0;
	if (is_ublk(mexport))
		return ublk_check_unused(export, since_ns);
	return export->client_count > 0 ? -EBUSY : 0;
}
