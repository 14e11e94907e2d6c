/* top_draw.c - the two screens of `bioqctl top`: all the drives, and one of them. */
#include <curses.h>
#include <langinfo.h>
#include <math.h>
#include <stdarg.h>

#include "ctl/live/top.h"

#define WIDE_ROW "%c%-*s %5s %5s %6s %6s %5s %6s %6s %4s "
#define NARROW_ROW "%c%-*s %4s %5s %5s %6s %4s"
#define EXPORT_ROW " %-*s %-8s %5s %5s %5s %6s %6s %5s %6s %6s"

static constexpr int NARROW_STATS_WIDTH =
	31; /* a narrow row without its name, and the gap after it */
static constexpr int NARROW_NAME_MIN = 9;
static constexpr int WIDE_STATS_WIDTH = 53;
static constexpr int EXPORT_STATS_WIDTH = 62;
static constexpr int HEAT_LABEL_WIDTH = 8;
static constexpr int HEAT_ROWS_MIN = 8;
static constexpr int STREAM_ROWS_MAX = 4;

/* Cuts the text at the edge of the screen, where curses would wrap it. */
PRINTF_LIKE(4, 5) static void put(int row, int column, attr_t style, const char *format, ...)
{
	char text[1024], printable[1024];
	va_list arguments;

	if (column >= COLS)
		return;
	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	bioq_escape(printable, MIN(sizeof(printable), (size_t)(COLS - column + 1)), text,
		    BIOQ_SYNTAX_PLAIN);
	attrset(style);
	mvaddstr(row, column, printable);
	attrset(A_NORMAL);
}

static void put_glyph(int row, int column, const char *unicode, char ascii)
{
	if (strcmp(nl_langinfo(CODESET), "UTF-8") == 0)
		mvaddstr(row, column, unicode);
	else
		mvaddch(row, column, ascii);
}

/* The end of a name, since that is where serial numbers differ. */
static const char *tail_of(const char *name, int width)
{
	return name + MAX((int)strlen(name) - width, 0);
}

static struct bioq_formatted percent(struct json_object *stats, const char *key)
{
	struct bioq_formatted formatted;

	snprintf(formatted.text, sizeof(formatted.text), "%.0f%%", fmin(get_real(stats, key), 100));
	return formatted;
}

struct traffic_cells {
	struct bioq_formatted requests;
	struct bioq_formatted bytes;
	struct bioq_formatted p99;
};

static struct traffic_cells cells_of(struct json_object *stats, const char *op)
{
	struct top_traffic traffic = top_traffic_of(stats, op);

	return (struct traffic_cells){
		bioq_format_count(traffic.requests_per_s),
		bioq_format_bytes((uint64_t)traffic.bytes_per_s),
		traffic.p99_ns ? bioq_format_duration(traffic.p99_ns)
			       : (struct bioq_formatted){ "-" },
	};
}

static struct bioq_formatted queue_of(struct json_object *stats)
{
	return bioq_format_count(get_real(stats, "waiting") + get_real(stats, "in_drive"));
}

/* The drive's most serious problem, or "". */
static const char *problem_of(const struct top_drive *drive)
{
	struct json_object_iter flag;

	if (*get_text(drive->status, "problem"))
		return get_text(drive->status, "problem");
	json_object_object_foreachC(get_member(drive->status, "health"), flag)
		return json_object_get_string(flag.val);
	return "";
}

/* One past the band of the slowest request; 0 if there was none. */
static unsigned bands_used(const uint32_t counts[BIOQ_BANDS])
{
	unsigned used = BIOQ_BANDS;

	while (used && !counts[used - 1])
		used--;
	return used;
}

/* The slowest request of each interval, the latest at the right. */
static void draw_sparkline(const struct top_drive *drive, int row, int left)
{
	static const char *const bars[] = { "▁", "▂", "▃", "▄", "▅", "▆", "▇", "█" };
	static const uint64_t ends_ms[] = { 1, 10, 20, 50, 100, 200, 1000 };

	for (int age = 0; age < MIN(COLS - left, TOP_HISTORY); age++) {
		unsigned used = bands_used(drive->heat_map[age]), level = 0;

		if (!used)
			continue;
		while (level < ARRAY_SIZE(ends_ms) &&
		       bioq_band_end_ns(used - 1) > ends_ms[level] * NS_PER_MS)
			level++;
		put_glyph(row, COLS - 1 - age, bars[level], "_.:-=+*#"[level]);
	}
}

struct layout {
	int panes; /* side by side; with more than one, rows are narrow */
	int rows;
	int name_width;
};

static struct layout lay_out(const struct top *top)
{
	struct layout layout = { .panes = 1, .rows = MAX(LINES - 3, 1), .name_width = 5 };
	int count = (int)top->drive_count;

	for (int i = 0; i < count; i++)
		layout.name_width = MAX(layout.name_width, (int)strlen(top->drives[i].name));
	if (!top->one_column)
		layout.panes = MAX(MIN(howmany(count, layout.rows),
				       COLS / (NARROW_STATS_WIDTH + NARROW_NAME_MIN)),
				   1);
	if (layout.panes > 1) {
		layout.rows = MIN(layout.rows, howmany(count, layout.panes));
		layout.name_width = COLS / layout.panes - NARROW_STATS_WIDTH;
	} else {
		layout.name_width = MIN(layout.name_width, MAX(COLS - WIDE_STATS_WIDTH - 7, 5));
	}
	return layout;
}

static void draw_row(const struct top_drive *drive, const struct layout *layout, int place,
		     bool selected)
{
	struct json_object *stats = drive->stats;
	const char *name = tail_of(drive->name, layout->name_width);
	const char *state = get_text(drive->status, "state");
	int row = 2 + place % layout->rows, left = place / layout->rows * (COLS / layout->panes);
	bool with_problem = *problem_of(drive);
	attr_t style = (selected ? A_REVERSE : A_NORMAL) | (with_problem ? A_BOLD : A_NORMAL);
	char mark = with_problem ? '!' : ' ';

	if (strcmp(state, "online") != 0) {
		put(row, left, style, "%c%-*s %s", mark, layout->name_width, name, state);
	} else if (layout->panes > 1) {
		struct traffic_cells all = cells_of(stats, nullptr);

		put(row, left, style, NARROW_ROW, mark, layout->name_width, name,
		    queue_of(stats).text, all.requests.text, all.bytes.text, all.p99.text,
		    percent(stats, "busy_percent").text);
	} else {
		struct traffic_cells reads = cells_of(stats, "read");
		struct traffic_cells writes = cells_of(stats, "write");

		put(row, left, style, WIDE_ROW, mark, layout->name_width, name,
		    queue_of(stats).text, reads.requests.text, reads.bytes.text, reads.p99.text,
		    writes.requests.text, writes.bytes.text, writes.p99.text,
		    percent(stats, "busy_percent").text);
		draw_sparkline(drive, row, layout->name_width + WIDE_STATS_WIDTH);
	}
}

static void draw_headings(const struct layout *layout)
{
	if (layout->panes == 1) {
		put(1, 0, A_BOLD, WIDE_ROW "%*s", ' ', layout->name_width, "DRIVE", "QUEUE", "R/S",
		    "R-B/S", "R-P99", "W/S", "W-B/S", "W-P99", "BUSY",
		    COLS - layout->name_width - WIDE_STATS_WIDTH, "SLOWEST");
		return;
	}
	for (int pane = 0; pane < layout->panes; pane++)
		put(1, pane * (COLS / layout->panes), A_BOLD, NARROW_ROW, ' ', layout->name_width,
		    "DRIVE", "Q", "REQ/S", "B/S", "P99", "BUSY");
}

static void draw_list(struct top *top)
{
	static const char *const orders[TOP_ORDER_COUNT] = { "configuration", "busy", "latency" };
	const struct layout layout = lay_out(top);
	size_t shown = MIN((size_t)(layout.rows * layout.panes), top->drive_count),
	       with_problem = 0;
	double requests_per_s = 0, bytes_per_s = 0;

	top->first_shown = MIN(MIN(top->first_shown, top->selected), top->drive_count - shown);
	if (shown && top->selected >= top->first_shown + shown)
		top->first_shown = top->selected + 1 - shown;
	for (size_t i = 0; i < top->drive_count; i++) {
		struct top_traffic traffic = top_traffic_of(top->drives[i].stats, nullptr);

		requests_per_s += traffic.requests_per_s;
		bytes_per_s += traffic.bytes_per_s;
		with_problem += *problem_of(&top->drives[i]) != '\0';
	}
	put(0, 0, A_NORMAL, "bioqd: %zu drive%s, %zu with problems; %s requests/s, %s/s; every %s",
	    top->drive_count, top->drive_count == 1 ? "" : "s", with_problem,
	    bioq_format_count(requests_per_s).text, bioq_format_bytes((uint64_t)bytes_per_s).text,
	    bioq_format_duration(top->interval_ns).text);
	draw_headings(&layout);
	for (size_t i = top->first_shown; i < top->first_shown + shown; i++)
		draw_row(&top->drives[i], &layout, (int)(i - top->first_shown), i == top->selected);
	put(LINES - 1, 0, A_DIM, "Enter opens  s sorts (%s)  w wide rows  q quits%s",
	    orders[top->order], shown < top->drive_count ? "  Up/Down for more" : "");
}

/* This and the next two draw from `row` on, and return the row after their last. */
static int draw_summary(const struct top_drive *drive, int row)
{
	struct json_object *status = drive->status, *learned = get_member(status, "learned");

	put(row++, 0, A_BOLD, "%s: %s, %s, %s, %s", drive->name, get_text(status, "state"),
	    get_text(status, "policy"), bioq_format_bytes(get_count(status, "size_bytes")).text,
	    get_text(status, "path"));
	put(row++, 0, A_NORMAL, "busy %s, queue %s, oldest %s; learned: positioning %s, %s/s",
	    percent(drive->stats, "busy_percent").text, queue_of(status).text,
	    bioq_format_duration(get_time_ns(status, "oldest_us")).text,
	    bioq_format_duration(get_time_ns(learned, "positioning_us")).text,
	    bioq_format_bytes(get_count(learned, "bytes_per_s")).text);
	put(row++, 0, A_BOLD, "%s", problem_of(drive));
	return row;
}

static int draw_exports(struct top *top, const struct top_drive *drive, int row, size_t rows_max)
{
	struct json_object *exports = get_member(drive->status, "exports");
	size_t count = array_length(exports), shown = MIN(count, rows_max);
	int width = MAX(MIN(COLS - EXPORT_STATS_WIDTH, 24), 6);

	top->first_export_shown = MIN(top->first_export_shown, count - shown);
	put(row++, 0, A_BOLD, EXPORT_ROW, width, shown < count ? "EXPORT (Up/Down)" : "EXPORT",
	    "CLASS", "SHARE", "QUEUE", "R/S", "R-B/S", "R-P99", "W/S", "W-B/S", "W-P99");
	for (size_t i = 0; i < shown; i++) {
		struct json_object *export = array_item(exports, top->first_export_shown + i);
		const char *name = get_text(export, "name");
		struct json_object *stats =
			array_find(get_member(drive->stats, "exports"), "name", name);
		struct traffic_cells reads = cells_of(stats, "read");
		struct traffic_cells writes = cells_of(stats, "write");

		put(row++, 0, A_NORMAL, EXPORT_ROW, width, tail_of(name, width),
		    get_text(export, "class"), percent(stats, "share_percent").text,
		    queue_of(export).text, reads.requests.text, reads.bytes.text, reads.p99.text,
		    writes.requests.text, writes.bytes.text, writes.p99.text);
	}
	return row;
}

static void draw_stream(int row, struct json_object *export, struct json_object *stream)
{
	put(row, 0, A_NORMAL, " %s stream of %s at %s: %s in %s, %s waiting",
	    get_text(stream, "op"), get_text(export, "name"),
	    bioq_format_bytes(get_count(stream, "offset")).text,
	    bioq_format_bytes(get_count(stream, "moved_bytes")).text,
	    bioq_format_duration(get_time_ns(stream, "age_us")).text, get_text(stream, "waiting"));
}

static int draw_streams(const struct top_drive *drive, int row)
{
	int count = 0;

	ARRAY_FOREACH(export, get_member(drive->status, "exports"))
		ARRAY_FOREACH(stream, get_member(export, "streams"))
			if (count++ < STREAM_ROWS_MAX - 1)
				draw_stream(row++, export, stream);
	if (count >= STREAM_ROWS_MAX)
		put(row++, 0, A_NORMAL, " and %d more: see bioqctl status streams",
		    count - (STREAM_ROWS_MAX - 1));
	return row;
}

/* Shades go by the logarithm, so that one slow request shows among thousands. */
static void draw_heat_column(const uint32_t counts[BIOQ_BANDS], unsigned lowest, unsigned end,
			     int bottom, int column)
{
	static const char *const shades[] = { "░", "▒", "▓", "█" };
	double shown[BIOQ_BANDS] = {}, max_count = 0;

	for (unsigned band = 0; band < end; band++) {
		shown[MAX(band, lowest)] += counts[band];
		max_count = fmax(max_count, shown[MAX(band, lowest)]);
	}
	for (unsigned band = lowest; band < end; band++) {
		if (shown[band] == 0)
			continue;
		unsigned shade = (unsigned)(log(shown[band]) / log(max_count + 1) * 4);

		put_glyph(bottom - (int)(band - lowest), column, shades[shade], ".:*#"[shade]);
	}
}

static void draw_heat(const struct top_drive *drive, int row)
{
	int columns = MIN(COLS - HEAT_LABEL_WIDTH, TOP_HISTORY);
	unsigned rows = MIN(MAX(LINES - 2 - row, 1), BIOQ_BANDS), end = rows;

	for (int age = 0; age < columns; age++)
		end = MAX(end, bands_used(drive->heat_map[age]));
	put(row, 0, A_BOLD, "  UP-TO requests by total time, the latest at the right");

	int bottom = row + (int)rows;

	for (unsigned i = 0; i < rows; i++) {
		uint64_t end_ns = bioq_band_end_ns(end - rows + i);

		put(bottom - (int)i, 0, A_NORMAL, "%7s",
		    end_ns == BIOQ_NEVER ? "inf" : bioq_format_duration(end_ns).text);
	}
	for (int age = 0; age < columns; age++)
		draw_heat_column(drive->heat_map[age], end - rows, end, bottom, COLS - 1 - age);
}

static void draw_drive(struct top *top, const struct top_drive *drive)
{
	int row = draw_summary(drive, 0);

	/* Two headings, a gap and the keys take a row each. */
	row = draw_exports(top, drive, row,
			   MAX(LINES - row - STREAM_ROWS_MAX - HEAT_ROWS_MIN - 4, 1));
	draw_heat(drive, draw_streams(drive, row) + 1);
	put(LINES - 1, 0, A_DIM, "Esc goes back  q quits");
}

void top_draw(struct top *top)
{
	erase();
	if (*top->error.text)
		put(0, 0, A_BOLD, "%s", top->error.text);
	else if (top->detail_view && top->drive_count)
		draw_drive(top, &top->drives[top->selected]);
	else
		draw_list(top);
	refresh();
}
