/* top.c - `bioqctl top`: asks bioqd at each interval, and answers keys. */
#include "ctl/live/top.h"

#include <bsd/string.h>
#include <curses.h>
#include <unistd.h>

#include "ctl/alloc.h"

constexpr uint64_t FIRST_INTERVAL_NS = 200 * NS_PER_MS;

constexpr int ESCAPE_KEY = 27;
constexpr int PAGE_ROWS = 18;

struct top_traffic top_traffic_of(struct json_object *figures, const char *op)
{
	if (!op) {
		struct top_traffic reads = top_traffic_of(figures, "read");
		struct top_traffic writes = top_traffic_of(figures, "write");

		return (struct top_traffic){ reads.requests_per_s + writes.requests_per_s,
					     reads.bytes_per_s + writes.bytes_per_s,
					     MAX(reads.p99_ns, writes.p99_ns) };
	}

	struct json_object *entry = get_member(get_member(figures, "ops"), op);

	return (struct top_traffic){ get_real(entry, "requests_per_s"),
				     get_real(entry, "bytes_per_s"),
				     get_time_ns(get_member(entry, "total"), "p99_us") };
}

static void add_heat(struct top_drive *drive)
{
	memmove(drive->heat[1], drive->heat[0], sizeof(drive->heat) - sizeof(drive->heat[0]));
	memset(drive->heat[0], 0, sizeof(drive->heat[0]));
	for (enum bioq_op op = 0; op < BIOQ_OP_COUNT; op++) {
		struct json_object *entry =
			get_member(get_member(drive->figures, "ops"), bioq_op_name(op));
		struct json_object *bands = get_member(get_member(entry, "total"), "bands");

		for (unsigned band = 0; band < BIOQ_BANDS; band++)
			drive->heat[0][band] += json_object_get_uint64(array_item(bands, band));
	}
}

/* The drive's entry in the old list, taken out of it; or a new one. */
static struct top_drive *claim_drive(struct top *top, const char *name)
{
	struct top_drive *drive;

	for (size_t i = 0; i < top->drive_count; i++) {
		drive = top->drives[i];
		if (drive && strcmp(drive->name, name) == 0) {
			top->drives[i] = nullptr;
			return drive;
		}
	}
	drive = xcalloc(1, sizeof(*drive));
	strlcpy(drive->name, name, sizeof(drive->name));
	return drive;
}

static void forget_replies(struct top *top)
{
	for (size_t i = 0; i < top->drive_count; i++)
		free(top->drives[i]);
	free(top->drives);
	json_object_put(top->status);
	json_object_put(top->stat);
}

static int by_sort_key(const void *left, const void *right)
{
	const struct top_drive *a = *(struct top_drive *const *)left;
	const struct top_drive *b = *(struct top_drive *const *)right;

	if (a->sort_key != b->sort_key)
		return a->sort_key > b->sort_key ? -1 : 1;
	return a->position < b->position ? -1 : 1;
}

static void sort_drives(struct top *top, const char *selected_name)
{
	for (size_t i = 0; i < top->drive_count; i++) {
		struct top_drive *drive = top->drives[i];
		const double keys[TOP_ORDER_COUNT] = {
			[TOP_BY_BUSY] = get_real(drive->figures, "busy_percent"),
			[TOP_BY_LATENCY] =
				(double)MAX(top_traffic_of(drive->figures, nullptr).p99_ns,
					    get_time_ns(drive->figures, "oldest_us")),
		};

		drive->sort_key = keys[top->order];
	}
	qsort(top->drives, top->drive_count, sizeof(struct top_drive *), by_sort_key);

	top->selected = 0;
	for (size_t i = 0; i < top->drive_count; i++)
		if (strcmp(top->drives[i]->name, selected_name) == 0)
			top->selected = i;
}

static const char *selected_name(const struct top *top)
{
	return top->drive_count ? top->drives[top->selected]->name : "";
}

/* Takes over both replies. */
static void take_replies(struct top *top, struct json_object *status, struct json_object *stat)
{
	struct json_object *listed = get_member(status, "drives");
	size_t count = array_length(listed);
	struct top_drive **drives = xcalloc(count + 1, sizeof(struct top_drive *));
	char selected[BIOQ_NAME_SIZE];

	strlcpy(selected, selected_name(top), sizeof(selected));
	for (size_t i = 0; i < count; i++) {
		const char *name = get_text(array_item(listed, i), "name");

		drives[i] = claim_drive(top, name);
		drives[i]->position = i;
		drives[i]->status = array_item(listed, i);
		drives[i]->figures = array_find(get_member(stat, "drives"), "name", name);
		add_heat(drives[i]);
	}
	forget_replies(top);
	top->status = status;
	top->stat = stat;
	top->drives = drives;
	top->drive_count = count;
	sort_drives(top, selected);
}

/* Connects again after a restart of bioqd. */
static void refresh_figures(struct top *top, struct query *query)
{
	bool connected = query->connection.stream;
	struct json_object *status = nullptr, *stat;

	put_text(query->request, "command", "stat");
	put_flag(query->request, "histograms", true);
	stat = connection_request(&query->connection, query->request, &top->trouble);
	if (stat && !connected) {
		/* That one counted from the start. */
		json_object_put(stat);
		usleep(FIRST_INTERVAL_NS / NS_PER_US);
		stat = connection_request(&query->connection, query->request, &top->trouble);
	}
	put_text(query->request, "command", "status");
	json_object_object_del(query->request, "histograms");
	if (stat)
		status = connection_request(&query->connection, query->request, &top->trouble);
	if (!status) {
		json_object_put(stat);
		return;
	}
	top->trouble.text[0] = '\0';
	take_replies(top, status, stat);
}

static void move_by(struct top *top, long rows)
{
	size_t *at = top->opened ? &top->first_export_shown : &top->selected;

	/* top_draw() knows how far the exports can scroll. */
	*at = (size_t)MAX((long)*at + rows, 0);
	top->selected = MIN(top->selected, MAX(top->drive_count, 1) - 1);
}

static void press(struct top *top, int key)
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
		top->opened = key == KEY_RIGHT || !top->opened;
	else if (key == ESCAPE_KEY || key == KEY_LEFT || key == KEY_BACKSPACE)
		top->opened = false;
	else if (key == 'w')
		top->one_column = !top->one_column;
	else if (key == 's')
		top->order = (top->order + 1) % TOP_ORDER_COUNT;

	if (key == 's')
		sort_drives(top, selected_name(top));
	if (!top->opened)
		top->first_export_shown = 0;
}

static void watch(struct top *top, struct query *query)
{
	uint64_t due_ns = ctl_now_ns() + top->interval_ns;

	/* Once the terminal has gone, getch() would fail at once, for ever. */
	while (isatty(STDIN_FILENO)) {
		uint64_t now_ns = ctl_now_ns();

		if (now_ns >= due_ns) {
			refresh_figures(top, query);
			now_ns = ctl_now_ns();
			due_ns = now_ns + top->interval_ns;
		}
		top_draw(top);
		timeout((int)(MIN(due_ns - now_ns, NS_PER_S * 60) / NS_PER_MS) + 1);

		int key = getch();

		if (key == 'q')
			return;
		press(top, key);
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
	watch(top, query);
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
	    query_parse_interval(query->arguments[0], &top.interval_ns, &top.trouble))
		return ctl_usage_error("top", "%s", top.trouble.text);
	if (!isatty(STDIN_FILENO) || !isatty(STDOUT_FILENO))
		return ctl_fail("top needs a terminal; without one, use bioqctl stat 1");

	refresh_figures(&top, query);

	int status = *top.trouble.text ? ctl_fail("%s", top.trouble.text) : show(&top, query);

	forget_replies(&top);
	return status;
}

const struct live_command live_top = {
	.name = "top",
	.protocol_command = "stat",
	.arguments = "[INTERVAL]",
	.arguments_max = 1,
	.option_keys = "d",
	.help = "Shows a row for each drive, renewed every INTERVAL (1 second).  A ! marks trouble.\n"
		"With --json, -H or -p it prints what bioqctl stat does.\n"
		"\n"
		"  Up, Down    choose a drive\n"
		"  Enter       open it: exports, streams, and latency over time; Esc goes back\n"
		"  s           sort by configuration, busy time or latency\n"
		"  w           wide rows that scroll, in place of narrow ones that all fit\n"
		"  q           quit\n",
	.run = run,
};
