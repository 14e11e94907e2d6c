"""Real file systems on an export, over ublk and over the kernel's NBD client."""

import pytest
from block import exported, fio_verify
from harness import MIB, run

CHECKERS = {
    "ext4": ["/sbin/e2fsck", "-fn"],
    "xfs": ["/sbin/xfs_repair", "-n", "-f"],
    "btrfs": ["/bin/btrfs", "check", "--check-data-csum"],
}
QUICK = {
    ("ublk", "ext4", 4096),
    ("ublk", "xfs", 512),
    ("ublk", "btrfs", 512),
    ("nbd", "ext4", 4096),
    ("nbd", "btrfs", 512),
}
CASES = [
    pytest.param(*case, marks=[] if case in QUICK else pytest.mark.long)
    for via in ("ublk", "nbd")
    for kind in CHECKERS
    for case in [(via, kind, 512), (via, kind, 4096)]
]


@pytest.mark.parametrize("via, kind, sector_bytes", CASES)
def test_make_load_trim_and_check(guest, via, kind, sector_bytes):
    disk = guest.plug(320 * MIB, sector_bytes=sector_bytes)

    def allocated_bytes():
        return disk.image.stat().st_blocks * 512

    with exported(guest, disk, via, sector_bytes) as device:
        load = fio_verify("/mnt/kept", "8M", "--bsrange=4K-256K --iodepth=16 --fsync=16")
        guest.run(f"""
            mkfs.{kind} -q {device}; mount -o nodiscard {device} /mnt
            {load}
            cp /mnt/kept /run/kept; cp /mnt/kept /mnt/copy; cp /run/kept /mnt/dropped; sync -f /mnt
            rm /mnt/dropped; umount /mnt; mount -o nodiscard {device} /mnt""")
        before_trim = allocated_bytes()
        guest.run("fstrim /mnt")
        assert allocated_bytes() <= before_trim - 6 * MIB
        guest.run("cmp /run/kept /mnt/kept; cmp /run/kept /mnt/copy; rm /run/kept; umount /mnt")
    run(*CHECKERS[kind], disk.image)


@pytest.mark.parametrize("via", ["ublk", pytest.param("nbd", marks=pytest.mark.long)])
def test_buffered_writes_of_twice_the_memory_finish(guest, via):
    written_mib = 2 * guest.memory_mib
    disk = guest.plug((written_mib + 128) * MIB)
    run("/sbin/mkfs.ext4", "-q", disk.image)

    with exported(guest, disk, via) as device:
        # With no early writeback, reclaim itself has to wait for the export.
        guest.run(f"""
            cd /proc/sys/vm; ratios=($(cat dirty_ratio dirty_background_ratio))
            echo 95 >dirty_ratio; echo 90 >dirty_background_ratio
            mount {device} /mnt; dd if=/dev/zero of=/mnt/flood bs=1M count={written_mib} conv=fsync
            umount /mnt
            echo ${{ratios[0]}} >dirty_ratio; echo ${{ratios[1]}} >dirty_background_ratio""")
    inode = run("/sbin/debugfs", "-R", "stat flood", disk.image).stdout
    assert f"Size: {written_mib * MIB}" in inode
    run(*CHECKERS["ext4"], disk.image)
