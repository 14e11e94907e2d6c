#include "ctl/setup/obstacles.h"

#include <blkid.h>
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "lib/escape.h"
#include "os/disk.h"

#define UBLK_FIRST_KERNEL "6.6"

static const struct {
	const char *type; /* blkid's */
	const char *what;
	const char *advice;
} members[] = {
	{ "linux_raid_member", "a member of the md array",
	  "stop the array, and move all its disks together" },
	{ "zfs_member", "a member of the ZFS pool",
	  "export the pool, and import it with `zpool import -d /dev/bioq`" },
	{ "LVM2_member", "an LVM physical volume",
	  "add \"r|^/dev/bioq-backing/|\" to global_filter in /etc/lvm/lvm.conf" },
};

static void report_use(void *in_use, const struct disk_use *use)
{
	*(bool *)in_use = true;
	if (use->kind == DISK_MOUNTED) {
		warnx("/dev/%s is mounted at %s; unmount it before bioqd takes the disk",
		      use->device, use->by);
		return;
	}

	struct sysfs_text volume = disk_attribute(use->by, "dm/name");
	warnx("/dev/%s is in use by %s; stop that before bioqd takes the disk", use->device,
	      *volume.text ? volume.text : use->by);
}

static void report_membership(const char *path)
{
	blkid_probe probe = blkid_new_probe_from_filename(path);
	const char *type = "", *label = "";

	if (!probe)
		return;
	if (blkid_do_safeprobe(probe) == 0) {
		blkid_probe_lookup_value(probe, "TYPE", &type, nullptr);
		blkid_probe_lookup_value(probe, "LABEL", &label, nullptr);
	}
	for (size_t i = 0; i < ARRAY_SIZE(members); i++) {
		if (strcmp(type, members[i].type) == 0)
			warnx("%s is %s%s%s; %s", path, members[i].what, *label ? " " : "",
			      bioq_printable(label).text, members[i].advice);
	}
	blkid_free_probe(probe);
}

static void report_partition(void *context, const char *partition)
{
	report_membership(sysfs_path("/dev/%s", partition).text);
}

void report_obstacles(const char *path, const char *name)
{
	bool in_use = false;

	if (*name)
		disk_visit_uses(name, report_use, &in_use);

	int fd = open(path, O_RDONLY | O_CLOEXEC | (*name ? O_EXCL : 0));
	if (fd >= 0)
		close(fd);
	else if (errno != EBUSY)
		warn("cannot see what %s holds", path);
	else if (!in_use)
		warnx("%s is held by a program or a ZFS pool; stop that before bioqd takes the disk",
		      path);

	report_membership(path);
	if (!*name)
		return;
	disk_visit_partitions(name, report_partition, nullptr);
	if (strcmp(disk_attribute(disk_whole(name).text, "queue/rotational").text, "0") == 0)
		warnx("%s calls itself solid-state; bioqd helps only disks that seek", path);
}

/* Asking the driver would mean loading it, as root.  This command changes nothing. */
bool check_kernel_for_ublk(void)
{
	struct utsname kernel = { .release = "" };

	uname(&kernel);
	GLOB(module,
	     sysfs_path("/lib/modules/%s/kernel/drivers/block/ublk_drv.ko*", kernel.release).text);

	if (strverscmp(kernel.release, UBLK_FIRST_KERNEL) >= 0 &&
	    (access("/sys/class/misc/ublk-control", F_OK) == 0 || module.gl_pathc))
		return true;
	warnx("this kernel (%s) has no usable ublk, so exports are for NBD clients; block devices need Linux " UBLK_FIRST_KERNEL
	      " or later with ublk_drv (Debian 12: linux-image-6.12-amd64)",
	      kernel.release);
	return false;
}
