/* bioqctl init: prints the sections of bioqd.conf that put bioqd in front of some disks. */
#include <bsd/string.h>
#include <ctype.h>
#include <err.h>
#include <errno.h>
#include <getopt.h>
#include <libgen.h>
#include <linux/magic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include "ctl/commands.h"
#include "ctl/setup/obstacles.h"
#include "lib/escape.h"
#include "lib/settings/config.h"
#include "os/disk.h"
#include "os/identity.h"

static const char usage[] =
	"usage: bioqctl init [--via ublk|nbd] [--config FILE] DEVICE|URI...\n"
	"Prints a configuration for disks, image files or NBD exports, and says what is in the way.\n"
	"  --via ublk|nbd  how to export them (default: ublk if this kernel has it)\n"
	"  --config FILE   the configuration that this will be added to\n"
	"                  (default: " SYSCONFDIR "/bioqd.conf)\n";

struct new_drive {
	const char *given_path;
	struct stat status;
	struct disk_text kernel_name; /* empty for a file */
	char path[PATH_MAX];
	char name[BIOQ_NAME_SIZE];
};

static bool is_uri(const char *path)
{
	return strncmp(path, "nbd", strlen("nbd")) == 0 && strstr(path, "://");
}

static bool needs_network(const char *path)
{
	struct statfs file_system;
	struct stat status;

	if (is_uri(path))
		return true;
	if (stat(path, &status) == 0 && S_ISBLK(status.st_mode))
		return sysfs_is_attached_by(status.st_rdev, "/session") || /* iSCSI */
		       sysfs_is_attached_by(status.st_rdev, "/block/nbd") ||
		       sysfs_is_attached_by(status.st_rdev, "/block/rbd");
	return statfs(path, &file_system) == 0 &&
	       (file_system.f_type == NFS_SUPER_MAGIC || file_system.f_type == SMB2_SUPER_MAGIC ||
		file_system.f_type == CIFS_SUPER_MAGIC || file_system.f_type == CEPH_SUPER_MAGIC);
}

static bool shares_storage(const struct new_drive *drive, const char *path)
{
	struct disk_text other = disk_name(path);
	const char *ours = drive->kernel_name.text;
	struct stat status;

	if (is_uri(drive->given_path))
		return strcmp(drive->given_path, path) == 0;
	if (*other.text && *ours)
		return strcmp(other.text, ours) == 0 ||
		       strcmp(disk_whole(other.text).text, ours) == 0 ||
		       strcmp(other.text, disk_whole(ours).text) == 0;
	return stat(path, &status) == 0 && status.st_dev == drive->status.st_dev &&
	       status.st_ino == drive->status.st_ino;
}

static bool has_twin(const struct new_drive *drive)
{
	const struct sysfs_block block = sysfs_block_open(drive->status.st_rdev);
	char identity[IDENTITY_SIZE];
	enum wwid_trust trust = block_identify(&block, drive->status.st_rdev, identity).trust;

	sysfs_block_close(&block);
	return trust == WWID_DUPLICATED;
}

static bool find_link(struct new_drive *drive, const char *pattern)
{
	GLOB(links, pattern);

	for (size_t i = 0; i < links.gl_pathc; i++)
		if (strcmp(disk_name(links.gl_pathv[i]).text, drive->kernel_name.text) == 0)
			return strlcpy(drive->path, links.gl_pathv[i], sizeof(drive->path)) > 0;
	return false;
}

/* Prefers the names that show the model and serial number, as the disk's label does. */
static bool find_persistent_path(struct new_drive *drive)
{
	static const char *const patterns[] = {
		"/dev/disk/by-id/ata-*",     "/dev/disk/by-id/nvme-[A-Z]*",
		"/dev/disk/by-id/scsi-*",    "/dev/disk/by-id/usb-*",
		"/dev/disk/by-id/virtio-*",  "/dev/disk/by-id/wwn-*",
		"/dev/disk/by-id/nvme-*",    "/dev/disk/by-id/md-uuid-*",
		"/dev/disk/by-id/dm-name-*",
	};

	/* udev gives a name that two disks claim to either of them. */
	if (has_twin(drive)) {
		warnx("%s has the same WWID as another disk, so it is named by where it is plugged in",
		      drive->given_path);
		return find_link(drive, "/dev/disk/by-path/*");
	}
	for (size_t i = 0; i < ARRAY_SIZE(patterns); i++)
		if (find_link(drive, patterns[i]))
			return true;
	return false;
}

static bool fits_in_config(const char *path)
{
	for (const char *c = path; *c; c++) {
		if (*c == '"' || iscntrl((unsigned char)*c))
			return false;
	}
	return strlen(path) < BIOQ_TEXT_SIZE;
}

static int choose_path(struct new_drive *drive, struct bioq_error *error)
{
	if (*drive->kernel_name.text && find_persistent_path(drive))
		return 0;
	if (is_uri(drive->given_path))
		strlcpy(drive->path, drive->given_path, sizeof(drive->path));
	else if (!realpath(drive->given_path, drive->path))
		return bioq_fail(error, -errno, "%s", strerror(errno));
	if (!fits_in_config(drive->path))
		return bioq_fail(
			error, -EINVAL,
			"the path has a double quote, a control character or over %d bytes; rename it",
			BIOQ_TEXT_SIZE - 1);
	if (*drive->kernel_name.text)
		warnx("%s has no name in /dev/disk/by-id; after a reboot %s may be another disk",
		      drive->given_path, drive->path);
	return 0;
}

static bool is_taken(const struct bioq_config *config, const char *name)
{
	return bioq_config_find(config, BIOQ_SCOPE_DRIVE, name) ||
	       bioq_config_find(config, BIOQ_SCOPE_EXPORT, name);
}

/* The last part of a path, or of a URI that may end in a slash. */
static struct sysfs_text last_part(const char *path)
{
	struct sysfs_text copy = sysfs_path("%s", path);

	return sysfs_path("%s", basename(copy.text));
}

/* The serial number, or else the file's name, with '_' for what a name may not contain. */
static void choose_name(const struct bioq_config *config, struct new_drive *drive)
{
	const char *kernel_name = drive->kernel_name.text;
	struct sysfs_text serial = {}, partition = {};
	char stem[BIOQ_NAME_SIZE - sizeof("-2147483647")];

	if (*kernel_name)
		serial = disk_serial(disk_whole(kernel_name).text);
	if (*serial.text)
		partition = disk_attribute(kernel_name, "partition");
	snprintf(stem, sizeof(stem), "%.40s%s%.5s",
		 *serial.text ? serial.text : last_part(drive->path).text,
		 *partition.text ? "-p" : "", partition.text);
	for (char *c = stem; *c; c++) {
		if (!isalnum((unsigned char)*c) && (c == stem || !strchr("-.", *c)))
			*c = c == stem ? 'x' : '_';
	}

	/* Some USB enclosures give every disk the same serial number. */
	strlcpy(drive->name, stem, sizeof(drive->name));
	for (int copy = 2; is_taken(config, drive->name); copy++)
		snprintf(drive->name, sizeof(drive->name), "%s-%d", stem, copy);
}

static int examine_local(struct new_drive *drive, struct bioq_error *error)
{
	const char *kernel_name = drive->kernel_name.text;

	if (stat(drive->given_path, &drive->status) != 0)
		return bioq_fail(error, -errno, "%s", strerror(errno));
	drive->kernel_name = disk_name(drive->given_path);
	if (!*kernel_name && !S_ISREG(drive->status.st_mode))
		return bioq_fail(error, -ENOTBLK, "neither a disk nor an image file; see lsblk");
	if (strncmp(kernel_name, "ublkb", strlen("ublkb")) == 0)
		return bioq_fail(error, -EINVAL, "this is an export; name the disk itself");
	if (*kernel_name && disk_holds_system(kernel_name))
		return bioq_fail(error, -EBUSY,
				 "it holds the system or swap, which cannot be behind bioqd");
	return 0;
}

static int examine(const struct bioq_config *config, struct new_drive *drive,
		   struct bioq_error *error)
{
	if (!is_uri(drive->given_path) && examine_local(drive, error))
		return -EINVAL;
	BIOQ_SECTION_FOREACH(other, config, BIOQ_SCOPE_DRIVE) {
		if (shares_storage(drive, other->values.drive.path))
			return bioq_fail(error, -EEXIST, "it is already drive \"%s\"", other->name);
	}
	return choose_path(drive, error);
}

static int add_drive(struct bioq_config *config, const char *path, struct bioq_error *error)
{
	struct new_drive drive = { .given_path = path };
	int code = examine(config, &drive, error);

	if (code < 0)
		return code;
	choose_name(config, &drive);
	if (!is_uri(path))
		report_obstacles(path, drive.kernel_name.text);

	struct bioq_section *section = bioq_config_add(config, BIOQ_SCOPE_DRIVE, drive.name);
	if (!section)
		return bioq_fail(error, -ENOMEM, "out of memory");
	strlcpy(section->values.drive.path, drive.path, sizeof(section->values.drive.path));
	return 0;
}

static void print_sections(const struct bioq_section *drive, const char *via)
{
	const char *path = drive->values.drive.path, *quote = strchr(path, ' ') ? "\"" : "";

	printf("\n[drive %s]\npath = %s%s%s\n", drive->name, quote, path, quote);
	printf("\n[export %s]\ndrive = %s\nvia = %s\n", drive->name, drive->name, via);
	if (!needs_network(path))
		return;
	printf("# In /etc/fstab and /etc/crypttab, whatever is on this export needs _netdev.\n");
	warnx("%s is reached over the network, so give whatever is on it the option _netdev in /etc/fstab, or the boot will wait for it in vain and the shutdown will lose data",
	      path);
}

/* Prints nothing unless every disk is accepted, since the output is appended to a file. */
static int print_additions(struct bioq_config *config, char **paths, const char *via)
{
	for (; *paths; paths++) {
		struct bioq_error error;

		if (add_drive(config, *paths, &error) < 0) {
			warnx("%s: %s", bioq_printable(*paths).text, error.text);
			return 1;
		}
	}

	if (!via)
		via = check_kernel_for_ublk() ? "ublk" : "nbd";
	BIOQ_SECTION_FOREACH(drive, config, BIOQ_SCOPE_DRIVE) {
		if (!drive->line)
			print_sections(drive, via);
	}
	if (fflush(stdout) == 0)
		return 0;
	warn("cannot write the configuration");
	return 1;
}

int command_init(const struct ctl_options *options, int argc, char **argv)
{
	static const struct option known[] = {
		{ "via", required_argument, nullptr, 'v' },
		{ "config", required_argument, nullptr, 'c' },
		{ "help", no_argument, nullptr, 'h' },
		{},
	};
	const char *config_path = SYSCONFDIR "/bioqd.conf", *via = nullptr;
	bool misused = options->json;

	optind = 0;
	for (int option; (option = getopt_long(argc, argv, "h", known, nullptr)) != -1;) {
		if (option == 'h')
			return fputs(usage, stdout) < 0;
		if (option == 'c')
			config_path = optarg;
		else if (option == 'v' && (!strcmp(optarg, "ublk") || !strcmp(optarg, "nbd")))
			via = optarg;
		else
			misused = true;
	}
	if (misused || optind == argc) {
		fputs(usage, stderr);
		return 2;
	}

	struct bioq_config *config = bioq_config_load_partial(config_path);
	if (!config)
		errx(1, "out of memory");
	int status = print_additions(config, argv + optind, via);
	bioq_config_free(config);
	return status;
}
