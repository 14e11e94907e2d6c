/* table.h - a table on standard output, for people or, with -H and -p, for scripts.
 *
 * -H leaves out the headings and puts one tab between cells.  -p gives numbers without units:
 * bytes, and microseconds.  An empty cell is "-".  Without memory, the program ends.
 */
#pragma once

#include "ctl/commands.h"
#include "lib/stats/format.h"

struct table;

/* `headings` are separated by spaces. */
struct table *table_new(const struct ctl_options *options, const char *headings);

/* table_row() begins a row, and each of the other functions fills its next cell. */
void table_row(struct table *table);
void table_text(struct table *table, const char *text);
void table_count(struct table *table, uint64_t count);
void table_duration(struct table *table, uint64_t ns);
void table_bytes(struct table *table, uint64_t bytes);
void table_real(struct table *table, double real);
void table_percent(struct table *table, double percent);
void table_skip(struct table *table);

/* If the table is wider than the terminal, leaves out these columns, a group at a time, until it
 * fits.  Groups are separated by commas. */
void table_fit(struct table *table, const char *headings);

/* Also frees the table. */
void table_print(struct table *table);

/* The text of a cell, for output that cannot wait for a whole table. */
struct bioq_formatted cell_of_duration(const struct ctl_options *options, uint64_t ns);
struct bioq_formatted cell_of_bytes(const struct ctl_options *options, uint64_t bytes);

/* `ns` counts from 1970.  Without -p it is shown as the local time of day. */
struct bioq_formatted cell_of_timestamp(const struct ctl_options *options, uint64_t ns);
