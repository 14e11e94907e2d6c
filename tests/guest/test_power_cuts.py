"""ext4 over ublk over the io_uring backend, with dm-log-writes as the disk.

It logs a write only once a flush or FUA has made it durable.  So replaying the log up to any point
gives the disk as a power cut there could have left it.
"""

import shutil
import struct

import pytest
from guest_daemon import GuestDaemon
from harness import MIB, run

SIZE = 16 * MIB
FILES = 12
FLUSH, FUA, DISCARD, MARK = 1, 2, 4, 8


def text_of(number):
    return "".join(f"{number}:{line}\n" for line in range(1, 3000 * number + 1))


def record(guest, flushes_reach_the_disk):
    """Returns the empty file system's image, and the log.  A mark follows each file's fsync."""
    disk, log = guest.plug(SIZE), guest.plug(64 * MIB)
    run("/sbin/mkfs.ext4", "-q", "-b", 4096, "-E", "lazy_itable_init=0", disk.image)
    image = shutil.copy(disk.image, guest.out / "replayed")
    device = guest.output(f"""
        modprobe dm-log-writes
        dmsetup create --noudevsync logged --table '0 {SIZE // 512} log-writes {disk} {log}'
        echo /dev/$(dmsetup info -c --noheadings -o blkdevname logged)""")
    with GuestDaemon.for_drive(guest, device) as daemon:
        if not flushes_reach_the_disk:
            guest.run(f"echo write through >/sys/block/{device[5:]}/queue/write_cache")
        guest.run(f"""
            mount {daemon.device()} /mnt
            for n in {{1..{FILES}}}; do
                mkdir /mnt/$n; seq -f $n:%g $((3000 * n)) >/mnt/$n/new; mv /mnt/$n/{{new,file}}
                head -c 100K /dev/zero >/mnt/$n/unsynced; rm -f /mnt/$((n - 2))/unsynced
                sync /mnt/$n/file; dmsetup message logged 0 mark $n
            done
            umount /mnt""")
    guest.run(f"dmsetup remove --noudevsync logged; sync {log}")
    return image, log.image.read_bytes()


def entries(log):
    magic, _, count, sector_bytes = struct.unpack_from("<QQQI", log)
    assert magic == 0x6a736677736872
    at = sector_bytes
    for _ in range(count):
        sector, sectors, flags, text_bytes = struct.unpack_from("<4Q", log, at)
        text, at = log[at + 32:at + 32 + text_bytes], at + sector_bytes
        data_bytes = 0 if flags & DISCARD else sectors * sector_bytes
        yield flags, sector * sector_bytes, text if flags & MARK else log[at:at + data_bytes]
        at += data_bytes


def check_after_cut(image, synced_files):
    cut = image.with_name("cut")
    run("cp", "--sparse=always", image, cut)
    assert run("/sbin/e2fsck", "-p", "-E", "journal_only", cut, status=None).returncode <= 1
    run("/sbin/e2fsck", "-f", "-n", cut)
    numbers = range(1, synced_files + 1)
    listed = run("/sbin/debugfs", "-f", "-", cut, input="".join(f"cat {n}/file\n" for n in numbers))
    lost = [number for number in numbers if text_of(number) not in listed.stdout]
    assert not lost, "synced files were lost"


def replay(image, log):
    """Checks the file system at every flush and mark, and returns how many there were."""
    cuts = synced_files = 0
    with open(image, "r+b", buffering=0) as disk:
        for flags, offset, data in entries(log):
            if flags & MARK:
                synced_files = int(data) if data.isdigit() else synced_files
            else:
                disk.seek(offset)
                disk.write(data)
            if flags & (FLUSH | FUA | MARK):
                check_after_cut(image, synced_files)
                cuts += 1
    assert synced_files == FILES
    return cuts


def test_a_cut_at_any_flush_leaves_a_sound_file_system_with_every_synced_file(guest):
    assert replay(*record(guest, flushes_reach_the_disk=True)) > 2 * FILES


def test_the_test_fails_without_the_flush(guest):
    image, log = record(guest, flushes_reach_the_disk=False)
    with pytest.raises(AssertionError, match="synced files were lost"):
        replay(image, log)
