/* access.c - which exports a client may see and open.
 *
 * An export with a socket of its own exists only there, and nothing else does.  One with an
 * `allow` list opens only over TLS, for the identities on it, whatever the socket.
 */
#include <inttypes.h>
#include <string.h>

#include "daemon/export/nbd/negotiation.h"
#include "daemon/export/nbd/tls.h"

static struct negotiation *negotiation_of(struct nbd_handshake *handshake)
{
	return container_of(handshake, struct negotiation, handshake);
}

static bool is_reachable(const struct negotiation *negotiation, const struct export *export)
{
	if (negotiation->only)
		return export == negotiation->only;
	return export->on_nbd && !export->settings.socket[0];
}

static bool is_allowed(const struct negotiation *negotiation, const struct export *export)
{
	const char *list = export->settings.allow;
	char entry[BIOQ_TEXT_SIZE];

	if (!*list)
		return true;
	if (!negotiation->handshake.secured)
		return false;
	while (nbd_list_next(&list, entry))
		if (strcmp(entry, tls_identity(negotiation->transport.tls)) == 0)
			return true;
	return false;
}

static struct export *next_export(struct nbd_handshake *handshake, struct export *previous)
{
	struct negotiation *negotiation = negotiation_of(handshake);
	struct export *export = previous ? TAILQ_NEXT(previous, link)
					 : TAILQ_FIRST(&negotiation->server->daemon->exports);

	while (export && !(is_reachable(negotiation, export) && is_allowed(negotiation, export)))
		export = TAILQ_NEXT(export, link);
	return export;
}

/* What the empty name means, or nullptr. */
static struct export *sole_export(const struct negotiation *negotiation)
{
	const struct daemon *daemon = negotiation->server->daemon;
	struct export *sole = nullptr;
	struct export *export;
	struct drive *drive;

	if (negotiation->only)
		return negotiation->only;
	TAILQ_FOREACH(export, &daemon->exports, link) {
		/* Count those that are about to be published, too. */
		if (export->settings.socket[0] ||
		    (!export->on_nbd && export->settings.via != BIOQ_VIA_NBD))
			continue;
		if (sole)
			return nullptr;
		sole = export;
	}
	/* A drive that has not opened has no exports yet, and the client may mean one of those. */
	TAILQ_FOREACH(drive, &daemon->drives, link)
		if (sole && drive != sole->drive && drive->state == DRIVE_ABSENT)
			return nullptr;
	return sole;
}

static int refuse(struct negotiation *negotiation, enum nbd_refusal refusal)
{
	negotiation_log(negotiation, negotiation->handshake.problem.text);
	return (int)refusal;
}

static int find_export(struct nbd_handshake *handshake, const char *name, struct export **found)
{
	struct negotiation *negotiation = negotiation_of(handshake);
	struct bioq_error *problem = &handshake->problem;
	struct export *export = *name ? daemon_find_export(negotiation->server->daemon, name)
				      : sole_export(negotiation);

	if (!export || !is_reachable(negotiation, export)) {
		if (*name)
			bioq_fail(problem, -ENOENT, "there is no export \"%.*s\" on this socket",
				  BIOQ_NAME_SIZE, name);
		else
			bioq_fail(problem, -ENOENT,
				  "this socket has no default export; ask for one by name");
		return refuse(negotiation, NBD_REFUSE_UNKNOWN);
	}
	if (is_allowed(negotiation, export)) {
		*found = export;
		return 0;
	}
	if (!handshake->secured) {
		bioq_fail(problem, -EACCES, "export \"%s\" requires TLS", export->spec.name);
		return refuse(negotiation, NBD_REFUSE_TLS_REQUIRED);
	}
	bioq_fail(problem, -EACCES, "\"%s\" is not on the allow list of export \"%s\"",
		  tls_identity(negotiation->transport.tls), export->spec.name);
	return refuse(negotiation, NBD_REFUSE_POLICY);
}

static int admit(struct nbd_handshake *handshake)
{
	struct negotiation *negotiation = negotiation_of(handshake);
	const struct daemon *daemon = negotiation->server->daemon;
	uint64_t connections = 0;
	struct export *export;

	TAILQ_FOREACH(export, &daemon->exports, link)
		if (export->on_nbd)
			connections += atomic_load(&export->client_count);
	if (connections < daemon->settings.max_connections)
		return 0;
	bioq_fail(&handshake->problem, -EUSERS,
		  "the server has its limit of %" PRIu64 " connections; raise max_connections",
		  daemon->settings.max_connections);
	return refuse(negotiation, NBD_REFUSE_POLICY);
}

const struct nbd_export_ops nbd_access_rules = {
	.next = next_export,
	.find = find_export,
	.admit = admit,
};
