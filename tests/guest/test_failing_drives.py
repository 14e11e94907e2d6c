"""The io_uring backend on disks that the kernel fails, and on one that is pulled out."""

import contextlib

from block import Background, queue_attributes
from guest_daemon import GuestDaemon
from harness import MIB

SECTORS = 16 * MIB // 512
MAPPED = "/run/mapped"


@contextlib.contextmanager
def mapped(guest, table):
    guest.run(f"""
        modprobe dm-flakey
        dmsetup create --noudevsync mapped <<<'{table}'
        ln -sf /dev/$(dmsetup info -c --noheadings -o blkdevname mapped) {MAPPED}""")
    yield MAPPED
    guest.run("wait_until dmsetup remove --noudevsync mapped")


def remap(guest, table):
    guest.run(f"""dmsetup load mapped <<<'{table}'
                  dmsetup resume --noudevsync --nolockfs mapped""")


def succeeds(guest, script):
    return guest.run(script, status=None).returncode == 0


def read(device, block):
    return f"dd if={device} bs=4K skip={block} count=1 iflag=direct status=none"


def write(device, block, letter, flags="direct"):
    return f"printf {letter}%.0s {{1..4096}} | dd of={device} bs=4K seek={block} oflag={flags}"


def test_a_bad_sector_in_a_stream_fails_one_request(guest):
    disk, bad = guest.plug(SECTORS * 512), 12 * MIB // 512 + 100
    table = f"""0 {bad} linear {disk} 0
                {bad} 1 error
                {bad + 1} {SECTORS - bad - 1} linear {disk} {bad + 1}"""
    with mapped(guest, table) as drive, GuestDaemon.for_drive(guest, drive, ublk=False) as daemon:
        for op in "read", "write":
            requests = "".join(f"aio_{op} -q {at}k 32k\n" for at in range(0, SECTORS // 2, 32))
            (guest.out / op).write_text(requests + "aio_flush\n")
            said = guest.output(f"""qemu-io -f raw 'nbd+unix://?socket={daemon.socket}' \\
                                    <$OUT/{op} 2>&1 || true""")
            assert said.count("failed") == said.count("Input/output error") == 1, said
    written, piece = disk.image.read_bytes(), bad * 512 // 32768 * 32768
    assert set(written[:piece] + written[piece + 32768:]) == {0xcd}


def test_a_flaky_disk_recovers_but_a_failed_flush_is_not_forgotten(guest):
    disk = guest.plug(SECTORS * 512)
    sound, flaky = f"0 {SECTORS} linear {disk} 0", f"0 {SECTORS} flakey {disk} 0 0 1 1 error_writes"
    with mapped(guest, sound) as drive, GuestDaemon.for_drive(guest, drive) as daemon:
        device = daemon.device()
        guest.run(write(device, 0, "a"))
        remap(guest, flaky)
        assert not succeeds(guest, write(device, 0, "b"))
        assert guest.output(read(device, 0)) == "a" * 4096
        remap(guest, sound)
        guest.run(f"{write(device, 1, 'c')}; sync {device}; {write(device, 2, 'd')}")

        remap(guest, flaky)
        assert not succeeds(guest, f"sync {device}")
        remap(guest, sound)
        assert not succeeds(guest, f"sync {device}")
        assert guest.output(read(device, 1)) == "c" * 4096
        daemon.stop(status=1)
        assert "failing to sync" in daemon.log() and "the last flush failed" in daemon.log()
        assert daemon.start().device() == device
        guest.run(f"sync {device}")


def test_a_disk_pulled_while_idle_is_let_go_and_resumes_only_as_itself(guest):
    disk = guest.plug(SECTORS * 512)
    guest.run(f"ln -sf {disk} /run/bay")
    config = "[drive bay]\npath = /run/bay\n[export disk]\ndrive = bay\nvia = ublk\n"
    with GuestDaemon.for_config(guest, config) as daemon:
        device = daemon.device("disk")
        guest.run(f"{write(device, 0, 'a')}; sync {device}; {write(device, 1, 'b')}")
        guest.unplug(disk)
        guest.run(f"""let_go() {{ [[ $(ls -l /proc/{daemon.pid}/fd) != *{disk}* ]]; }}
                      wait_until let_go""")
        assert not succeeds(guest, read(device, 0))

        guest.plug(SECTORS * 512)  # takes its name
        guest.run(f"ln -sf {guest.plug(image=disk.image)} /run/bay")
        daemon.ctl("reload")
        assert guest.output(read(device, 0)) == "a" * 4096
        assert not succeeds(guest, f"sync {device}")  # b was never flushed
        guest.run(f"sync {device}")


def test_a_disk_pulled_under_load_fails_its_requests_and_no_others(guest):
    disks = [guest.plug(SECTORS * 512) for _ in range(2)]
    config = "".join(f"[drive d{n}]\npath = {disk}\n[export e{n}]\ndrive = d{n}\nvia = ublk\n"
                     for n, disk in enumerate(disks))
    with GuestDaemon.for_config(guest, config) as daemon:
        pulled, other = daemon.device("e0"), daemon.device("e1")
        reader = Background(guest, f"""
            while dd if={pulled} of=/dev/null bs=1M iflag=direct status=none; do :; done""")
        guest.unplug(disks[0])
        assert "Input/output error" in reader.succeed()
        guest.run(f"{write(other, 0, 'a')}; sync {other}")
        assert guest.output(read(other, 0)) == "a" * 4096


def test_a_512e_disk_keeps_both_of_its_sector_sizes(guest):
    disk = guest.plug(SECTORS * 512, physical_block_size=4096)
    with GuestDaemon.for_drive(guest, disk) as daemon:
        device = daemon.device()
        sizes = queue_attributes(guest, device, "logical_block_size", "physical_block_size")
        assert list(sizes.values()) == ["512", "4096"]
        guest.run(f"printf a%.0s {{1..512}} | dd of={device} bs=512 seek=3 oflag=direct,dsync")
    assert disk.image.read_bytes()[:4096] == bytes(1536) + b"a" * 512 + bytes(2048)
