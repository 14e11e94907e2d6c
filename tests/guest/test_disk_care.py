"""What bioqd does to a disk besides serving it: its queue's settings, and its sleep."""

import pytest
from block import Background, await_requests, devices, queue_attributes, sysfs
from guest_daemon import GuestDaemon
from harness import BIOQCTL, MIB

SPARE = "[drive spare]\npath = emulated:ssd,size=64M\n[export spare]\ndrive = spare\n"


def counters(guest, device):
    columns = [int(column) for column in guest.output(f"cat {sysfs(device)}/stat").split()]
    return {"reads": columns[0], "merges": columns[1] + columns[5], "flushes": columns[15]}


def config(path):
    return f"[drive d]\npath = {path}\n[export e]\ndrive = d\nvia = ublk\n{SPARE}"


def test_the_block_layer_merges_no_commands(guest):
    disk = guest.plug(16 * MIB)
    with GuestDaemon.for_drive(guest, disk, "policy=fifo") as daemon:
        def merges():
            before = counters(guest, disk.path)["merges"]
            guest.run(f"""
                echo 2 >{sysfs(daemon.device())}/queue/nomerges
                fio --name=stream --filename={daemon.device()} --size=4M --ioengine=libaio \\
                    --direct=1 --iodepth=32 --iodepth_batch=32 --iodepth_batch_complete=32""")
            return counters(guest, disk.path)["merges"] - before

        assert merges() == 0
        guest.run(f"echo 0 >{sysfs(disk.path)}/queue/nomerges")
        allowed = merges()
        print("merged, of 1024:", allowed)
        assert allowed > 0


def test_removing_a_clean_device_takes_no_flush_and_only_the_reads_that_find_openers(guest):
    """Only a stop on Linux 7.0 or later needs no read, and so leaves an idle disk asleep."""
    disk = guest.plug(16 * MIB)
    stop_reads = 0 if int(guest.output("uname -r").partition(".")[0]) >= 7 else 1

    def write_and_flush():
        guest.run(f"dd if=/dev/zero of={daemon.device('e')} bs=4K count=1 conv=fsync")
        counts = counters(guest, disk.path)
        assert counts["flushes"] > 0
        return counts

    with GuestDaemon.for_config(guest, config(disk)) as daemon:
        before = write_and_flush()
        daemon.write_config(SPARE)
        daemon.ctl("reload")
        assert devices(guest) == []
        # A reload checks before it commits, and then stops the device.
        assert counters(guest, disk.path) == before | {"reads": before["reads"] + 1 + stop_reads}

        daemon.write_config(config(disk))
        daemon.ctl("reload")
        before = write_and_flush()
    assert devices(guest) == []
    assert counters(guest, disk.path) == before | {"reads": before["reads"] + stop_reads}


def test_an_idle_opener_that_cannot_be_seen_keeps_the_device_and_its_cache(guest):
    """A check that emptied the cache could take a write with it."""
    with GuestDaemon.for_drive(guest, guest.plug(16 * MIB)) as daemon:
        device = daemon.device()
        read_a_page = f"dd if={device} of=/dev/null bs=4K skip=100 count=1"
        guest.run(f"""
            cp -a {device} /dev/alias; exec 3</dev/alias; sleep 1h & echo $! >/run/user
            {read_a_page}; sleep 2""")
        daemon.stop()
        assert "open somewhere" in daemon.log()
        daemon.start()
        before = counters(guest, device)["reads"]
        guest.run(read_a_page)
        assert counters(guest, device)["reads"] == before
        guest.run("kill $(</run/user); rm /dev/alias")


def test_a_reload_waits_for_a_spin_up_and_holds_nothing_else_up(guest):
    disk = guest.plug(16 * MIB)
    guest.run(f"""
        modprobe dm_mod; dmsetup create slow --noudevsync --table '0 32768 linear {disk} 0'""")
    with GuestDaemon.for_config(guest, config("/dev/dm-0")) as daemon:
        device = daemon.device("e")
        daemon.write_config(SPARE)
        # The write leaves a flush to be done.
        guest.run(f"""
            dd if=/dev/zero of={device} bs=4K count=1 oflag=direct
            dmsetup suspend --noudevsync slow""")
        reload = Background(guest, f"{BIOQCTL} --control {daemon.control} reload")
        await_requests(guest, device, 1)
        daemon.ctl("status")
        guest.run(f"sleep 3; test ! -e {reload.folder}/status; dmsetup resume --noudevsync slow")
        reload.succeed()
        assert devices(guest) == []
    guest.run("dmsetup remove --noudevsync slow")


@pytest.mark.parametrize("model, is_fast", [("nearline", False), ("ssd", True)])
def test_write_zeroes_is_offered_only_if_it_is_fast(guest, model, is_fast):
    with GuestDaemon.for_drive(guest, f"emulated:{model},size=1G,keep_data=yes") as daemon:
        device = daemon.device()
        (limit,) = queue_attributes(guest, device, "write_zeroes_max_bytes").values()
        assert (limit != "0") == is_fast
        guest.run(f"""
            dd if=/dev/urandom of={device} bs=64K count=1 oflag=direct
            blkdiscard --force --zeroout --length 64K {device}; cmp -n 64K {device} /dev/zero""")


def test_the_control_socket_is_there_before_the_device(guest):
    """The second drive holds the start up for 3 s, since it is locked."""
    guest.run("""
        truncate -s 1M /run/locked; exec 3</run/locked; flock 3
        sleep 1h & echo $! >/run/user""")
    with GuestDaemon.for_config(guest, SPARE) as daemon:
        daemon.stop()
        daemon.write_config(config("emulated:ssd,size=64M") + "[drive late]\npath = /run/locked\n")
        watcher = Background(guest, f"""
            wait_until test -e /dev/ublkb0; {BIOQCTL} --control {daemon.control} status""")
        daemon.start()
        assert "in use" in watcher.succeed()
    guest.run("kill $(</run/user); rm /run/locked")
