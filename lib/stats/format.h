/* format.h - human-readable numbers and explanations. */
#pragma once

#include "lib/escape.h"
#include "lib/stats/record.h"

/* Returned by value, so that a call can stand among the arguments of printf(). */
struct bioq_formatted {
	char text[24];
};

/* Three significant digits and no space: "850us", "8.21ms", "412ms", "1.2s". */
struct bioq_formatted bioq_format_duration(uint64_t ns);

/* In powers of 1024, as settings are: "512B", "4K", "1.5M", "16.4T". */
struct bioq_formatted bioq_format_bytes(uint64_t bytes);

/* In powers of 1000: "0.5", "82", "1520", "41.3k", "1.2M". */
struct bioq_formatted bioq_format_count(double count);

constexpr int BIOQ_EXPLANATION_SIZE = 640;

/* "waited 412 ms: 380 behind export backup's stream, 32 in the drive".  `behind` names the export
 * of timing.behind_id, or is empty.  Returns `sentence`. */
char *bioq_explain(char sentence[BIOQ_EXPLANATION_SIZE], const struct bioq_record *record,
		   const char *behind);
