"""Taking hold of a drive: what is refused, with which words, and what is put back."""

import fcntl
import os
import re
import socket
import threading
from pathlib import Path

import nbd
import pytest
from drives import mounted, refusal, tmpfs
from harness import BIOQD, MIB, PATIENCE_S, Daemon, loop_device, run, sparse_file, write_config
from serving import whole


@pytest.fixture
def image(tmp_path):
    return sparse_file(tmp_path / "image", 8 * MIB)


def connect(daemon):
    client = nbd.NBD()
    client.set_strict_mode(0)  # for requests smaller than a sector
    client.connect_uri(daemon.uri())
    return client


@pytest.mark.parametrize("drive, words", [
    ("{}/missing", "no such file or device; check the path"),
    ("{}", "is a directory; name a block device"),
    ("{}/fifo", "is not a disk"),
    ("{}/socket", "write nbd+unix:///?socket="),
    ("{}/empty", "is empty; give it a size"),
    ("{}/ragged", "1000 bytes are not a whole number of"),
    ("nbd+unix:///?socket={}/missing", "check the URI and the server"),
    ("gopher://{}", "check the URI and the server"),
    ("emulated:floppy", "use one of nearline, nearline-noncq, desktop, ssd"),
    ("emulated:ssd,colour=red", "flush, file, memory, keep_data, power_cuts"),
    ("emulated:ssd,power_cuts=1", "needs a file"),
    ("emulated:ssd,file={}/image,size=1M", "leave size out"),
    ("emulated:ssd,file={}/ragged", "pad it with truncate -s %512"),
])
def test_a_wrong_drive_is_refused_with_the_cure(tmp_path, image, drive, words):
    os.mkfifo(tmp_path / "fifo")
    sparse_file(tmp_path / "empty", 0)
    sparse_file(tmp_path / "ragged", 1000)
    with socket.socket(socket.AF_UNIX) as unused:
        unused.bind(str(tmp_path / "socket"))
    line = refusal(tmp_path, drive.format(tmp_path))
    assert drive.format(tmp_path) in line and words in line


def test_a_mounted_device_is_refused(tmp_path, image):
    run("/sbin/mkfs.ext4", "-q", image)
    with loop_device(image) as device, mounted(tmp_path / "mnt", device):
        assert re.search("in use: .* mounted.*; unmount", refusal(tmp_path, device))


def test_another_daemons_file_is_refused(tmp_path, image):
    with Daemon.for_drive(tmp_path, image):
        assert "in use: another bioqd" in refusal(tmp_path, image)


def test_a_virtual_machines_image_is_refused(tmp_path, image):
    with open(image, "rb") as file:
        fcntl.lockf(file, fcntl.LOCK_SH, 1, 100)  # as QEMU does
        assert "virtual machine has it locked" in refusal(tmp_path, image)


def test_a_start_waits_for_an_earlier_holders_writes(tmp_path, image):
    def finish():
        os.pwrite(holder, b"last", 0)
        os.close(holder)

    holder = os.open(image, os.O_RDWR)
    fcntl.flock(holder, fcntl.LOCK_EX)
    threading.Timer(0.5, finish).start()
    with Daemon.for_drive(tmp_path, image) as daemon:
        assert connect(daemon).pread(4, 0) == b"last"


FORBID_IO_URING = """
import errno, os, seccomp, sys
rules = seccomp.SyscallFilter(seccomp.ALLOW)
rules.add_rule(seccomp.ERRNO(errno.EPERM), "io_uring_setup")
rules.load()
os.execv(sys.argv[1], sys.argv[1:])
"""


def test_forbidden_io_uring_is_explained(tmp_path, image):
    line = refusal(tmp_path, image, "/usr/bin/python3", "-c", FORBID_IO_URING)
    assert "seccomp" in line and "io_uring_disabled" in line

    config = write_config(tmp_path, whole("a", image))
    done = run("/usr/bin/python3", "-c", FORBID_IO_URING, BIOQD, "--config", config, status=1,
               timeout=PATIENCE_S)
    assert "io_uring_disabled" in done.stderr and "ready" not in done.stderr


def test_what_cannot_be_written_is_served_read_only(tmp_path):
    with tmpfs(tmp_path / "mnt", MIB) as folder:
        (folder / "image").write_bytes(b"kept" * 1024)
        run("mount", "-o", "remount,ro", folder)
        with loop_device(folder / "image") as device:
            for drive in folder / "image", device:
                with Daemon.for_drive(tmp_path, drive) as daemon:
                    client = connect(daemon)
                    assert client.is_read_only() and client.pread(4, 4092) == b"kept"


@pytest.mark.parametrize("sector_bytes", [512, 4096])
def test_a_device_is_used_directly(tmp_path, image, sector_bytes):
    with loop_device(image, sector_bytes) as device, Daemon.for_drive(tmp_path, device) as daemon:
        client = connect(daemon)
        client.pwrite(b"x" * 4096, 8 * MIB - 4096)
        assert image.read_bytes()[-4097:] == b"\0" + b"x" * 4096  # no flush: no page cache
        with pytest.raises(OSError, match="busy"):
            os.open(device, os.O_RDONLY | os.O_EXCL)


@pytest.mark.parametrize("crash", [False, True])
def test_the_kernels_scheduler_is_off_while_held(tmp_path, image, crash):
    with loop_device(image) as device:
        setting = Path("/sys/block", Path(device).name, "queue/scheduler")
        before = re.search(r"\[(.*)]", setting.read_text())[1]
        setting.write_text("mq-deadline")
        merging = setting.with_name("nomerges")
        merging_before = merging.read_text()
        try:
            with Daemon.for_drive(tmp_path, device) as daemon:
                if crash:
                    daemon.kill()
                    daemon.start()
                assert "[none]" in setting.read_text() and merging.read_text() == "2\n"
            assert "[mq-deadline]" in setting.read_text() and merging.read_text() == merging_before
        finally:
            setting.write_text(before)
