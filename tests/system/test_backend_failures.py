"""Drives that fail: an error reaches the requests it concerns, and no others."""

import os
import re

import nbd_wire as wire
import pytest
from drives import Nbdkit, mounted, tmpfs
from harness import KIB, MIB, Daemon, loop_device, run, sparse_file, wait_until
from nbd_wire import BLOCK_STATUS, EIO, ENOSPC, FLUSH, FUA, READ, TRIM, ZERO, Client, Request


@pytest.fixture(params=["tmpfs", "ext4"])
def small_folder(request, tmp_path):
    if request.param == "tmpfs":
        mount = tmpfs(tmp_path / "mnt", 8 * MIB)
    else:
        run("/sbin/mkfs.ext4", "-q", "-b", 4096, sparse_file(tmp_path / "ext4", 16 * MIB))
        mount = mounted(tmp_path / "mnt", "-o", "loop", tmp_path / "ext4")
    with mount as folder:
        yield folder


def test_a_full_file_system_fails_only_writes_that_need_space(tmp_path, small_folder):
    image = sparse_file(small_folder / "image", 64 * MIB)
    with Daemon.for_drive(tmp_path, image) as daemon, Client.ready(daemon.socket) as client:
        errors = [client.ask(wire.write(i * MIB, bytes([i + 1]) * MIB)).error for i in range(20)]
        fitted = errors.index(ENOSPC)
        assert fitted > 2 and set(errors[fitted:]) == {ENOSPC}
        assert client.ask(Request(ZERO, 32 * MIB, 8 * MIB, wire.NO_HOLE)).error == ENOSPC
        assert client.ask(wire.write(0, b"\1" * MIB, FUA)).error == 0
        assert client.ask(Request(FLUSH)).error == 0
        assert client.read(0, fitted * MIB) == b"".join(bytes([i + 1]) * MIB for i in range(fitted))
        assert client.read(63 * MIB, MIB) == bytes(MIB)

        assert client.ask(Request(TRIM, 0, 3 * MIB, FUA)).error == 0
        assert client.ask(wire.write(40 * MIB, b"z" * MIB)).error == 0
        assert re.findall(r'drive_flagged{.*"errors"} (.*)', daemon.ctl("metrics").stdout) == ["0"]
        wait_until(lambda: "the storage under it is full" in daemon.log(), "the log")
        assert "failed recently" not in daemon.log()


def test_what_is_cut_off_a_file_is_an_error_and_never_zeroes(tmp_path, small_folder):
    image = small_folder / "image"
    image.write_bytes(b"x" * 4 * MIB)
    with Daemon.for_drive(tmp_path, image) as daemon:
        os.truncate(image, MIB + 4 * KIB)
        with Client.ready(daemon.socket, structured=True) as client:
            assert client.ask(Request(READ, MIB, 8 * KIB)).error == EIO
            assert client.ask(Request(READ, 3 * MIB, 4 * KIB)).error == EIO
            assert client.ask(Request(BLOCK_STATUS, 2 * MIB, MIB)).error == EIO
            assert client.read(MIB, 4 * KIB) == b"x" * 4 * KIB

            # This would put a hole where the lost bytes were.
            assert client.ask(wire.write(4 * MIB - 4 * KIB, b"y" * 4 * KIB)).error == EIO
            assert client.ask(Request(READ, 2 * MIB, 4 * KIB)).error == EIO


def test_a_device_that_shrinks_is_given_up(tmp_path):
    image = sparse_file(tmp_path / "image", 4 * MIB)
    with loop_device(image) as device, Daemon.for_drive(tmp_path, device) as daemon:
        with Client.ready(daemon.socket) as client:
            os.truncate(image, MIB)
            run("losetup", "--set-capacity", device)
            assert client.ask(Request(READ, 2 * MIB, 4 * KIB)).error == EIO
            wait_until(lambda: "has shrunk" in daemon.log(), "the drive to be given up")
            assert client.ask(Request(READ, 0, 4 * KIB)).error == EIO


def test_a_stop_tells_of_writes_that_vanished_with_their_drive(tmp_path):
    image = sparse_file(tmp_path / "image", 4 * MIB)
    with loop_device(image) as device, Daemon.for_drive(tmp_path, device) as daemon:
        with Client.ready(daemon.socket) as client:
            assert client.ask(wire.write(0, b"x" * 512)).error == 0
            os.truncate(image, MIB)
            run("losetup", "--set-capacity", device)
            assert client.ask(Request(READ, 2 * MIB, 4 * KIB)).error == EIO
            wait_until(lambda: "may be lost" in daemon.log(), "the drive to be closed")
        daemon.stop(status=1)


@pytest.mark.parametrize("policy", ["fifo", "bioq", "adaptive"])
def test_a_bad_sector_in_a_stream_fails_only_its_own_read(tmp_path, policy):
    size, piece, bad = 32 * MIB, 32 * KIB, 24 * MIB + 100 * KIB
    rescue_map = tmp_path / "map"
    rescue_map.write_text(f"0x0 +\n0x0 {bad:#x} +\n{bad + 512:#x} {size - bad - 512:#x} +\n")
    reads = [Request(READ, at, piece) for at in range(0, size, piece)]
    filters = ["--filter=delay", "--filter=ddrescue"]
    options = [f"ddrescue-mapfile={rescue_map}", "rdelay=2ms"]
    with Nbdkit(tmp_path, *filters, "pattern", size, *options) as remote:
        with Daemon.for_drive(tmp_path, remote.uri, f"policy={policy}") as daemon:
            with Client.ready(daemon.socket) as client:
                replies = client.pipeline(reads)
    for number, reply in enumerate(replies):
        if number == bad // piece:
            assert reply.error == EIO
        else:
            assert reply.data[-8:] == ((number + 1) * piece - 8).to_bytes(8, "big")


@pytest.fixture
def failing_flush(tmp_path):
    """A daemon whose drive has no FUA, and fails exactly one flush: the first."""
    once = f"mkdir {tmp_path}/failed 2>/dev/null || exit 0; echo EIO >&2; exit 1"
    script = ["get_size=echo 1M", "pread=head -c $3 /dev/zero", "pwrite=cat >/dev/null",
              "can_fua=echo none", f"flush={once}"]
    with Nbdkit(tmp_path, "eval", *script) as remote:
        with Daemon.for_drive(tmp_path, remote.uri) as daemon:
            yield daemon


def test_no_flush_succeeds_after_one_has_failed(failing_flush):
    with Client.ready(failing_flush.socket) as client:
        assert client.ask(wire.write(0, b"x" * 512)).error == 0
        assert [client.ask(Request(FLUSH)).error for _ in range(3)] == [EIO] * 3
    with Client.ready(failing_flush.socket) as newcomer:
        assert newcomer.ask(Request(FLUSH)).error == EIO
        assert newcomer.read(4096, 512) == bytes(512)
    failing_flush.stop(status=1)


def test_a_flush_that_fails_on_behalf_of_fua_is_not_hidden_from_others(failing_flush):
    with Client.ready(failing_flush.socket) as one, Client.ready(failing_flush.socket) as other:
        assert other.ask(wire.write(0, b"x" * 512)).error == 0
        assert one.ask(wire.write(512, b"y" * 512, FUA)).error == EIO
        assert other.ask(Request(FLUSH)).error == EIO
        assert [one.ask(Request(FLUSH)).error for _ in range(2)] == [EIO] * 2
    failing_flush.stop(status=1)
