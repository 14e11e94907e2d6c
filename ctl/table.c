#include "ctl/table.h"

#include <inttypes.h>
#include <libsmartcols.h>
#include <sys/ioctl.h>
#include <time.h>
#include <unistd.h>

#include "ctl/alloc.h"

struct table {
	const struct ctl_options *options;
	struct libscols_table *scols;
	struct libscols_line *row;
	size_t next_cell;
};

struct table *table_new(const struct ctl_options *options, const char *headings)
{
	struct table *table = xcalloc(1, sizeof(*table));
	char *copy = check_alloc(strdup(headings));

	table->options = options;
	table->scols = check_alloc(scols_new_table());
	scols_table_set_termforce(table->scols, SCOLS_TERMFORCE_NEVER);
	scols_table_enable_noencoding(table->scols, true); /* table_text() has done that */
	for (char *rest = copy; rest;)
		check_alloc(scols_table_new_column(table->scols, strsep(&rest, " "), 0, 0));
	free(copy);
	return table;
}

void table_row(struct table *table)
{
	table->row = check_alloc(scols_table_new_line(table->scols, nullptr));
	table->next_cell = 0;
}

void table_text(struct table *table, const char *text)
{
	if (scols_line_set_data(table->row, table->next_cell++,
				bioq_printable(*text ? text : "-").text))
		check_alloc(nullptr);
}

static void add_number(struct table *table, const char *text)
{
	scols_column_set_flags(scols_table_get_column(table->scols, table->next_cell),
			       SCOLS_FL_RIGHT);
	table_text(table, text);
}

static struct bioq_formatted format_exact(uint64_t count)
{
	struct bioq_formatted formatted;

	snprintf(formatted.text, sizeof(formatted.text), "%" PRIu64, count);
	return formatted;
}

struct bioq_formatted cell_of_duration(const struct ctl_options *options, uint64_t ns)
{
	return options->parsable ? format_exact((ns + NS_PER_US / 2) / NS_PER_US)
				 : bioq_format_duration(ns);
}

struct bioq_formatted cell_of_bytes(const struct ctl_options *options, uint64_t bytes)
{
	return options->parsable ? format_exact(bytes) : bioq_format_bytes(bytes);
}

struct bioq_formatted cell_of_timestamp(const struct ctl_options *options, uint64_t ns)
{
	time_t seconds = (time_t)(ns / NS_PER_S);
	struct bioq_formatted formatted;
	struct tm local;

	if (options->parsable || !localtime_r(&seconds, &local))
		return format_exact(ns / NS_PER_US);
	snprintf(formatted.text, sizeof(formatted.text), "%02d:%02d:%02d.%06" PRIu64, local.tm_hour,
		 local.tm_min, local.tm_sec, ns % NS_PER_S / NS_PER_US);
	return formatted;
}

void table_count(struct table *table, uint64_t count)
{
	add_number(table, format_exact(count).text);
}

void table_duration(struct table *table, uint64_t ns)
{
	add_number(table, cell_of_duration(table->options, ns).text);
}

void table_bytes(struct table *table, uint64_t bytes)
{
	add_number(table, cell_of_bytes(table->options, bytes).text);
}

void table_real(struct table *table, double real)
{
	char text[32];

	snprintf(text, sizeof(text), "%.3f", real);
	add_number(table, table->options->parsable ? text : bioq_format_count(real).text);
}

void table_percent(struct table *table, double percent)
{
	char text[32];

	snprintf(text, sizeof(text), table->options->parsable ? "%.1f" : "%.0f%%", percent);
	add_number(table, text);
}

void table_skip(struct table *table)
{
	table_text(table, "");
}

static const char *heading_of(struct libscols_table *scols, size_t column)
{
	return scols_cell_get_data(scols_column_get_header(scols_table_get_column(scols, column)));
}

static size_t width_of(struct libscols_table *scols)
{
	char *text = nullptr;
	size_t width = 0;

	scols_print_table_to_string(scols, &text);
	for (char *rest = text; rest;)
		width = MAX(width, strlen(strsep(&rest, "\n")));
	free(text);
	return width;
}

static void hide(struct libscols_table *scols, const char *heading)
{
	for (size_t column = 0; column < scols_table_get_ncols(scols); column++)
		if (strcmp(heading, heading_of(scols, column)) == 0)
			scols_column_set_flags(scols_table_get_column(scols, column),
					       SCOLS_FL_HIDDEN);
}

void table_fit(struct table *table, const char *headings)
{
	struct winsize terminal;

	if (table->options->no_headings || ioctl(STDOUT_FILENO, TIOCGWINSZ, &terminal) != 0 ||
	    !terminal.ws_col)
		return;

	char *copy = check_alloc(strdup(headings));

	for (char *groups = copy; groups && width_of(table->scols) > terminal.ws_col;)
		for (char *group = strsep(&groups, ","); group;)
			hide(table->scols, strsep(&group, " "));
	free(copy);
}

/* libsmartcols's own raw output would turn the spaces of a sentence into \x20. */
static void print_with_tabs(struct libscols_table *scols)
{
	struct libscols_iter *rows = check_alloc(scols_new_iter(SCOLS_ITER_FORWARD));
	size_t columns = scols_table_get_ncols(scols);
	struct libscols_line *row;

	while (scols_table_next_line(scols, rows, &row) == 0)
		for (size_t column = 0; column < columns; column++)
			printf("%s%c", scols_cell_get_data(scols_line_get_cell(row, column)) ?: "-",
			       column + 1 < columns ? '\t' : '\n');
	scols_free_iter(rows);
}

void table_print(struct table *table)
{
	if (table->options->no_headings)
		print_with_tabs(table->scols);
	else
		scols_print_table(table->scols);
	scols_unref_table(table->scols);
	free(table);
}
