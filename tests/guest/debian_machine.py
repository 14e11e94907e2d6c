"""A Debian machine with systemd and its own initramfs, whose disks outlast a boot."""

import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from harness import GIB, run, sparse_file
from machine import HERE, KERNEL, KERNEL_OPTIONS, PATIENCE_S, Guest, kernel
from shipped import debian_package

IMAGE = KERNEL.with_name(f"debian-with-{KERNEL.name}")
# With these, systemd gives up on nothing merely because the emulated processor is busy.
BOOT_OPTIONS = "root=/dev/vda ro fsck.mode=skip systemd.default_timeout_start_sec=600"


class DebianGuest(Guest):
    def workdir(self):
        return "/root"


class Debian:
    """Disk N has the serial number DISKN.  What is in `out` appears in the guest's $OUT."""

    def __init__(self, folder, disk_count):
        with ThreadPoolExecutor() as meanwhile:
            package = meanwhile.submit(debian_package)
            run(HERE / "make-debian-image", IMAGE, kernel()[1], timeout=1800)
        self.out = Path(folder, "out")
        self.out.mkdir()
        self.root = Path(folder, "root.img")
        run("cp", "--sparse=always", IMAGE / "root.img", self.root)
        shutil.copy(IMAGE / "initrd.img", self.out)
        shutil.copy(package.result(), self.out / "bioqd.deb")
        self.disks = [sparse_file(Path(folder, f"disk{n}.img"), GIB) for n in range(disk_count)]
        self.guest = None

    @staticmethod
    def by_id(number):
        return f"/dev/disk/by-id/scsi-0QEMU_QEMU_HARDDISK_DISK{number}"

    def boot(self, absent=()):
        """Returns when systemd has reached multi-user.target."""
        options = f"""-append '{KERNEL_OPTIONS} {BOOT_OPTIONS}'
            -drive file={self.root},format=raw,if=virtio,cache=unsafe"""
        for number, image in enumerate(self.disks):
            if number not in absent:
                options += f"""
                    -drive file={image},format=raw,if=none,id=DISK{number},cache=unsafe
                    -device scsi-hd,drive=DISK{number},serial=DISK{number},rotation_rate=7200"""
        initramfs = self.out / "initrd.img"
        self.guest = DebianGuest(768, out=self.out, initramfs=initramfs, qemu_options=options)

    def plug(self, number):
        """Attaches a disk that was absent at boot."""
        self.guest.plug(image=self.disks[number], serial=f"DISK{number}", wwn=0)

    def run(self, script, **options):
        return self.guest.run(script, **options)

    def output(self, script, **options):
        return self.guest.output(script, **options)

    def install(self, package=None):
        """Installs or upgrades the package, by default ours, and returns what that printed."""
        name = Path(shutil.copy(package, self.out)).name if package else "bioqd.deb"
        return self.output(f"dpkg --install $OUT/{name} 2>&1")

    def update_initramfs(self):
        """As `update-initramfs -u` would, if the kernel were the guest's own."""
        script = "mkinitramfs -o /run/initrd.img; cp /run/initrd.img $OUT/"
        self.run(script, timeout=4 * PATIENCE_S)  # minutes of an emulated processor

    def daemon_pid(self):
        return int(self.output("systemctl show --property=MainPID --value bioqd"))

    def journal(self):
        return self.output("journalctl --sync; journalctl --boot --output=cat --unit='bioqd*'")

    def assert_healthy(self):
        assert self.output("systemctl --failed --no-legend") == ""
        assert "ordering cycle" not in self.output("journalctl --boot --output=cat _PID=1")

    def power_off(self, tolerate=()):
        """Fails if anything hung or timed out on the way.  Returns what the console showed."""
        before = len(self.guest.console())
        self.run("systemd-run --quiet --on-active=100ms --timer-property=AccuracySec=1ms poweroff")
        try:
            self.guest.process.wait(PATIENCE_S)
        except subprocess.TimeoutExpired:
            raise AssertionError(f"the shutdown hung:\n{self.guest._last_words()}") from None
        console = self.guest.console()[before:]
        self.close()
        assert "reboot: Power down" in console, console
        for trouble in ("imed out", "I/O error", "blocked for more than", "ordering cycle"):
            assert trouble in tolerate or trouble not in console, console
        return console

    def reboot(self, **options):
        self.power_off()
        self.boot(**options)

    def close(self):
        if self.guest:
            self.guest.close()
        self.guest = None

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()


def assert_clean_ext4(image, offset_bytes=0):
    """It was unmounted, and not merely left in a state that its journal can mend."""
    source = f"{image}?offset={offset_bytes}"
    summary = run("/sbin/dumpe2fs", "-h", source).stdout
    assert "needs_recovery" not in summary, summary
    run("/sbin/e2fsck", "-fn", source)
