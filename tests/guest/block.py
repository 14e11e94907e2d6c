"""Block devices in a guest: exports as the kernel sees them, and loads to put on them."""

import contextlib
import json

from guest_daemon import GuestDaemon
from harness import BIOQCTL

NBD_DEVICE = "/dev/nbd0"


def devices(guest):
    """What `bioqctl devices` knows."""
    return json.loads(guest.output(f"{BIOQCTL} --json devices"))["devices"]


def sysfs(device):
    return device.replace("/dev/", "/sys/block/")


def queue_attributes(guest, device, *names):
    paths = " ".join(f"{sysfs(device)}/queue/{name}" for name in names)
    return dict(zip(names, guest.output(f"cat {paths}").splitlines(), strict=True))


def await_requests(guest, device, count):
    """Waits until the device has that many unanswered."""
    guest.run(f"""
        waiting() {{ read -ra columns <{sysfs(device)}/stat; ((columns[8] >= {count})); }}
        wait_until waiting""")


def await_state(guest, device, state):
    guest.run(f"""
        reached() {{ [[ $({BIOQCTL} -H devices) =~ {device}\\ +{state} ]]; }}
        wait_until reached""")


@contextlib.contextmanager
def exported(guest, disk, via, sector_bytes=512):
    """The disk, through bioqd and either ublk or the kernel's NBD client."""
    with GuestDaemon.for_drive(guest, disk, ublk=via == "ublk") as daemon:
        if via == "ublk":
            yield daemon.device()
            return
        guest.run(f"nbd-client -unix {daemon.socket} {NBD_DEVICE} -block-size {sector_bytes}")
        yield NBD_DEVICE
        guest.run(f"nbd-client -d {NBD_DEVICE}; wait_until test ! -e {sysfs(NBD_DEVICE)}/pid")


class Background:
    """A script that runs in the guest while the test goes on."""

    def __init__(self, guest, script):
        self.guest = guest
        self.folder = guest.output(f"""
            folder=$(mktemp -d /run/background.XXXXXX); cd "$folder"
            (set +e; (set -e; {script}) &>output; echo $? >status) &>/dev/null &
            echo "$folder" """)

    def finish(self):
        """Makes the file `stop` in the script's folder, and returns its status and output."""
        text = self.guest.output(
            f"cd {self.folder}; : >stop; wait_until test -s status; cat status output"
        )
        status, _, output = text.partition("\n")
        return int(status), output

    def succeed(self):
        status, output = self.finish()
        assert status == 0, output
        return output


def fio_verify(path, size, *options, mark=1):
    """A command that writes the file at random, reads it back, and fails on any difference."""
    return (
        f"fio --name=verify --minimal --thread --filename={path} --size={size} --rw=randwrite "
        f"--ioengine=libaio --direct=1 --verify=pattern --verify_pattern=%o{mark} "
        f"--verify_fatal=1 --verify_state_save=0 {' '.join(options)}"
    )
