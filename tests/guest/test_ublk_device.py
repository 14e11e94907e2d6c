"""A ublk export is a faithful block device, and trouble with ublk is explained."""

import os
import re

import pytest
from block import devices, queue_attributes
from guest_daemon import GuestDaemon
from harness import BIOQCTL, BIOQD, GIB, KIB, MIB, run

FOLLOW_THE_DRIVE = (
    "logical_block_size physical_block_size rotational read_ahead_kb max_sectors_kb"
).split()


@pytest.mark.parametrize(
    "properties, tuning",
    [
        ({"physical_block_size": 4096}, "echo 512 >read_ahead_kb; echo 1024 >max_sectors_kb"),
        (
            {"sector_bytes": 4096, "rotation_rate": 1, "write-cache": "off"},
            "echo 64 >read_ahead_kb; echo 256 >max_sectors_kb",
        ),
    ],
    ids=["512e", "4Kn-ssd-uncached"],
)
def test_attributes_follow_the_drive(guest, properties, tuning):
    disk = guest.plug(GIB, **properties)
    guest.run(f"cd /sys/block/{disk.kernel_name}/queue; echo mq-deadline >scheduler; {tuning}")
    expected = queue_attributes(guest, disk.path, *FOLLOW_THE_DRIVE)

    with GuestDaemon.for_drive(guest, disk) as daemon:
        device = daemon.device()
        assert device == "/dev/ublkb0"
        assert queue_attributes(guest, device, *FOLLOW_THE_DRIVE) == expected
        assert guest.output(f"blockdev --getsize64 --getro {device}").split() == [str(GIB), "0"]
        ours = queue_attributes(guest, device, "scheduler", "nr_requests", "wbt_lat_usec",
                                "write_cache")
        assert ours["write_cache"] == "write back"
        assert "[none]" in ours["scheduler"]
        assert (ours["nr_requests"], ours["wbt_lat_usec"]) == ("1023", "75000")
        assert "[none]" in queue_attributes(guest, disk.path, "scheduler")["scheduler"]

    assert "[mq-deadline]" in queue_attributes(guest, disk.path, "scheduler")["scheduler"]
    assert devices(guest) == []
    guest.run("[ ! -e /dev/ublkb0 ] && [ ! -e /dev/ublkc0 ]")


def test_every_operation_reaches_its_own_range_of_the_drive(guest):
    disk = guest.plug(16 * MIB)
    before, payload = os.urandom(16 * MIB), os.urandom(3 * MIB)
    with open(disk.image, "r+b") as image:
        image.write(before)
    (guest.out / "payload").write_bytes(payload)
    config = f"[drive d]\npath = {disk}\n[export e]\ndrive = d\nvia = ublk\noffset = 4M\nsize = 8M"

    with GuestDaemon.for_config(guest, config) as daemon:
        device = daemon.device("e")
        guest.run(f"""
            dd if=$OUT/payload of={device} bs=3M oflag=direct,seek_bytes seek=512 conv=fsync
            dd if=$OUT/payload of={device} bs=4K count=1 oflag=direct,dsync seek=1024
            blkdiscard --force --offset 5M --length 1M {device}
            blkdiscard --force --zeroout --offset 7M --length 1M {device}
            dd if={device} of=$OUT/read bs=1M iflag=direct""")
        past_the_end = guest.run(f"dd if=/dev/zero of={device} bs=1M seek=8 count=1", status=1)
        assert "No space left" in past_the_end.stderr

    expected = bytearray(before)
    expected[4 * MIB + 512:7 * MIB + 512] = payload
    expected[8 * MIB:8 * MIB + 4 * KIB] = payload[:4 * KIB]
    expected[9 * MIB:10 * MIB] = expected[11 * MIB:12 * MIB] = bytes(MIB)
    assert disk.image.read_bytes() == expected
    assert (guest.out / "read").read_bytes() == expected[4 * MIB:12 * MIB]


def test_flush_and_fua_reach_the_drive(guest):
    disk = guest.plug(16 * MIB)

    def durable_commands():
        (drive,) = (d for d in guest.monitor("query-blockstats") if d["node-name"] == disk.name)
        return drive["stats"]["flush_operations"]

    with GuestDaemon.for_drive(guest, disk) as daemon:
        write = f"dd if=/dev/zero of={daemon.device()} bs=4K count=1"
        for options, durable in [("", False), (" conv=fsync", True), (",dsync", True)]:
            before = durable_commands()
            guest.run(f"{write} oflag=direct{options}")
            assert (durable_commands() > before) == durable, options


def test_a_read_only_export_shows_its_partitions_and_refuses_writes(guest):
    disk = guest.plug(64 * MIB)
    run("/sbin/sfdisk", disk.image, input="label: gpt\n,16M\n,8M\n")
    before = disk.image.read_bytes()

    with GuestDaemon.for_drive(guest, disk, "read_only=yes") as daemon:
        device = daemon.device()
        sizes = guest.output(f"blockdev --getsize64 {device}p1 {device}p2").split()
        assert sizes == [str(16 * MIB), str(8 * MIB)]
        assert guest.output(f"blockdev --getro {device}") == "1"
        guest.run(f"dd if=/dev/zero of={device} bs=4K count=1 oflag=direct", status=1)
    assert disk.image.read_bytes() == before


def test_a_bad_sector_fails_only_its_own_requests(guest):
    disk = guest.plug(16 * MIB)
    table = f"0 2048 linear {disk} 0\n2048 8 error\n2056 2040 linear {disk} 2056"
    guest.run(f"modprobe dm_mod; dmsetup create flawed --noudevsync --table '{table}'")

    with GuestDaemon.for_drive(guest, "/dev/dm-0") as daemon:
        read = f"dd if={daemon.device()} of=/dev/null bs=4K count=1 iflag=direct"
        assert "Input/output error" in guest.run(f"{read} skip=256", status=1).stderr
        guest.run(f"{read} skip=255; {read} skip=257")
    guest.run("dmsetup remove --noudevsync flawed")


def test_every_thread_is_an_io_flusher_and_memory_is_locked(guest):
    pf_memalloc_noio, pf_local_throttle = 0x80000, 0x100000
    flusher = pf_memalloc_noio | pf_local_throttle

    with GuestDaemon.for_drive(guest, guest.plug(16 * MIB)) as daemon:
        threads = guest.output(f"cat /proc/{daemon.pid}/task/*/stat").splitlines()
        status = guest.output(f"cat /proc/{daemon.pid}/status")
        assert "not locked" not in daemon.log()

    assert len(threads) >= 3
    for thread in threads:
        assert int(thread.rpartition(")")[2].split()[6]) & flusher == flusher, thread
    kib = {name: int(size) for name, size in re.findall(r"(Vm\w+):\s+(\d+) kB", status)}
    assert kib["VmLck"] >= kib["VmRSS"]


def test_memory_that_cannot_be_locked_is_warned_of(guest):
    with GuestDaemon.for_drive(guest, "emulated:ssd,size=64M") as daemon:
        daemon.stop()
        daemon.command = f"setpriv --bounding-set -ipc_lock {daemon.command}"
        assert "give it CAP_IPC_LOCK" in daemon.start().log()


@pytest.mark.parametrize(
    "prefix, cause, cure",
    [
        ("rmmod ublk_drv;", "not loaded", "modprobe ublk_drv"),
        # Like the driver of Linux 6.1, /dev/null reports no features.
        (
            """unshare -m sh -c 'mount --bind /dev/null /dev/ublk-control; exec "$@"' -""",
            "too old",
            "linux-image-6.12-amd64",
        ),
        ("setpriv --reuid 65534 --regid 65534 --clear-groups", "Permission denied", "root"),
        ("setpriv --bounding-set -sys_admin", "CAP_SYS_ADMIN", "root"),
        ("setpriv --bounding-set -sys_resource", "CAP_SYS_RESOURCE", "root"),
    ],
    ids=["no-module", "old-driver", "not-root", "no-sys-admin", "no-sys-resource"],
)
def test_what_is_missing_is_named_with_its_cure(guest, prefix, cause, cure):
    guest.run(f"mkdir -p -m 777 /run/anyone; cp {BIOQD} /run/anyone")
    arguments = "--drive emulated:ssd,size=64M --ublk --control /run/anyone/control"
    done = guest.run(f"{prefix} timeout 120 /run/anyone/bioqd {arguments}", status=1)
    assert guest.output(f"{BIOQCTL} -H devices; modprobe ublk_drv") == ""
    line = done.stderr.splitlines()[-1]
    assert cause in line and cure in line, done.stderr
