#include "daemon/backend/lost_writes.h"

#include <errno.h>
#include <string.h>

#include "daemon/event/log.h"

void lost_writes_end_flush(struct lost_writes *lost, uint64_t covered, int error)
{
	if (!error && !lost->cannot_flush) {
		lost->settled = MAX(lost->settled, covered);
		lost->flushed = true;
	}
	if (error && !lost->flush_failed)
		log_line(
			LOG_ERR,
			"drive \"%s\": a flush failed (%s), so writes may be lost; every flush fails until the drive is opened again",
			lost->drive_name, strerror(-error));
	lost->flush_failed |= error != 0;
}

void lost_writes_note_cache_loss(struct lost_writes *lost)
{
	lost->flushed = false;
	if (lost->settled == lost->acked)
		return;
	lost->settled = lost->acked;
	lost->epoch++;
	log_line(
		LOG_WARNING,
		"drive \"%s\": writes since the last flush may be lost; each client's next flush fails",
		lost->drive_name);
}

void lost_writes_note_open(struct lost_writes *lost)
{
	lost->flushed = lost->flush_failed = lost->cannot_flush = false;
}

struct loss_cursor lost_writes_cursor(const struct lost_writes *lost)
{
	return (struct loss_cursor){ lost->epoch };
}

int lost_writes_check_flush(struct lost_writes *lost, struct loss_cursor submitted,
			    struct loss_cursor *client, struct loss_cursor *export)
{
	if (submitted.epoch == lost->epoch)
		return lost->flush_failed ? -EIO : 0;
	client->epoch = export->epoch = lost->reported_epoch = lost->epoch;
	return -EIO;
}

bool lost_writes_needs_flush(const struct lost_writes *lost)
{
	return !lost->flushed || lost->flush_failed || lost->settled != lost->acked;
}

bool lost_writes_unresolved(const struct lost_writes *lost)
{
	return lost->flush_failed || lost->reported_epoch != lost->epoch;
}
