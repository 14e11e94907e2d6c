/* devices.c - `bioqctl devices`: bioqd's ublk devices as the kernel knows them, daemon or none. */
#include <err.h>
#include <errno.h>
#include <getopt.h>
#include <libsmartcols.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "ctl/commands.h"
#include "lib/escape.h"
#include "lib/json_helpers.h"
#include "lib/stats/format.h"
#include "os/ublk_registry.h"
#include "os/ublk_usage.h"

static const char usage_text[] =
	"usage: bioqctl devices                    list the ublk devices of any bioqd\n"
	"       bioqctl devices remove [--force] DEVICE|EXPORT...\n"
	"       bioqctl devices remove [--force] --all\n"
	"                                          remove paused ones; --force even if in use,\n"
	"                                          which fails their I/O and loses unwritten data\n"
	"       bioqctl devices udev DEVICE        print a device's names, for a udev rule\n";

struct device_list {
	struct ublk_control control;
	struct ublk_list list;
};

static bool is_live(const struct ublk_entry *entry)
{
	return entry->info.state == UBLK_S_DEV_LIVE;
}

static const char *state_of(const struct ublk_entry *entry)
{
	return is_live(entry)			      ? "live"
	       : entry->info.state == UBLK_S_DEV_DEAD ? "stopped"
						      : "paused";
}

static bool is_used(const struct ublk_entry *entry, struct ublk_use *use)
{
	return ublk_find_user(entry->info.dev_id, !is_live(entry), use);
}

/* Null if it is empty, as the texts of a lost label are. */
static void add_text(struct json_object *object, const char *key, const char *text)
{
	json_object_object_add(
		object, key, text[0] ? json_object_new_string(bioq_printable(text).text) : nullptr);
}

static struct json_object *json_of(const struct ublk_entry *entry)
{
	const struct ublk_label *label = &entry->label;
	struct json_object *object = json_object_new_object();
	struct ublk_use use = {};

	add_text(object, "device", ublk_block_path(entry->info.dev_id).text);
	add_text(object, "state", state_of(entry));
	put_flag(object, "used", is_used(entry, &use));
	add_text(object, "use", use.text);
	add_text(object, "export", label->export);
	add_text(object, "drive", label->drive);
	json_object_object_add(object, "pid",
			       is_live(entry) ? json_object_new_int(entry->info.ublksrv_pid)
					      : nullptr);
	add_text(object, "path", label->path);
	add_text(object, "identity", label->identity);
	put_count(object, "offset", label->offset_bytes);
	put_count(object, "size", label->size_bytes);
	put_flag(object, "read_only", label->read_only);
	return object;
}

static void print_json(const char *key, struct json_object *array)
{
	struct json_object *object = json_object_new_object();

	json_object_object_add(object, key, array);
	puts(json_object_to_json_string_ext(object, JSON_C_TO_STRING_NOSLASHESCAPE));
	json_object_put(object);
}

static void add_row(struct libscols_table *table, const struct ublk_entry *entry, bool exact)
{
	const struct ublk_label *label = &entry->label;
	const struct sysfs_text device = ublk_block_path(entry->info.dev_id);
	struct libscols_line *line = scols_table_new_line(table, nullptr);
	struct bioq_formatted size = bioq_format_bytes(label->size_bytes);
	struct ublk_use use;
	char pid[16] = "";

	if (exact)
		snprintf(size.text, sizeof(size.text), "%ju", (uintmax_t)label->size_bytes);
	if (is_live(entry))
		snprintf(pid, sizeof(pid), "%d", entry->info.ublksrv_pid);

	const char *cells[] = {
		device.text,   state_of(entry), is_used(entry, &use) ? "used" : "unused",
		label->export, label->drive,	pid,
		size.text,     label->path,
	};
	for (size_t i = 0; i < ARRAY_SIZE(cells); i++)
		scols_line_set_data(line, i, cells[i][0] ? bioq_printable(cells[i]).text : "-");
}

static int list(const struct device_list *known, const struct ctl_options *options)
{
	static const char *const headings[] = { "DEVICE", "STATE", "USE",  "EXPORT",
						"DRIVE",  "PID",   "SIZE", "PATH" };

	if (options->json) {
		struct json_object *devices = json_object_new_array();

		for (size_t i = 0; i < known->list.count; i++)
			json_object_array_add(devices, json_of(&known->list.entries[i]));
		print_json("devices", devices);
		return 0;
	}

	struct libscols_table *table = scols_new_table();
	scols_table_enable_noheadings(table, options->no_headings);
	for (size_t i = 0; i < ARRAY_SIZE(headings); i++)
		scols_table_new_column(table, headings[i], 0, 0);
	for (size_t i = 0; i < known->list.count; i++)
		add_row(table, &known->list.entries[i], options->parsable);
	scols_print_table(table);
	scols_unref_table(table);
	return 0;
}

/* "ublkb0", "/dev/ublkb0", or a link to it. */
static bool is_device_named(const struct ublk_entry *entry, const char *name)
{
	const struct sysfs_text device = ublk_block_path(entry->info.dev_id);
	char resolved[PATH_MAX];

	if (strchr(name, '/') && realpath(name, resolved))
		name = resolved;
	return strcmp(name, device.text) == 0 || strcmp(name, basename(device.text)) == 0;
}

static const struct ublk_entry *find(const struct device_list *known, const char *name)
{
	const struct ublk_entry *found = nullptr;
	size_t matches = 0;

	for (size_t i = 0; i < known->list.count; i++) {
		const struct ublk_entry *entry = &known->list.entries[i];

		if (is_device_named(entry, name))
			return entry;
		if (name[0] && strcmp(name, entry->label.export) == 0) {
			found = entry;
			matches++;
		}
	}
	if (matches == 1)
		return found;
	if (matches)
		warnx("%zu devices have an export \"%s\"; name the device instead", matches, name);
	else
		warnx("bioqd has no device or export \"%s\"; \"bioqctl devices\" lists them", name);
	return nullptr;
}

static int remove_entry(struct device_list *known, const struct ublk_entry *listed, bool force,
			struct bioq_error *error)
{
	const struct sysfs_text device = ublk_block_path(listed->info.dev_id);
	struct ublk_entry entry;
	struct ublk_use use;

	/* Look again, since a daemon may have resumed it while others were being removed. */
	if (ublk_lookup(&known->control, listed->info.dev_id, &entry))
		return 0;
	if (is_live(&entry))
		return bioq_fail(error, -EBUSY, "%s is served by process %d; stop that bioqd first",
				 device.text, entry.info.ublksrv_pid);
	if (!force && is_used(&entry, &use))
		return bioq_fail(
			error, -EBUSY,
			"%s is %s; start bioqd to resume it, or add --force to fail its I/O and lose what is not yet written",
			device.text, use.text);
	return ublk_remove(&known->control, entry.info.dev_id, error);
}

static int usage(void)
{
	fputs(usage_text, stderr);
	return 2;
}

static int remove_devices(struct device_list *known, const struct ctl_options *options, int argc,
			  char **argv)
{
	int all = 0, force = 0, option, status = 0;
	const struct option flags[] = { { "all", no_argument, &all, 1 },
					{ "force", no_argument, &force, 1 },
					{} };

	optind = 0;
	while ((option = getopt_long(argc, argv, "", flags, nullptr)) != -1)
		if (option)
			return usage();
	if (all == (optind < argc))
		return usage();

	struct json_object *removed = json_object_new_array();
	for (size_t i = 0; i < (all ? known->list.count : (size_t)(argc - optind)); i++) {
		const struct ublk_entry *entry =
			all ? &known->list.entries[i] : find(known, argv[(size_t)optind + i]);
		struct bioq_error error;

		if (all && is_live(entry))
			continue;
		if (entry && remove_entry(known, entry, force, &error) == 0) {
			const struct sysfs_text device = ublk_block_path(entry->info.dev_id);

			json_object_array_add(removed, json_object_new_string(device.text));
			if (!options->json)
				printf("removed %s\n", device.text);
			continue;
		}
		if (entry)
			warnx("%s", error.text);
		status = 1;
	}
	if (options->json)
		print_json("removed", json_object_get(removed));
	json_object_put(removed);
	return status;
}

static int print_for_udev(const struct device_list *known, const char *name)
{
	const struct ublk_entry *entry = find(known, name);

	if (!entry || !entry->label.export[0])
		return 1;
	printf("BIOQ_EXPORT=%s\nBIOQ_DRIVE=%s\n", entry->label.export, entry->label.drive);
	return 0;
}

int command_devices(const struct ctl_options *options, int argc, char **argv)
{
	const char *verb = argc > 1 ? argv[1] : "list";
	struct device_list known = {};
	struct bioq_error error;
	int status = 1;

	if (strcmp(verb, "--help") == 0)
		return fputs(usage_text, stdout) < 0;

	int code = ublk_control_open(&known.control, &error);

	/* Without a driver that bioqd could use, it has no devices. */
	if (code ? code != -ENOENT && code != -EOPNOTSUPP
		 : ublk_list(&known.control, &known.list, &error) != 0)
		warnx("%s", error.text);
	else if (strcmp(verb, "list") == 0 && argc <= 2)
		status = list(&known, options);
	else if (strcmp(verb, "remove") == 0)
		status = remove_devices(&known, options, argc - 1, argv + 1);
	else if (strcmp(verb, "udev") == 0 && argc == 3)
		status = print_for_udev(&known, argv[2]);
	else
		status = usage();

	if (!code)
		ublk_control_close(&known.control);
	free(known.list.entries);
	return status;
}
