/* turns.c - decides whose turn it is on the drive.
 *
 * The flow that is owed most gets the drive, and keeps it while its commands are inside: firmware
 * that is offered a stream and a far read serves the stream.  Changing places costs seeks, so a
 * sequential flow keeps its turn for a while after another has become the one owed.  Only a light
 * user, a higher class, or a flow near max_wait cuts that short.
 *
 * Anticipation
 *
 * A synchronous reader has nothing queued between one answer and its next request.  Leaving in
 * that gap costs two seeks, some 24 ms, against a pause of perhaps 0.2 ms.  So while a flow's
 * recent pauses are well short of a seek we wait for it, for one seek at most, and it pays.
 */
#include "lib/sched/state.h"

enum {
	LEVEL_COUNT = 3, /* export, group, flow */
	COMPANIONS_CONSIDERED = 8,
};

static struct bioq_flow *flow_of(struct bioq_share *share)
{
	return container_of(share, struct bioq_flow, share);
}

static struct bioq_share *ancestor(struct bioq_flow *flow, unsigned level)
{
	struct bioq_share *share = &flow->share;

	while (++level < LEVEL_COUNT)
		share = share->parent;
	return share;
}

static struct bioq_flow *neediest_flow_under(struct bioq_share *share)
{
	for (struct bioq_share *child; (child = bioq_share_neediest(share));)
		share = child;
	return flow_of(share);
}

static struct bioq_share *highest_active_class(struct bioq_sched *sched)
{
	for (unsigned i = 0; i < BIOQ_CLASS_COUNT; i++)
		if (!RB_EMPTY(&sched->classes[i].active_children))
			return &sched->classes[i];
	return nullptr;
}

static void stop_anticipating(struct bioq_sched *sched)
{
	if (!sched->turn.anticipating_until_ns)
		return;
	sched->turn.anticipating_until_ns = 0;
	flow_refresh(sched->turn.holder);
}

void turns_note_rest(struct bioq_flow *flow)
{
	struct bioq_sched *sched = flow->tenant->sched;
	uint64_t positioning_ns = sched->traits.positioning_ns;

	flow->habit->resting_since_ns = sched->now_ns;
	if (sched->steering && flow == sched->turn.holder &&
	    flow->habit->pause_ns < positioning_ns / 2)
		sched->turn.anticipating_until_ns = sched->now_ns + positioning_ns + 1;
}

/* Before the request joins the flow. */
void turns_note_arrival(struct bioq_flow *flow, const struct bioq_req *req)
{
	struct bioq_tenant *tenant = flow->tenant;
	struct bioq_sched *sched = tenant->sched;
	const struct bioq_flow *holder = sched->turn.holder;
	struct habit *habit = flow->habit;
	uint64_t now_ns = sched->now_ns;

	bioq_company_note(&sched->arrivals, tenant->id, now_ns);
	bioq_company_note(&sched->class_arrivals[tenant->io_class], tenant->id, now_ns);
	if (flow->kind != FLOW_FLUSHES)
		bioq_company_note(&tenant->arrivals, flow_number(flow), now_ns);
	if (flow->members)
		return;

	/* Whoever comes with nothing else outstanding is waiting for the answer. */
	if (!is_cached_write(req->op, req->flags)) {
		bioq_company_note(&sched->wakers, tenant->id, now_ns);
		bioq_company_note(&tenant->wakers, flow_number(flow), now_ns);
	}
	if (!habit->members) {
		uint64_t pause_ns =
			MIN(now_ns - habit->resting_since_ns, 2 * sched->traits.positioning_ns);

		habit->pause_ns = (7 * habit->pause_ns + pause_ns) / 8;
	}

	/* A copy answers its read with a write, and reads again only after that. */
	if (holder && holder != flow && holder->tenant == tenant &&
	    (holder->habit == habit || holder->last_op != req->op))
		stop_anticipating(sched);
	else if (holder == flow)
		sched->turn.anticipating_until_ns =
			0; /* it stays active: the request is queued next */
}

void turns_forget(struct bioq_tenant *tenant)
{
	struct bioq_sched *sched = tenant->sched;
	struct turn *turn = &sched->turn;

	if (turn->holder && turn->holder->tenant == tenant) {
		stop_anticipating(sched);
		*turn = (struct turn){};
	}
	if (turn->interrupter && turn->interrupter->tenant == tenant)
		turn->interrupter = nullptr;
	if (sched->last_writer && sched->last_writer->tenant == tenant)
		sched->last_writer = nullptr;
}

static bool is_paced_writer(const struct bioq_sched *sched, const struct bioq_flow *flow)
{
	return sched->pacer.engaged && flow == sched->last_writer && flow->last_op == BIOQ_OP_WRITE;
}

/* Whether it has the credit for the seek there and the seek back, and more so than the holder. */
static bool is_light(const struct bioq_sched *sched, const struct bioq_share *share,
		     const struct bioq_share *held)
{
	return MIN(bioq_share_credit_ns(share), -bioq_share_lead_ns(share, held)) >=
	       2.0 * (double)sched->traits.positioning_ns;
}

/* How long the holder's side of the tree keeps the drive, once `rival` is owed it. */
static uint64_t turn_length_ns(struct bioq_sched *sched, const struct bioq_share *held,
			       struct bioq_share *rival)
{
	const struct bioq_drive_settings *settings = &sched->settings;
	uint64_t positioning_ns = sched->traits.positioning_ns;
	uint64_t length_ns = settings->slice_ns;

	if (!flow_is_sequential(sched->turn.holder) && !is_paced_writer(sched, sched->turn.holder))
		return 0;
	if (!flow_is_sequential(neediest_flow_under(rival))) {
		/* Leave it time for what is inside and for a long seek of its own.  If the target
		 * allows none of that, miss it: shorter turns would be all seek. */
		unsigned seeks = is_paced_writer(sched, sched->turn.holder) ? 4 : 3;
		uint64_t allowed_ns =
			saturating_sub(settings->latency_target_ns, seeks * positioning_ns);

		length_ns = MIN(length_ns, MAX(allowed_ns, 3 * positioning_ns));
	} else if (held->stride > rival->stride) {
		/* The heavier one's turn is longer by their ratio, so keep this one short. */
		length_ns = (uint64_t)((double)length_ns * MAX(rival->stride / held->stride, 0.5));
	}
	return MIN(length_ns, settings->max_wait_ns * 5 / 8 / MAX(sched->waiting_flow_count, 1));
}

/* Credit is for light users.  A stream would spend all of it in one turn. */
static void end_credit_of_long_turn(struct bioq_sched *sched)
{
	struct bioq_flow *holder = sched->turn.holder;

	if (!holder || !holder->waiting || !flow_is_sequential(holder))
		return;
	for (struct bioq_share *share = &holder->share; share->parent; share = share->parent)
		if (sched->now_ns - share->turn_start_ns > 2 * sched->traits.positioning_ns)
			bioq_share_forfeit(share);
}

/* Goes down the tree to the flow that is owed most, staying with a turn that is not over. */
static struct bioq_flow *rightful_holder(struct bioq_sched *sched, struct bioq_share *share,
					 bool *interrupts)
{
	struct bioq_flow *holder = sched->turn.holder;

	*interrupts = holder && holder->tenant->share.parent != share;
	for (unsigned level = 0; level < LEVEL_COUNT; level++) {
		struct bioq_share *held = holder ? ancestor(holder, level) : nullptr;
		struct bioq_share *rival = bioq_share_neediest(share);

		if (held && held != rival && held->active && held->parent == share) {
			uint64_t used_ns = sched->now_ns + bioq_pacer_owed_ns(&sched->pacer) -
					   held->turn_start_ns;

			if (is_light(sched, rival, held))
				*interrupts = true;
			else if (holder->share.active &&
				 used_ns < turn_length_ns(sched, held, rival))
				rival = held;
		}
		share = rival;
	}
	return flow_of(share);
}

static void hand_over(struct bioq_sched *sched, struct bioq_flow *flow, bool interrupts)
{
	struct turn *turn = &sched->turn;
	struct bioq_flow *previous = turn->holder;
	const struct bioq_req *first = flow_first(flow);
	bool after_writer = previous && !interrupts && previous->share.active &&
			    is_paced_writer(sched, previous);
	bool head_was_away = previous && turn->moved_bytes >= RETURN_BYTES &&
			     (previous->last_op == BIOQ_OP_READ || after_writer) &&
			     distance_bytes(previous->last_end, flow->last_end) > GIB;
	struct bioq_flow *interrupter = turn->interrupter;

	stop_anticipating(sched);
	for (unsigned level = 0; level < LEVEL_COUNT; level++)
		if (!previous || ancestor(previous, level) != ancestor(flow, level))
			ancestor(flow, level)->turn_start_ns = sched->now_ns;

	/* Streams that take turns each pay their own way in.  Anyone else pays for the way back. */
	if (previous && previous != interrupter)
		interrupter = flow_is_sequential(previous) ? nullptr : previous;
	*turn = (struct turn){ .holder = flow,
			       .after_writer = after_writer,
			       .head_was_away = head_was_away };
	turn->interrupter = interrupts || !flow_is_sequential(flow) ? flow : interrupter;
	if (!flow_is_sequential(flow) || !previous)
		return;
	if (!first || !is_cached_write(first->op, first->flags) || !sched->pacer.engaged)
		turn->returning = true;
	else if (flow != sched->last_writer && sched->last_writer &&
		 !sched->last_writer->share.active)
		turn->among_writers = true;
	else
		account_charge(turn->interrupter ? turn->interrupter : flow,
			       bioq_pacer_seek_back(&sched->pacer, sched->traits.positioning_ns));
}

/* The flow that has waited longest, if it is close to max_wait. */
static struct bioq_flow *overdue_flow(struct bioq_sched *sched)
{
	struct bioq_flow *flow;

	while ((flow = TAILQ_FIRST(&sched->waiting_flows)) &&
	       sched->now_ns - flow->waiting_since_ns > sched->settings.max_wait_ns * 3 / 4) {
		if (!flow->tenant->share.suspended)
			return flow;
		flow_restart_wait(flow);
	}
	return nullptr;
}

/* The level at which the branches of two different flows part. */
static unsigned parting_level(struct bioq_flow *flow, struct bioq_flow *other)
{
	unsigned level = 0;

	while (ancestor(flow, level) == ancestor(other, level))
		level++;
	return level;
}

/* Whether `flow` is no more than a few seeks ahead of the holder, where their branches part. */
static bool is_level_with(struct bioq_flow *flow, struct bioq_flow *holder)
{
	double tolerance_ns = 4.0 * (double)flow->tenant->sched->traits.positioning_ns;
	unsigned level = parting_level(flow, holder);

	return flow->tenant->io_class == holder->tenant->io_class &&
	       bioq_share_lead_ns(ancestor(flow, level), ancestor(holder, level)) < tolerance_ns;
}

/* Scattered flows that are level with each other share the drive's queue, and its sorting. */
static struct bioq_flow *companion(struct bioq_sched *sched, struct bioq_flow *holder)
{
	struct bioq_flow *flow = TAILQ_FIRST(&sched->waiting_flows);

	if (holder->waiting || flow_is_sequential(holder))
		return nullptr;
	for (unsigned i = 0; flow && i < COMPANIONS_CONSIDERED;
	     i++, flow = TAILQ_NEXT(flow, waiting_link))
		if (!flow_is_sequential(flow) && !flow->tenant->share.suspended &&
		    is_level_with(flow, holder) && feed_admits(flow))
			return flow;
	return nullptr;
}

static struct bioq_flow *steered_sender(struct bioq_sched *sched)
{
	struct turn *turn = &sched->turn;
	struct bioq_share *top;
	struct bioq_flow *flow;
	bool interrupts = false;

	if (turn->anticipating_until_ns <= sched->now_ns)
		stop_anticipating(sched);
	if (!(top = highest_active_class(sched)))
		return nullptr;
	if (!turn->forced || !turn->holder->waiting || turn->holder->tenant->share.suspended) {
		struct bioq_flow *overdue = overdue_flow(sched);

		end_credit_of_long_turn(sched);
		flow = overdue ? overdue : rightful_holder(sched, top, &interrupts);
		feed_update_pacing(flow);
		if (flow != turn->holder)
			hand_over(sched, flow, interrupts);
		turn->forced = overdue != nullptr;
	}
	if (turn->holder->waiting && feed_admits(turn->holder))
		return turn->holder;
	if (turn->anticipating_until_ns && sched->waiting_flow_count)
		sched->wake_ns = MIN(sched->wake_ns, turn->anticipating_until_ns);
	return companion(sched, turn->holder);
}

static void set_steering(struct bioq_sched *sched, bool steering)
{
	struct command *command;

	stop_anticipating(sched);
	sched->turn = (struct turn){};
	sched->steering = steering;
	bioq_pacer_engage(&sched->pacer, false);
	TAILQ_FOREACH(command, &sched->inside, link)
		flow_refresh(command->flow);
}

struct bioq_flow *turns_next_sender(struct bioq_sched *sched)
{
	bool shared =
		sched->busy_tenant_count > 1 ||
		bioq_company_has_other(&sched->arrivals, sched->arrivals.last.who, sched->now_ns);
	bool steering = shared || sched->settings.policy == BIOQ_POLICY_ADAPTIVE;

	if (steering && sched->traits.seekless && feed_is_starving_a_command(sched))
		bioq_traits_saw_starvation(&sched->traits);
	steering = steering && !sched->traits.seekless;
	if (steering != sched->steering)
		set_steering(sched, steering);
	if (steering)
		return steered_sender(sched);

	struct bioq_flow *overdue = overdue_flow(sched);
	struct bioq_share *top = highest_active_class(sched);

	return overdue || !top ? overdue : neediest_flow_under(top);
}
