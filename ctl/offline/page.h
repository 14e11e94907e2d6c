/* page.h - a survey as one HTML page, with no script and nothing to fetch. */
#pragma once

#include "ctl/offline/survey.h"

constexpr uint64_t PAGE_BYTES_MAX = 2 * MIB;

/* Every drive gets a row, and the busiest get pictures while there is room.  free() it. */
[[nodiscard]] char *page_make(const struct survey *survey, size_t *length);
