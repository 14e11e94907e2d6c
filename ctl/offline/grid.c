#include "ctl/offline/grid.h"

#include <stdckdint.h>

static void combine(const struct grid *grid, uint32_t *cell, uint32_t weight)
{
	if (grid->keeps_max)
		*cell = MAX(*cell, weight);
	else if (ckd_add(cell, *cell, weight))
		*cell = UINT32_MAX;
}

/* Joins pairs of cells along one line of the grid, whose `size` cells lie `stride` apart. */
static void halve_line(const struct grid *grid, const struct grid_axis *axis, uint32_t *line,
		       size_t size, size_t stride)
{
	uint32_t joined[GRID_COLUMNS] = {};

	for (uint64_t cell = axis->first; cell <= axis->last; cell++)
		combine(grid, &joined[cell / 2 % size], line[cell % size * stride]);
	for (size_t i = 0; i < size; i++)
		line[i * stride] = joined[i];
}

static void halve(struct grid *grid, struct grid_axis *axis)
{
	uint32_t *cells = (uint32_t *)grid->cells;

	for (size_t row = 0; axis == &grid->x && row < GRID_ROWS; row++)
		halve_line(grid, axis, cells + row, GRID_COLUMNS, GRID_ROWS);
	for (size_t column = 0; axis == &grid->y && column < GRID_COLUMNS; column++)
		halve_line(grid, axis, cells + column * GRID_ROWS, GRID_ROWS, 1);
	*axis = (struct grid_axis){ axis->shift + 1, axis->first / 2, axis->last / 2 };
}

/* Stretches the axis to hold `value`, and returns its place among `size` cells. */
static size_t place(struct grid *grid, struct grid_axis *axis, uint64_t value, size_t size)
{
	if (!grid->used)
		axis->first = axis->last = value >> axis->shift;
	while (MAX(axis->last, value >> axis->shift) - MIN(axis->first, value >> axis->shift) >=
	       size)
		halve(grid, axis);
	axis->first = MIN(axis->first, value >> axis->shift);
	axis->last = MAX(axis->last, value >> axis->shift);
	return (value >> axis->shift) % size;
}

void grid_add(struct grid *grid, uint64_t x, uint64_t y, uint32_t weight)
{
	size_t column = place(grid, &grid->x, x, GRID_COLUMNS);
	size_t row = place(grid, &grid->y, y, GRID_ROWS);

	grid->used = true;
	combine(grid, &grid->cells[column][row], weight);
}
