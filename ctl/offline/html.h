/* html.h - a summary as one HTML page, with no script and nothing to fetch. */
#pragma once

#include "ctl/offline/summary.h"

constexpr uint64_t HTML_BYTES_MAX = 2 * MIB;

/* Every drive gets a row, and the busiest get charts while there is room.  free() it. */
[[nodiscard]] char *html_render(const struct summary *summary, size_t *length);
