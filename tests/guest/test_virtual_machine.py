"""A virtual machine whose disk is an export of a bioqd on this machine, as in docs/qemu.md."""

import pytest
from harness import MIB, Daemon, sparse_file
from machine import Guest
from shipped import qemu_disk_options
from verified_load import verified_load

pytestmark = pytest.mark.long


def test_machine_sees_no_error_when_bioqd_is_restarted_or_killed(tmp_path):
    image = sparse_file(tmp_path / "disk", 8 * MIB)
    sections = f"[drive bay1]\npath = {image}\n[export vm]\ndrive = bay1\n"
    with Daemon.for_config(tmp_path, sections) as daemon:
        disk = qemu_disk_options().replace("/run/bioqd/nbd", str(daemon.socket))
        options = f"-blockdev node-name=vm,{disk} -device virtio-blk-pci,drive=vm"
        with Guest(qemu_options=options) as guest:
            guest.run("modprobe virtio_blk; wait_until test -b /dev/vda")
            for end in (daemon.stop, daemon.kill):
                with verified_load(guest, "/dev/vda", "/dev/vda"):
                    end()
                    daemon.start()
