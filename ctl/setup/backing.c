/* Tells udev and the service's scripts what the configuration says, even if it has mistakes:
 * a disk must stay hidden while bioqd cannot start.
 *
 *   backing udev FILE     the properties of the device of this udev event, if it is a drive
 *   backing list FILE     "NAME PATH" for each drive in /dev
 *   backing control FILE  the path of the control socket
 */
#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "lib/settings/config.h"
#include "os/disk.h"

static bool starts_with(const char *text, const char *prefix)
{
	return strncmp(text, prefix, strlen(prefix)) == 0;
}

/* Other paths are not even looked at: one might lead into a paused export. */
static bool is_in_dev(const struct bioq_section *drive)
{
	return starts_with(drive->values.drive.path, "/dev/");
}

static bool has_word(const char *words, const char *word)
{
	size_t length = strlen(word);

	for (const char *at = words; (at = strstr(at, word)); at++) {
		if ((at == words || at[-1] == ' ') && (at[length] == ' ' || at[length] == '\0'))
			return true;
	}
	return false;
}

/* `links` are those that udev is about to make, separated by spaces. */
static const struct bioq_section *find_drive(const struct bioq_config *config,
					     const char *kernel_name, const char *links)
{
	BIOQ_SECTION_FOREACH(drive, config, BIOQ_SCOPE_DRIVE) {
		const char *path = drive->values.drive.path;

		if (is_in_dev(drive) &&
		    (has_word(links, path) || strcmp(disk_name(path).text, kernel_name) == 0))
			return drive;
	}
	return nullptr;
}

/* These come from what is stored on the disk, and so they belong to the export. */
static bool names_contents(const char *link)
{
	return starts_with(link, "/dev/disk/by-uuid/") ||
	       starts_with(link, "/dev/disk/by-label/") ||
	       starts_with(link, "/dev/disk/by-partuuid/") ||
	       starts_with(link, "/dev/disk/by-partlabel/");
}

static void print_udev_properties(const struct bioq_config *config)
{
	char *links = getenv("DEVLINKS") ?: "";
	struct disk_text disk = disk_name(getenv("DEVNAME") ?: "");
	const struct bioq_section *drive =
		*disk.text ? find_drive(config, disk.text, links) : nullptr;

	/* Taking its names from a disk in use would make systemd unmount it. */
	if (!drive || disk_in_use(disk.text))
		return;

	printf("BIOQ_BACKING=%s\nBIOQ_LINKS=bioq-backing/%s", drive->name, drive->name);
	for (const char *link; (link = strsep(&links, " "));) {
		if (starts_with(link, "/dev/") &&
		    (!names_contents(link) || strcmp(link, drive->values.drive.path) == 0))
			printf(" %s", link + strlen("/dev/"));
	}
	printf("\n");
}

/* The initramfs is made from this list, and must never hide what the machine boots from. */
static void list_drives(const struct bioq_config *config)
{
	BIOQ_SECTION_FOREACH(drive, config, BIOQ_SCOPE_DRIVE) {
		if (!is_in_dev(drive))
			continue;

		struct disk_text disk = disk_name(drive->values.drive.path);
		if (*disk.text && disk_holds_system(disk.text))
			warnx("drive \"%s\" holds the system or swap; take it out of %s",
			      drive->name, config->file);
		else
			printf("%s %s\n", drive->name, drive->values.drive.path);
	}
}

int main(int argc, char **argv)
{
	const char *command = argc == 3 ? argv[1] : "";
	struct bioq_config *config = bioq_config_load_partial(argc == 3 ? argv[2] : "");

	if (!config)
		errx(1, "out of memory");
	if (strcmp(command, "udev") == 0)
		print_udev_properties(config);
	else if (strcmp(command, "list") == 0)
		list_drives(config);
	else if (strcmp(command, "control") == 0)
		puts(config->daemon->values.daemon.control);
	else
		errx(2, "usage: backing udev|list|control FILE");
	bioq_config_free(config);
	return fflush(stdout) != 0;
}
