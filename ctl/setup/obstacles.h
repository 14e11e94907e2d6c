/* obstacles.h - what stands between a disk and bioqd, as notes on standard error. */
#pragma once

/* `name` is the kernel's name for the device at `path`, or empty if that is a file. */
void report_obstacles(const char *path, const char *name);

/* Whether this kernel has a ublk that bioqd can use.  If not, says so. */
bool check_kernel_for_ublk(void);
