/* format.h - figures and text for people to read. */
#pragma once

#include "lib/stats/record.h"

/* Returned by value, so that a call can stand among the arguments of printf(). */
struct bioq_figure {
	char text[24];
};

/* Three significant digits and no space: "850us", "8.21ms", "412ms", "1.2s". */
struct bioq_figure bioq_format_duration(uint64_t ns);

/* In powers of 1024, as settings are: "512B", "4K", "1.5M", "16.4T". */
struct bioq_figure bioq_format_bytes(uint64_t bytes);

/* In powers of 1000: "0.5", "82", "1520", "41.3k", "1.2M". */
struct bioq_figure bioq_format_count(double count);

/* Copies `text`, turning control characters and whatever is not UTF-8 into \xNN, and cutting it
 * between characters if it is too long.  Returns `out`. */
char *bioq_printable(char *out, size_t size, const char *text);

enum {
	BIOQ_SENTENCE_SIZE = 640
};

/* "waited 412 ms: 380 behind export backup's stream, 32 in the drive".  `behind` names the export
 * of timing.behind_id, or is empty.  Returns `sentence`. */
char *bioq_explain(char sentence[BIOQ_SENTENCE_SIZE], const struct bioq_record *record,
		   const char *behind);
