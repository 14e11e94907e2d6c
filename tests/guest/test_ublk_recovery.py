"""A ublk device outlives its daemon, and only the right daemon gets it back."""

import random
import time

import pytest
from block import Background, await_requests, await_state, devices, fio_verify, sysfs
from guest_daemon import GuestDaemon
from harness import BIOQCTL, BIOQD, MIB, run
from shipped import extract, released_package
from verified_load import verified_load

TAGS = 1023


@pytest.fixture
def disk(guest):
    """With an ext4 file system, which must be clean at the end."""
    disk = guest.plug(64 * MIB)
    run("/sbin/mkfs.ext4", "-q", "-b", 4096, disk.image)
    yield disk
    run("/sbin/e2fsck", "-fn", disk.image)


def kill_at_random(guest, daemon, device, chance):
    await_requests(guest, device, 1)
    time.sleep(chance.uniform(0, 0.5))
    daemon.kill()


def kill_holding_every_tag(guest, daemon, device, chance, tags=TAGS):
    # fio may be at the end of a pass, so the requests must still trickle through.
    daemon.ctl("set", "default", "max_iops=200")
    await_requests(guest, device, tags)
    daemon.kill()


def kill_holding_even_the_spare_tag(guest, daemon, device, chance):
    guest.run(f"echo {TAGS + 1} >{sysfs(device)}/queue/nr_requests")
    kill_holding_every_tag(guest, daemon, device, chance, TAGS + 1)


def kill_again_while_recovering(guest, daemon, device, chance):
    daemon.kill()
    guest.run(f"""
        {daemon.command} 2>>{daemon.folder}/log & pid=$!
        recovering() {{ set -- /proc/$pid/task/*; (($# > {chance.randint(4, 5)})); }}
        until recovering; do :; done
        for ((i = 0; i < {chance.randrange(1500)}; i++)); do :; done
        kill -KILL $pid; wait $pid || true""")


def terminate(guest, daemon, device, chance):
    await_requests(guest, device, 1)
    daemon.stop()


ENDINGS = [
    kill_at_random,
    kill_holding_every_tag,
    kill_again_while_recovering,
    terminate,
    kill_holding_even_the_spare_tag,
]


@pytest.mark.parametrize(
    "endings",
    [ENDINGS, pytest.param(ENDINGS[:4] * 5 + ENDINGS * 2, marks=pytest.mark.long)],
    ids=["5", "30"],
)
def test_kills_under_load_cost_no_error_and_no_byte(guest, disk, endings):
    seed = random.randrange(1 << 32)
    print("seed", seed)
    chance = random.Random(seed)

    with GuestDaemon.for_drive(guest, disk) as daemon:
        device = daemon.device()
        guest.run(f"mount -o errors=panic {device} /mnt; echo 2 >{sysfs(device)}/queue/nomerges")
        one_pass = fio_verify("/mnt/file", "12M", "--iodepth=1100 --end_fsync=1", mark="$((++n))")
        load = Background(guest, f"until [ -e stop ]; do {one_pass}; done")
        for ending in endings:
            ending(guest, daemon, device, chance)
            daemon.start()
            assert daemon.device() == device
        load.succeed()
        guest.run("umount /mnt")
    assert devices(guest) == []


@pytest.mark.long
@pytest.mark.parametrize("end", [GuestDaemon.stop, GuestDaemon.kill], ids=["stopped", "killed"])
def test_a_device_paused_by_the_last_release_resumes(guest, disk, end):
    released = extract(released_package(), guest.out / "released") / "usr/sbin/bioqd"
    with GuestDaemon.for_drive(guest, disk) as daemon:
        daemon.stop()
        current = daemon.command
        daemon.command = current.replace(str(BIOQD), f"$OUT/{released.relative_to(guest.out)}", 1)
        device = daemon.start().device()
        assert guest.output(f"readlink /proc/{daemon.pid}/exe").startswith("/run/out/released/")
        guest.run(f"mount -o errors=panic {device} /mnt")
        with verified_load(guest, "/mnt/file", device):
            end(daemon)
            await_state(guest, device, "paused")
            daemon.command = current
            assert daemon.start().device() == device
        guest.run("umount /mnt")
    assert devices(guest) == []


@pytest.mark.parametrize(
    "use, release, words",
    [
        ("mount {} /mnt; echo precious >/mnt/file", "umount /mnt", "mounted"),
        ("exec 3>{}; sleep 1h & echo $! >/run/user", "kill $(</run/user)", "open in process"),
        ("losetup /dev/loop7 {}", "losetup -d /dev/loop7", "loop device"),
        # Under a name that no search of /proc would recognize.
        (
            "cp -a {} /dev/alias; exec 3</dev/alias; sleep 1h & echo $! >/run/user",
            "kill $(</run/user); rm /dev/alias",
            "open somewhere",
        ),
    ],
    ids=["mounted", "open", "loop", "open-unseen"],
)
def test_sigterm_leaves_a_used_device_paused(guest, disk, use, release, words):
    with GuestDaemon.for_drive(guest, disk) as daemon:
        device = daemon.device()
        guest.run(use.format(device))
        daemon.stop()
        assert words in daemon.log() and "paused" in daemon.log()
        await_state(guest, device, "paused")
        reader = Background(guest, f"dd if={device} of=/dev/null bs=4K count=1 iflag=direct")
        await_requests(guest, device, 1)

        daemon.start()
        reader.succeed()
        guest.run(release)
    assert devices(guest) == []
    if words == "mounted":
        assert run("/sbin/debugfs", "-R", "cat file", disk.image).stdout == "precious\n"


def test_only_an_export_that_matches_in_all_takes_over(guest):
    disk, other = guest.plug(64 * MIB), guest.plug(64 * MIB)

    def config(path=disk, name="e", offset="1M", size="8M", read_only="no", via="ublk"):
        return (
            f"[drive d]\npath = {path}\n[export {name}]\ndrive = d\nvia = {via}\n"
            f"offset = {offset}\nsize = {size}\nread_only = {read_only}\n"
        )

    with GuestDaemon.for_config(guest, config()) as daemon:
        device = daemon.device("e")
        daemon.kill()
        for change in ({"name": "f"}, {"offset": "16M"}, {"size": "9M"}, {"read_only": "yes"},
                       {"name": "f", "via": "nbd"}):
            daemon.write_config(config(**change))
            cure = f"bioqctl devices remove {device}"
            guest.run(f"""
                {daemon.command} 2>/run/refusal & pid=$!
                wait_until grep -q '{cure}' /run/refusal; kill $pid || true; wait $pid || true""")
        with GuestDaemon.for_config(guest, config(path=other)) as neighbour:
            assert neighbour.device("e") != device
        assert [(d["device"], d["state"]) for d in devices(guest)] == [(device, "paused")]

        # The kernel's token is enough.
        guest.run("rm -r /run/bioqd/devices")
        daemon.write_config(config())
        assert daemon.start().device("e") == device


@pytest.mark.parametrize("replaced", [False, True], ids=["gone", "replaced"])
def test_a_device_whose_disk_has_left_fails_instead_of_hanging(guest, replaced):
    disk = guest.plug(16 * MIB)
    guest.run(f"ln -sf {disk} /run/bay")
    daemon = GuestDaemon.for_drive(guest, "/run/bay")
    device = daemon.device()
    daemon.kill()
    reader = Background(guest, f"dd if={device} of=/dev/null bs=4K count=1 iflag=direct")
    await_requests(guest, device, 1)
    guest.unplug(disk)

    if replaced:
        guest.run(f"ln -sf {guest.plug(16 * MIB)} /run/bay")
        daemon.start().stop()
    else:
        guest.run(daemon.command, status=1)
    status, output = reader.finish()
    assert status == 1 and "Input/output error" in output
    assert "is gone" in daemon.log() or not replaced
    assert devices(guest) == []


def test_a_drive_that_is_only_busy_leaves_the_device_paused(guest, disk):
    with GuestDaemon.for_drive(guest, disk) as daemon:
        device = daemon.device()
        second = f"{BIOQD} --drive {disk} --ublk --control /run/second"
        guest.run(second, status=1)
        daemon.kill()
        guest.run(f"wait_until mount -o ro {disk} /mnt")
        guest.run(second, status=1)
        guest.run("umount /mnt")
        assert daemon.start().device() == device
        assert "resumed" in daemon.log()


def test_bioqctl_lists_and_removes_what_is_left_behind(guest, disk):
    def ctl(arguments, status=0):
        return guest.run(f"{BIOQCTL} {arguments}", status=status)

    daemon = GuestDaemon.for_drive(guest, disk)
    idle = GuestDaemon.for_drive(guest, guest.plug(16 * MIB))
    guest.run("mount -o ro /dev/ublkb0 /mnt")
    assert "stop that bioqd first" in ctl("devices remove --force ublkb0", 1).stderr
    daemon.kill()
    idle.kill()
    await_state(guest, "/dev/ublkb1", "paused")

    assert [line.split()[:7] for line in ctl("-H devices").stdout.splitlines()] == [
        ["/dev/ublkb0", "paused", "used", "default", "default", "-", "64M"],
        ["/dev/ublkb1", "paused", "unused", "default", "default", "-", "16M"],
    ]
    assert "BIOQ_EXPORT=default" in ctl("devices udev ublkb0").stdout.splitlines()
    assert "name the device" in ctl("devices remove default", 1).stderr
    assert "no device or export" in ctl("devices remove ublkb9", 1).stderr
    ctl("devices remove", 2)

    done = ctl("devices remove --all", 1)
    assert (done.stdout, "--force" in done.stderr) == ("removed /dev/ublkb1", True)
    assert ctl("--json devices remove --force default").stdout == '{"removed":["/dev/ublkb0"]}'
    guest.run("umount /mnt")
    assert devices(guest) == []


def test_a_reload_removes_only_an_unused_device(guest, disk):
    drive = f"[drive d]\npath = {disk}\n"
    export = "[export e]\ndrive = d\nvia = ublk\n"
    spare = "[drive spare]\npath = emulated:ssd,size=64M\n[export spare]\ndrive = spare\n"

    with GuestDaemon.for_config(guest, drive + export + spare) as daemon:
        guest.run(f"mount {daemon.device('e')} /mnt")
        daemon.write_config(spare)
        assert "in use" in daemon.ctl("reload", status=1).stderr
        guest.run(f"""
            echo still >/mnt/here; umount /mnt
            cp -a {daemon.device('e')} /dev/alias; exec 3</dev/alias
            sleep 1h & echo $! >/run/user""")
        assert "in use" in daemon.ctl("reload", status=1).stderr
        guest.run(f"""
            kill $(</run/user); rm /dev/alias
            wait_until {BIOQCTL} --control {daemon.control} reload""")
        assert devices(guest) == []

        daemon.write_config(drive + export + spare)
        daemon.ctl("reload")
        guest.run(f"mount {daemon.device('e')} /mnt; grep -qx still /mnt/here; umount /mnt")
