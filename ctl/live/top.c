/* top.c - `bioqctl top`: polls bioqd at each interval, and handles keys. */
#include "ctl/live/top.h"

#include <curses.h>
#include <unistd.h>

#include "ctl/alloc.h"

static constexpr uint64_t FIRST_INTERVAL_NS = 200 * NS_PER_MS;

static constexpr int ESCAPE_KEY = 27;
static constexpr int PAGE_ROWS = 18;

struct top_traffic top_traffic_of(struct json_object *stats, const char *op)
{
	if (!op) {
		struct top_traffic reads = top_traffic_of(stats, "read");
		struct top_traffic writes = top_traffic_of(stats, "write");

		return (struct top_traffic){ reads.requests_per_s + writes.requests_per_s,
					     reads.bytes_per_s + writes.bytes_per_s,
					     MAX(reads.p99_ns, writes.p99_ns) };
	}

	struct json_object *entry = get_member(get_member(stats, "ops"), op);

	return (struct top_traffic){ get_real(entry, "requests_per_s"),
				     get_real(entry, "bytes_per_s"),
				     get_time_ns(get_member(entry, "total"), "p99_us") };
}

/* Continues the drive's heat map from the previous list, if it was there. */
static void fill_heat_map(struct top_drive *drive, const struct top *previous)
{
	for (size_t i = 0; i < previous->drive_count; i++)
		if (strcmp(previous->drives[i].name, drive->name) == 0)
			memcpy(drive->heat_map + 1, previous->drives[i].heat_map,
			       sizeof(drive->heat_map) - sizeof(drive->heat_map[0]));
	for (enum bioq_op op = 0; op < BIOQ_OP_COUNT; op++) {
		struct json_object *entry =
			get_member(get_member(drive->stats, "ops"), bioq_op_name(op));
		struct json_object *bands = get_member(get_member(entry, "total"), "bands");

		for (unsigned band = 0; band < BIOQ_BANDS; band++)
			drive->heat_map[0][band] += json_object_get_uint64(array_item(bands, band));
	}
}

static void free_replies(struct top *top)
{
	free(top->drives);
	json_object_put(top->status);
	json_object_put(top->stat);
}

static int by_sort_key(const void *left, const void *right)
{
	const struct top_drive *a = left, *b = right;

	if (a->sort_key != b->sort_key)
		return a->sort_key > b->sort_key ? -1 : 1;
	return a->position < b->position ? -1 : 1;
}

static void sort_drives(struct top *top, const char *selected_name)
{
	for (size_t i = 0; i < top->drive_count; i++) {
		struct top_drive *drive = &top->drives[i];
		const double keys[TOP_ORDER_COUNT] = {
			[TOP_BY_BUSY] = get_real(drive->stats, "busy_percent"),
			[TOP_BY_LATENCY] = (double)MAX(top_traffic_of(drive->stats, nullptr).p99_ns,
						       get_time_ns(drive->stats, "oldest_us")),
		};

		drive->sort_key = keys[top->order];
	}
	qsort(top->drives, top->drive_count, sizeof(*top->drives), by_sort_key);

	top->selected = 0;
	for (size_t i = 0; i < top->drive_count; i++)
		if (strcmp(top->drives[i].name, selected_name) == 0)
			top->selected = i;
}

static const char *selected_name(const struct top *top)
{
	return top->drive_count ? top->drives[top->selected].name : "";
}

/* Takes ownership of both replies. */
static void store_replies(struct top *top, struct json_object *status, struct json_object *stat)
{
	struct json_object *listed = get_member(status, "drives");
	size_t count = array_length(listed);
	struct top_drive *drives = xcalloc(count + 1, sizeof(*drives));
	struct top previous = *top;

	for (size_t i = 0; i < count; i++) {
		drives[i].position = i;
		drives[i].status = array_item(listed, i);
		drives[i].name = get_text(drives[i].status, "name");
		drives[i].stats = array_find(get_member(stat, "drives"), "name", drives[i].name);
		fill_heat_map(&drives[i], &previous);
	}
	top->status = status;
	top->stat = stat;
	top->drives = drives;
	top->drive_count = count;
	sort_drives(top, selected_name(&previous));
	free_replies(&previous);
}

/* Connects again after a restart of bioqd. */
static void refresh_stats(struct top *top, struct query *query)
{
	bool connected = query->connection.stream;
	struct json_object *status = nullptr, *stat;

	put_text(query->request, "command", "stat");
	put_flag(query->request, "histograms", true);
	stat = connection_request(&query->connection, query->request, &top->error);
	if (stat && !connected) {
		/* The first reply of a connection counts from the start of bioqd, so drop it. */
		json_object_put(stat);
		usleep(FIRST_INTERVAL_NS / NS_PER_US);
		stat = connection_request(&query->connection, query->request, &top->error);
	}
	put_text(query->request, "command", "status");
	json_object_object_del(query->request, "histograms");
	if (stat)
		status = connection_request(&query->connection, query->request, &top->error);
	if (!status) {
		json_object_put(stat);
		return;
	}
	top->error.text[0] = '\0';
	store_replies(top, status, stat);
}

static void move_by(struct top *top, long rows)
{
	size_t *at = top->detail_view ? &top->first_export_shown : &top->selected;

	/* top_draw() knows how far the exports can scroll. */
	*at = (size_t)MAX((long)*at + rows, 0);
	top->selected = MIN(top->selected, MAX(top->drive_count, 1) - 1);
}

static void handle_key(struct top *top, int key)
{
	if (key == KEY_UP || key == 'k')
		move_by(top, -1);
	else if (key == KEY_DOWN || key == 'j')
		move_by(top, 1);
	else if (key == KEY_PPAGE)
		move_by(top, -PAGE_ROWS);
	else if (key == KEY_NPAGE)
		move_by(top, PAGE_ROWS);
	else if (key == '\n' || key == KEY_ENTER || key == KEY_RIGHT)
		top->detail_view = key == KEY_RIGHT || !top->detail_view;
	else if (key == ESCAPE_KEY || key == KEY_LEFT || key == KEY_BACKSPACE)
		top->detail_view = false;
	else if (key == 'w')
		top->one_column = !top->one_column;
	else if (key == 's')
		top->order = (top->order + 1) % TOP_ORDER_COUNT;

	if (key == 's')
		sort_drives(top, selected_name(top));
	if (!top->detail_view)
		top->first_export_shown = 0;
}

static void main_loop(struct top *top, struct query *query)
{
	uint64_t due_ns = ctl_now_ns() + top->interval_ns;

	/* Once the terminal has gone, getch() would fail at once, for ever. */
	while (isatty(STDIN_FILENO)) {
		uint64_t now_ns = ctl_now_ns();

		if (now_ns >= due_ns) {
			refresh_stats(top, query);
			now_ns = ctl_now_ns();
			due_ns = now_ns + top->interval_ns;
		}
		top_draw(top);
		timeout((int)(MIN(due_ns - now_ns, NS_PER_S * 60) / NS_PER_MS) + 1);

		int key = getch();

		if (key == 'q')
			return;
		handle_key(top, key);
	}
}

static int show(struct top *top, struct query *query)
{
	SCREEN *screen = newterm(nullptr, stdout, stdin);

	if (!screen)
		return ctl_fail("this kind of terminal is unknown; set TERM, or use bioqctl stat");
	cbreak();
	noecho();
	keypad(stdscr, true);
	curs_set(0);
	set_escdelay(50);
	main_loop(top, query);
	endwin();
	delscreen(screen);
	return 0;
}

static int run(struct query *query)
{
	struct top top = { .interval_ns = NS_PER_S };

	if (query->options->json || query->options->no_headings || query->options->parsable) {
		static char *every_second[] = { "1" };

		if (!query->argument_count)
			query->arguments = every_second;
		query->argument_count = 1;
		query->skip_first = true;
		return live_stat.run(query);
	}
	if (query->argument_count &&
	    query_parse_interval(query->arguments[0], &top.interval_ns, &top.error))
		return ctl_usage_error("top", "%s", top.error.text);
	if (!isatty(STDIN_FILENO) || !isatty(STDOUT_FILENO))
		return ctl_fail("top needs a terminal; without one, use bioqctl stat 1");

	refresh_stats(&top, query);

	int status = *top.error.text ? ctl_fail("%s", top.error.text) : show(&top, query);

	free_replies(&top);
	return status;
}

const struct live_command live_top = {
	.name = "top",
	.protocol_command = "stat",
	.arguments = "[INTERVAL]",
	.arguments_max = 1,
	.option_keys = "d",
	.help = "Shows a row for each drive, refreshed every INTERVAL (1 second).  A ! marks a problem.\n"
		"With --json, -H or -p it prints what bioqctl stat does.\n"
		"\n"
		"  Up, Down    choose a drive\n"
		"  Enter       open it: exports, streams, and latency over time; Esc goes back\n"
		"  s           sort by configuration, busy time or latency\n"
		"  w           wide rows that scroll, in place of narrow ones that all fit\n"
		"  q           quit\n",
	.run = run,
};
