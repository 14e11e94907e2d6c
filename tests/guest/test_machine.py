"""The guest itself: what the other tests take for granted."""

from harness import MIB


def test_a_failing_command_is_reported(guest):
    done = guest.run("echo out; echo err >&2; (exit 3) | cat; echo unreached", status=None)
    assert (done.returncode, done.stdout, done.stderr) == (3, "out", "err")


def test_a_disk_comes_and_goes_with_its_data_and_identity(guest):
    def describe(disk):
        return guest.output(f"head -c 5 {disk}; cat /sys/block/{disk.kernel_name}/device/wwid")

    disk = guest.plug(16 * MIB, sector_bytes=4096)
    guest.run(f"echo hello >{disk}; [ $(blockdev --getss {disk}) = 4096 ]")
    before = describe(disk)
    guest.unplug(disk)
    guest.run(f"[ ! -e {disk} ]")
    assert before.startswith("hellonaa.")
    assert describe(guest.plug(image=disk.image)) == before
