"""Other people's clients, on a file and on loop devices, below and above 2 TiB."""

import contextlib
import json
import os
import socket

import nbd
import pytest
from harness import KIB, MIB, TIB, Daemon, loop_device, run, sparse_file
from nbd_wire import free_port

FAR = 2 * TIB + 64 * MIB
LARGE = 3 * TIB


@pytest.fixture(params=[None, 512, 4096], ids=["file", "loop512", "loop4096"])
def sector_bytes(request):
    return request.param


@contextlib.contextmanager
def serving(folder, size, sector_bytes):
    image = sparse_file(folder / "image", size)
    device = loop_device(image, sector_bytes) if sector_bytes else contextlib.nullcontext(image)
    with device as drive, Daemon.for_drive(folder, drive) as daemon:
        yield daemon


def read_at(path, offset, length):
    with open(path, "rb") as file:
        return os.pread(file.fileno(), length, offset)


def test_fio_verifies_over_four_connections(tmp_path, sector_bytes):
    """The first job's part lies across the 2 TiB mark."""
    with serving(tmp_path, LARGE, sector_bytes) as daemon:
        report = run("fio", "--name=verify", "--ioengine=nbd", f"--uri={daemon.uri()}", "--thread",
                     "--rw=randwrite", "--bsrange=4k-256k", "--iodepth=64", "--numjobs=4",
                     f"--offset={2 * TIB - 4 * MIB}", "--offset_increment=8M", "--size=8M",
                     "--verify=crc32c", "--verify_fatal=1", "--group_reporting",
                     "--output-format=json", cwd=tmp_path).stdout
    job = json.loads(report[report.index("{"):])["jobs"][0]
    assert job["error"] == 0
    assert job["read"]["io_bytes"] == job["write"]["io_bytes"] >= 30 * MIB


def test_nbdinfo_and_qemu_io(tmp_path, sector_bytes):
    with serving(tmp_path, LARGE, sector_bytes) as daemon:
        [export] = json.loads(run("nbdinfo", "--json", "--list", daemon.uri()).stdout)["exports"]
        assert export["export-size"] == LARGE
        assert export["contexts"] == ["base:allocation"]
        assert export["block_size_maximum"] == 32 * MIB
        assert not sector_bytes or export["block_size_minimum"] == sector_bytes
        for ability in "flush fua trim zero fast_zero cache df multi_conn".split():
            assert export[f"can_{ability}"], ability

        steps = [f"write -P 1 {FAR} 3M", f"write -f -P 2 {FAR + 100} 1000",
                 f"write -z {FAR + MIB} 64k", f"discard {FAR + 2 * MIB} 1M", "flush",
                 f"read -P 2 {FAR + 100} 1000", f"read -P 0 {FAR + MIB} 64k",
                 f"read -P 0 {FAR - 2 * TIB} 1M", f"write -P 3 {LARGE - 1} 1"]
        run("qemu-io", "-f", "raw", *(f"-c{step}" for step in steps), daemon.uri())
    assert read_at(tmp_path / "image", FAR, 1200) == b"\1" * 100 + b"\2" * 1000 + b"\1" * 100
    assert read_at(tmp_path / "image", LARGE - 2, 2) == b"\0\3"


def test_nbdcopy_and_qemu_img_copy_a_sparse_image_both_ways(tmp_path, sector_bytes):
    size = 12 * MIB
    source, copy = sparse_file(tmp_path / "source", size), tmp_path / "copy"
    with serving(tmp_path, size, sector_bytes) as daemon:
        for command, start in ((["nbdcopy"], 4 * KIB), (["qemu-img", "convert", "-n"], 5 * MIB)):
            with open(sparse_file(source, size), "r+b") as file:
                os.pwrite(file.fileno(), os.urandom(3 * MIB + 17), start)
            run(*command, source, daemon.uri())
            run(*command, daemon.uri(), sparse_file(copy, size))
            run("cmp", source, copy)
            run("qemu-img", "compare", source, daemon.uri())
    run("cmp", source, tmp_path / "image")


def test_trim_and_zero_touch_exactly_their_range(tmp_path, sector_bytes):
    expected = bytearray(b"\xff" * 8 * MIB)
    with serving(tmp_path, LARGE, sector_bytes) as daemon:
        handle = nbd.NBD()
        handle.set_strict_mode(0)
        handle.connect_uri(daemon.uri())
        handle.pwrite(expected, FAR)
        for offset, length, flags in [(1, 1, 0), (4000, 200, 0), (8192, 4096, 0),
                                      (20001, MIB, 0), (2 * MIB - 3, MIB, nbd.CMD_FLAG_NO_HOLE)]:
            handle.zero(length, FAR + offset, flags)
            expected[offset:offset + length] = bytes(length)
        handle.trim(MIB, FAR + 4 * MIB)
        expected[4 * MIB:5 * MIB] = bytes(MIB)
        handle.trim(MIB + 2, FAR + 6 * MIB - 1)
        expected[6 * MIB - 1:7 * MIB + 1] = bytes(MIB + 2)
        handle.shutdown()
    exact = read_at(tmp_path / "image", FAR, len(expected)) == expected
    assert exact


def has_ipv6():
    with contextlib.suppress(OSError), socket.create_server(("::1", 0), family=socket.AF_INET6):
        return True
    return False


@pytest.mark.parametrize("host", ["127.0.0.1", pytest.param(
    "[::1]", marks=pytest.mark.skipif(not has_ipv6(), reason="loopback has no IPv6 address"))])
def test_over_tcp(tmp_path, host):
    address = f"{host}:{free_port()}"
    image, source = sparse_file(tmp_path / "image", 8 * MIB), tmp_path / "source"
    source.write_bytes(os.urandom(8 * MIB))
    with Daemon(tmp_path, "--drive", image, "--nbd", address, "--control", tmp_path / "control"):
        run("nbdcopy", source, f"nbd://{address}")
        run("qemu-img", "compare", source, f"nbd://{address}")
