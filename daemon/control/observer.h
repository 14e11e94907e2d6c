/* observer.h - a drive's statistics, slowest requests and trace.  On the drive's thread. */
#pragma once

#include "daemon/drive/drive.h"
#include "lib/stats/record.h"

/* Each sets or clears the `observer` member of its argument; adding returns 0 or -ENOMEM. */
int observer_add_drive(struct drive *drive);
void observer_remove_drive(struct drive *drive);
int observer_add_export(struct export *export);
void observer_remove_export(struct export *export);

/* Called by an export once for each request of a client, however many parts it went in. */
void observer_record(struct export *export, const struct bioq_record *record);

/* The rest is for drive_call(). */
struct export_sample;
struct tap;

/* Fills in what `parts` (enum snapshot_part) asks about sample->export. */
void observer_sample(struct export_sample *sample, unsigned parts, uint64_t now_ns);

/* The observer is one of a tap's holders while it feeds it. */
void observer_add_tap(struct export *export, struct tap *tap);
void observer_remove_tap(struct export *export, struct tap *tap);
