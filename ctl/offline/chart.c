#include "ctl/offline/chart.h"

#include <inttypes.h>
#include <math.h>

#include "lib/stats/format.h"

/* The plot, within an image of 1040 by 340. */
static constexpr int LEFT = 90;
static constexpr int TOP = 12;
static constexpr int WIDTH = 920;
static constexpr int HEIGHT = 296;

/* The values at a plot's edges. */
struct frame {
	double left, right, bottom, top;
};

/* A cell gets the last colour whose threshold its weight reaches. */
struct shade {
	uint64_t threshold;
	const char *colour;
};

static constexpr int SHADES = 6;

static const struct {
	const char *name, *colour;
} classes[SUMMARY_CLASS_COUNT] = {
	{ "reads up to 64K", "#d55e00" },  { "larger reads", "#0072b2" },
	{ "writes up to 64K", "#cc79a7" }, { "larger writes", "#009e73" },
	{ "flushes", "#e69f00" },	   { "trim, zero, extents", "#666666" },
};

const char *chart_class_name(enum summary_class class)
{
	return classes[class].name;
}

static double x_of(const struct frame *frame, double value)
{
	return LEFT + (value - frame->left) / (frame->right - frame->left) * WIDTH;
}

static double y_of(const struct frame *frame, double value)
{
	return TOP + (frame->top - value) / (frame->top - frame->bottom) * HEIGHT;
}

static void begin(FILE *out, const char *description)
{
	fprintf(out, "<svg viewBox='0 0 1040 340' role='img' aria-label='%s'>\n", description);
}

static void end(FILE *out)
{
	fprintf(out, "<path class='axis' d='M%d %dv%dh%d'/></svg>\n<p class='legend'>", LEFT, TOP,
		HEIGHT, WIDTH);
}

static void legend(FILE *out, const char *colour, const char *text)
{
	fprintf(out, "<span><i style='background:%s'></i>%s</span> ", colour, text);
}

static void tick_x(FILE *out, double x, const char *label)
{
	fprintf(out, "<path class='rule' d='M%.1f %dv%d'/>", x, TOP, HEIGHT + 5);
	fprintf(out, "<text x='%.1f' y='%d' text-anchor='middle'>%s</text>\n", x, TOP + HEIGHT + 21,
		label);
}

static void tick_y(FILE *out, double y, const char *label)
{
	fprintf(out, "<path class='rule' d='M%d %.1fh%d'/>", LEFT - 5, y, WIDTH + 5);
	fprintf(out, "<text x='%d' y='%.1f' text-anchor='end'>%s</text>\n", LEFT - 9, y + 4, label);
}

/* Ticks at round multiples of `unit`, along x or y. */
static void linear_ticks(FILE *out, const struct frame *frame, bool along_x, double unit,
			 const char *suffix)
{
	double low = (along_x ? frame->left : frame->bottom) / unit;
	double high = (along_x ? frame->right : frame->top) / unit;
	double min_step = (high - low) / (along_x ? 10 : 7),
	       power = pow(10, floor(log10(min_step)));
	double step = power * (min_step <= 2 * power ? 2 : min_step <= 5 * power ? 5 : 10);

	for (int i = 0; i < 12 && (ceil(low / step) + i) * step <= high; i++) {
		double value = (ceil(low / step) + i) * step;
		char label[48];

		snprintf(label, sizeof(label), "%.*f%s", (int)fmax(0, ceil(-log10(step) - 0.01)),
			 value, suffix);
		if (along_x)
			tick_x(out, x_of(frame, value * unit), label);
		else
			tick_y(out, y_of(frame, value * unit), label);
	}
}

/* The frame's height is in decades of nanoseconds. */
static void latency_ticks(FILE *out, const struct frame *frame)
{
	for (int decade = (int)frame->bottom; decade <= MIN(frame->top, 18); decade++)
		tick_y(out, y_of(frame, decade),
		       bioq_format_duration((uint64_t)pow(10, decade)).text);
}

static double cell_start(const struct grid_axis *axis, uint64_t cell)
{
	return ldexp((double)cell, (int)axis->shift);
}

static struct frame time_frame(const struct drive_summary *summary)
{
	const struct grid_axis *time = &summary->heat.x;

	return (struct frame){ .left = cell_start(time, time->first),
			       .right = cell_start(time, time->last + 1) };
}

/* The cells with weights from `threshold` to below `limit`, as strokes along the rows. */
static void stroke_cells(FILE *out, const struct grid *grid, uint64_t threshold, uint64_t limit)
{
	for (uint64_t row = grid->y.first; row <= grid->y.last; row++) {
		uint64_t pen = 0, length = 0;

		for (uint64_t x = 0; grid->x.first + x <= grid->x.last + 1; x++) {
			uint64_t column = grid->x.first + x;
			uint32_t weight = column <= grid->x.last ? grid_cell(grid, column, row) : 0;

			if (weight >= threshold && weight < limit) {
				length++;
				continue;
			}
			if (length && pen)
				fprintf(out, "m%" PRIu64 " 0h%" PRIu64, x - length - pen, length);
			else if (length)
				fprintf(out, "M%" PRIu64 " %" PRIu64 "h%" PRIu64, x - length,
					row - grid->y.first, length);
			pen = length ? x : pen;
			length = 0;
		}
	}
}

/* A unit of the grid's y is `y_scale` units of the frame. */
static void draw_cells(FILE *out, const struct grid *grid, const struct frame *frame,
		       double y_scale, const struct shade shades[SHADES], const char *style)
{
	double width = cell_start(&grid->x, 1) / (frame->right - frame->left) * WIDTH;
	double height = cell_start(&grid->y, 1) * y_scale / (frame->top - frame->bottom) * HEIGHT;

	fprintf(out, "<g class='%s' transform='translate(%.2f %.2f) scale(%.5f %.5f)'>\n", style,
		x_of(frame, cell_start(&grid->x, grid->x.first)),
		y_of(frame, cell_start(&grid->y, grid->y.first) * y_scale) - height / 2, width,
		-height);
	for (int i = 0; i < SHADES; i++) {
		fprintf(out, "<path stroke='%s' d='", shades[i].colour);
		stroke_cells(out, grid, shades[i].threshold,
			     i + 1 < SHADES ? shades[i + 1].threshold : UINT64_MAX);
		fputs("'/>\n", out);
	}
	fputs("</g>\n", out);
}

static uint32_t max_weight(const struct grid *grid)
{
	uint32_t most = 0;

	for (int column = 0; column < GRID_COLUMNS; column++)
		for (int row = 0; row < GRID_ROWS; row++)
			most = MAX(most, grid->cells[column][row]);
	return most;
}

void chart_heat(FILE *out, const struct drive_summary *summary)
{
	const struct grid *grid = &summary->heat;
	struct shade shades[SHADES] = { { 1, "#7fb8dc" }, { 0, "#5699cf" }, { 0, "#3b77bc" },
					{ 0, "#3054a3" }, { 0, "#2b317d" }, { 0, "#14113f" } };
	double ratio = fmax(2, round(pow(max_weight(grid), 1.0 / SHADES)));
	struct frame frame = time_frame(summary);

	for (int i = 1; i < SHADES; i++)
		shades[i].threshold = shades[i - 1].threshold * (uint64_t)ratio;
	frame.bottom = floor(cell_start(&grid->y, grid->y.first) / SUMMARY_ROWS_PER_DECADE);
	frame.top = ceil(cell_start(&grid->y, grid->y.last + 1) / SUMMARY_ROWS_PER_DECADE);

	begin(out, "Heat map of latency over time");
	linear_ticks(out, &frame, true, NS_PER_S, "s");
	latency_ticks(out, &frame);
	draw_cells(out, grid, &frame, 1.0 / SUMMARY_ROWS_PER_DECADE, shades, "cells");
	end(out);
	fprintf(out, "Requests in %s, at least: ",
		bioq_format_duration(UINT64_C(1) << grid->x.shift).text);
	for (int i = 0; i < SHADES; i++)
		legend(out, shades[i].colour, bioq_format_count((double)shades[i].threshold).text);
	fputs("</p>\n", out);
}

static void offset_ticks(FILE *out, const struct frame *frame)
{
	static const char *const suffixes[] = { "K", "M", "G", "T", "P" };
	double span = frame->top - frame->bottom;
	size_t unit = 0;

	while (unit + 1 < ARRAY_SIZE(suffixes) &&
	       pow(1024, (double)unit + 2) <= MIN(frame->top, span * 100))
		unit++;
	linear_ticks(out, frame, false, pow(1024, (double)unit + 1), suffixes[unit]);
}

static void draw_waits(FILE *out, const struct drive_summary *summary, const struct trace *trace,
		       const struct frame *frame)
{
	for (unsigned i = 0; i < summary->slow_count; i++) {
		const struct bioq_record *record = &summary->slowest[i].record;
		double from = x_of(frame, (double)trace_time_ns(trace, record->timing.arrived_ns));
		double to = x_of(frame, (double)trace_time_ns(trace, record->timing.completed_ns));

		if (record->op != BIOQ_OP_FLUSH)
			fprintf(out,
				"<path class='wait' d='M%.1f %.1fH%.1f'><title>No. %u: %s</title></path>\n",
				fmax(from, LEFT), y_of(frame, (double)record->offset), to, i + 1,
				bioq_format_duration(bioq_total_ns(record)).text);
	}
}

void chart_offsets(FILE *out, const struct drive_summary *summary, const struct trace *trace)
{
	static const struct shade shades[SHADES] = {
		{ 1, "#8896a6" },      { 10000, "#3d8bc9" },   { 50000, "#27a376" },
		{ 200000, "#e9a400" }, { 1000000, "#d62f28" }, { 5000000, "#6a1478" },
	};
	const struct grid *grid = &summary->offsets;
	struct frame frame = time_frame(summary);

	frame.bottom = cell_start(&grid->y, grid->y.first - MIN(grid->y.first, 2));
	frame.top = cell_start(&grid->y, grid->y.last + 3);

	begin(out, "Offset against time");
	linear_ticks(out, &frame, true, NS_PER_S, "s");
	offset_ticks(out, &frame);
	draw_waits(out, summary, trace, &frame);
	draw_cells(out, grid, &frame, 1, shades, "dots");
	end(out);
	fputs("The slowest request at a point took at least: ", out);
	for (int i = 0; i < SHADES; i++)
		legend(out, shades[i].colour,
		       bioq_format_duration(i ? shades[i].threshold * NS_PER_US : 0).text);
	fputs("</p>\n", out);
}

static double decades(uint64_t ns)
{
	return log10((double)MAX(ns, NS_PER_US));
}

/* x counts nines: 1 is the 90th percentile, and 2 the 99th.  A curve ends at the maximum. */
static void draw_curve(FILE *out, const struct frame *frame, const struct bioq_histogram *latency,
		       const char *colour)
{
	constexpr int POINTS = 160;
	double most_nines = fmin(log10(2 * (double)latency->count), frame->right), x = 0, y = 0;

	fprintf(out, "<polyline class='curve' stroke='%s' points='", colour);
	for (int i = 0; i <= POINTS; i++) {
		double nines = most_nines * i / POINTS;
		uint64_t ns = bioq_histogram_percentile(latency, 100 - pow(10, 2 - nines));

		x = x_of(frame, nines);
		y = y_of(frame, decades(i < POINTS ? ns : latency->max_ns));
		fprintf(out, "%.1f,%.1f ", x, y);
	}
	fprintf(out, "'/><circle cx='%.1f' cy='%.1f' r='3.5' fill='%s'/>\n", x, y, colour);
}

void chart_percentiles(FILE *out, const struct drive_summary *summary)
{
	const struct bioq_histogram *all = &summary->all.latency;
	struct frame frame = { .right = fmax(2, ceil(log10(2 * (double)all->count))),
			       .bottom = floor(decades(bioq_histogram_percentile(all, 0))),
			       .top = floor(decades(all->max_ns)) + 1 };

	begin(out, "Percentiles of latency");
	tick_x(out, x_of(&frame, log10(2)), "50%");
	for (int nines = 1; nines <= frame.right; nines++) {
		char label[48];

		snprintf(label, sizeof(label), "%.*f%%", MAX(nines - 2, 0),
			 100 - pow(10, 2 - nines));
		tick_x(out, x_of(&frame, nines), label);
	}
	latency_ticks(out, &frame);
	for (int i = 0; i < SUMMARY_CLASS_COUNT; i++)
		if (summary->classes[i].latency.count)
			draw_curve(out, &frame, &summary->classes[i].latency, classes[i].colour);
	end(out);
	for (int i = 0; i < SUMMARY_CLASS_COUNT; i++)
		if (summary->classes[i].latency.count)
			legend(out, classes[i].colour, classes[i].name);
	fputs("</p>\n", out);
}
