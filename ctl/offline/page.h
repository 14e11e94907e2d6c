/* page.h - a survey as one HTML page, with no script and nothing to fetch. */
#pragma once

#include "ctl/offline/survey.h"

#define PAGE_BYTES_MAX (2 * MIB)

/* Every drive gets a row, and the busiest get pictures while there is room.  nullptr without
 * memory; free() it. */
char *page_make(const struct survey *survey, size_t *length);
