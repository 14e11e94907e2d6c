"""One daemon under a server's worth of file systems, and under md."""

import pytest
from block import Background, devices
from guest_daemon import GuestDaemon
from harness import MIB, run


def config_for(paths):
    return "".join(
        f"[drive bay{bay}]\npath = {path}\n[export disk{bay}]\ndrive = bay{bay}\nvia = ublk\n"
        for bay, path in enumerate(paths)
    )


@pytest.mark.parametrize("count", [4, pytest.param(36, marks=pytest.mark.long)])
def test_xfs_file_systems_survive_a_kill(guest, count):
    disks = [guest.plug(300 * MIB) for _ in range(count)]
    for disk in disks:
        run("/sbin/mkfs.xfs", "-q", disk.image)
    each = f"for name in disk{{0..{count - 1}}}; do"

    with GuestDaemon.for_config(guest, config_for(disks)) as daemon:
        before = {d["export"]: d["device"] for d in devices(guest)}
        for name, device in before.items():
            guest.run(f"mkdir -p /mnt/{name}; mount {device} /mnt/{name}")
        guest.run(f"{each} echo dirty $name >/mnt/$name/file; done")
        daemon.kill()
        writers = Background(guest, f"""
            {each} (echo paused >>/mnt/$name/file; sync /mnt/$name/file) & jobs+=($!); done
            for job in "${{jobs[@]}}"; do wait $job; done""")
        daemon.start()
        writers.succeed()
        assert {d["export"]: d["device"] for d in devices(guest) if d["pid"]} == before
        guest.run("umount /mnt/disk*; rmdir /mnt/disk*")
    assert devices(guest) == []

    for bay, disk in enumerate(disks):
        run("/sbin/xfs_repair", "-n", "-f", disk.image)
        read = f"mount -o ro {disk} /mnt; cat /mnt/file; umount /mnt"
        assert guest.output(read) == f"dirty disk{bay}\npaused"


@pytest.mark.parametrize("daemon_down", [False, True], ids=["while-serving", "while-down"])
def test_raid5_survives_losing_and_replacing_a_disk(guest, daemon_down):
    disks = [guest.plug(12 * MIB) for _ in range(3)]
    bays = [f"/run/bay{bay}" for bay in range(3)]
    for disk, bay in zip(disks, bays):
        guest.run(f"ln -sf {disk} {bay}")
    write = "head -c 4M /dev/urandom | tee /run/data | dd of=/dev/md0 bs=1M conv=fsync"
    verify = "dd if=/dev/md0 bs=1M count=4 iflag=direct | cmp - /run/data"
    degraded = "cat /sys/block/md0/md/degraded"

    with GuestDaemon.for_config(guest, config_for(bays)) as daemon:
        members = " ".join(daemon.device(f"disk{bay}") for bay in range(3))
        guest.run(f"""
            export MDADM_NO_UDEV=1
            mdadm --create /dev/md0 --run --level 5 --chunk 64 --raid-devices 3 {members}
            mdadm --wait /dev/md0 || true; {write}""")

        if daemon_down:
            daemon.kill()
        guest.unplug(disks[1])
        if daemon_down:
            daemon.start()
        assert guest.output(f"{verify}; {write}; {verify}; {degraded}") == "1"

        guest.run(f"ln -sf {guest.plug(12 * MIB)} {bays[1]}")
        daemon.ctl("reload")
        replacement = daemon.device("disk1")
        assert replacement not in members.split()
        guest.run(f"""
            mdadm /dev/md0 --remove failed --add {replacement}
            rebuilt() {{ [ $({degraded}) = 0 ]; }}; wait_until rebuilt""")

        # Only a correct rebuild can stand in for another member.
        guest.run(f"mdadm /dev/md0 --fail {members.split()[0]}; {verify}; mdadm --stop /dev/md0")
    assert devices(guest) == []
