/* grid.h - a two-dimensional histogram of fixed size, whose range is not known in advance.
 *
 * When a point falls outside, the cells along that axis double in size, so between half and all
 * of them end up in use.  Points may come in any order.
 */
#pragma once

#include "lib/base.h"

constexpr int GRID_COLUMNS = 512;
constexpr int GRID_ROWS = 192;

/* Cell n has the values from n << shift. */
struct grid_axis {
	unsigned shift;
	uint64_t first, last;
};

/* All zero is empty.  The caller may set `keeps_max` and the initial shifts. */
struct grid {
	bool keeps_max; /* a cell holds the greatest weight, and not the sum */
	bool used;
	struct grid_axis x, y;
	uint32_t cells[GRID_COLUMNS][GRID_ROWS];
};

void grid_add(struct grid *grid, uint64_t x, uint64_t y, uint32_t weight);

/* `column` and `row` are within their axes. */
static inline uint32_t grid_cell(const struct grid *grid, uint64_t column, uint64_t row)
{
	return grid->cells[column % GRID_COLUMNS][row % GRID_ROWS];
}
