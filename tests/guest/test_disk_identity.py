"""Disks that share a WWID, and sectors that have two names."""

import pytest
from block import Background, await_requests, await_state, devices, queue_attributes
from guest_daemon import GuestDaemon, new_folder
from harness import BIOQCTL, BIOQD, MIB, run
from shipped import extract, released_package

# For the program that follows, every disk's path in sysfs leads through a USB port.
AS_IF_ON_USB = """unshare -m sh -c 'mkdir -p /run/usb1; mount --bind /sys /run/usb1
    mount -t tmpfs none /sys/dev; ln -s /run/usb1/dev/block /sys/dev; exec "$@"' - """


def plug_twin(guest, letter, **properties):
    disk = guest.plug(16 * MIB, serial="BRIDGE", wwn=0x5000000000000001, **properties)
    guest.run(f"printf {letter} | dd of={disk} conv=fsync status=none")
    return disk


def first_letter(device):
    return f"dd if={device} bs=512 count=1 iflag=direct status=none | tr -d '\\0'"


def whole(name, path, more=""):
    return f"[drive {name}]\npath = {path}\n[export {name}]\ndrive = {name}\nvia = ublk\n{more}\n"


def refusal(daemon):
    return daemon.guest.run(f"timeout 60 {daemon.command}", status=1).stderr


def make_labels_old(guest):
    """As the last release wrote them."""
    guest.run(r"""sed -i -E 's/"(diskseq|trust)": *[0-9]+,//g' /run/bioqd/devices/*""")


def test_every_bay_of_an_enclosure_is_served_and_resumes_as_itself(guest):
    disks = {letter: plug_twin(guest, letter) for letter in "ab"}
    assert "same WWID" in guest.run(f"{BIOQCTL} init {disks['a']}").stderr

    # Their exports have the same name and size too, and so the same token.
    daemons = {letter: GuestDaemon.for_drive(guest, disk) for letter, disk in disks.items()}
    paths = {letter: daemon.device() for letter, daemon in daemons.items()}
    for labels_are_old in False, True:
        for daemon in daemons.values():
            daemon.kill()
        if labels_are_old:
            make_labels_old(guest)
        for letter, daemon in daemons.items():
            assert daemon.start().device() == paths[letter]
            assert guest.output(first_letter(paths[letter])) == letter

    daemons["b"].stop()
    daemons["a"].kill()
    guest.run("mv /run/bioqd/devices /run/labels")
    assert "several disks have the WWID" in refusal(daemons["b"])
    guest.run("mv -T /run/labels /run/bioqd/devices")
    daemons["a"].start().stop()
    assert devices(guest) == []


@pytest.mark.long
def test_a_bay_paused_by_the_last_release_resumes_with_its_write_zeroes(guest):
    """That release offered them even for a disk like this one, which cannot unmap."""
    extract(released_package(), guest.out / "released-for-bays")
    other, ours = (plug_twin(guest, letter, discard_granularity=0) for letter in "ab")
    with GuestDaemon.for_drive(guest, ours) as daemon:
        def offers_zeroes():
            limits = queue_attributes(guest, daemon.device(), "write_zeroes_max_bytes")
            return limits["write_zeroes_max_bytes"] != "0"

        assert not offers_zeroes()
        daemon.stop()
        current = daemon.command
        daemon.command = current.replace(str(BIOQD), "$OUT/released-for-bays/usr/sbin/bioqd", 1)
        device = daemon.start().device()
        daemon.kill()
        with GuestDaemon.for_drive(guest, other) as neighbour:
            assert neighbour.device() != device
        daemon.command = current
        assert daemon.start().device() == device and offers_zeroes()
        assert guest.output(first_letter(device)) == "b"
        guest.run(f"blkdiscard --force --zeroout --length 4K {device}")
        assert guest.output(first_letter(device)) == ""


def test_a_link_that_moves_to_a_twin_leaves_the_device_paused(guest):
    ours = plug_twin(guest, "a")
    guest.run(f"ln -sf {ours} /run/bay")
    with GuestDaemon.for_drive(guest, "/run/bay") as daemon:
        device = daemon.device()
        daemon.kill()
        guest.run(f"ln -sf {plug_twin(guest, 'b')} /run/bay")
        assert "another disk with the same WWID" in refusal(daemon)
        guest.run(f"ln -sf {ours} /run/bay")
        assert daemon.start().device() == device
        assert guest.output(first_letter(device)) == "a"


def test_another_disk_in_a_dock_never_gets_the_old_device(guest):
    def insert(letter):
        for disk in list(guest.disks):
            guest.unplug(disk)
        guest.run(f"ln -sf {plug_twin(guest, letter)} /run/bay")

    insert("a")
    folder = new_folder(guest)
    daemon = GuestDaemon(guest, folder, "--config", f"{folder}/bioqd.conf")
    daemon.write_config(whole("dock", "/run/bay"))
    daemon.command = AS_IF_ON_USB + daemon.command
    with daemon.start():
        for letter, labels_are_old in ("b", False), ("c", True):
            device = daemon.device("dock")
            for swapped in False, True:
                daemon.kill()
                if labels_are_old:
                    make_labels_old(guest)
                reader = Background(guest, first_letter(device))
                await_requests(guest, device, 1)
                if swapped:
                    insert(letter)
                daemon.start()
                assert ("Input/output error" in reader.finish()[1]) == swapped
            assert guest.output(first_letter(daemon.device("dock"))) == letter

        insert("d")
        daemon.ctl("reload")
        assert "another disk has taken its place" in daemon.log()
        assert guest.output(first_letter(daemon.device("dock"))) == "d"


@pytest.mark.parametrize("kind", ["partition", "loop"])
def test_the_sectors_of_a_paused_device_are_refused_under_another_name(guest, kind):
    if kind == "partition":
        disk = guest.plug(16 * MIB)
        run("/sbin/sfdisk", disk.image, input="1M,4M\n5M,4M\n")
        guest.run(f"blockdev --rereadpt {disk}")
        inside, outside = f"{disk}2", f"{disk}1"
    else:
        disk, inside, outside = "/run/image", "/dev/loop1", "/dev/loop2"
        guest.run(f"""
            truncate -s 16M {disk}
            losetup -o 5M --sizelimit 4M {inside} {disk}
            losetup -o 1M --sizelimit 4M {outside} {disk}""")

    with GuestDaemon.for_config(guest, whole("e", disk, "offset = 5M\nsize = 4M")) as daemon:
        device = daemon.device("e")
        daemon.kill()
        await_state(guest, device, "paused")
        for via in "--ublk", "--nbd /run/other":
            other = f"timeout 60 {BIOQD} --drive {inside} {via} --control /run/other.control"
            assert f"{device} is still this disk's" in guest.run(other, status=1).stderr
        GuestDaemon.for_drive(guest, outside).stop()
        assert daemon.start().device("e") == device
    guest.run("losetup -D; rm -f /run/image")
