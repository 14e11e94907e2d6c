/* fence.c - puts the writes that a departed client left behind ahead of its successor's.
 *
 * A peer may say goodbye and close with more writes in its socket than there is room to submit.
 * They must be done, but not over what the same program writes after reconnecting.  So until they
 * are all submitted, other clients' writes to that range wait outside the scheduler, and so does
 * whatever those clients send next.  What waits takes no buffer, which the first client may need.
 */
#include "daemon/engine/internal.h"

void client_raise_fence(struct client *client, struct range range)
{
	client->fence = range;
	if (range.size_bytes)
		TAILQ_INSERT_TAIL(&engine_of(client)->fencing, client, fencing_link);
}

void client_lift_fence(struct client *client)
{
	client->fence_done = true;
	fence_lift_if_done(client);
}

/* The client's last writes may themselves be at an earlier fence. */
void fence_lift_if_done(struct client *client)
{
	struct engine *engine = engine_of(client);

	if (!client->fence.size_bytes || !client->fence_done || !TAILQ_EMPTY(&client->fenced))
		return;
	client->fence = (struct range){};
	TAILQ_REMOVE(&engine->fencing, client, fencing_link);
	loop_defer(&engine->loop, &engine->wake_task);
}

/* A client that has a fence of its own waits only for earlier ones. */
bool fence_stops(const struct client *client, const struct bioq_req *req)
{
	const struct client *other;

	TAILQ_FOREACH(other, &engine_of(client)->fencing, fencing_link) {
		if (other == client || !bioq_op_modifies(req->op))
			break;
		if (ranges_overlap(other->fence, (struct range){ req->offset, req->bytes }))
			return true;
	}
	return false;
}
