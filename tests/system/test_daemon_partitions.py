"""Exports that are parts of a drive."""

import contextlib
import os
import stat
from pathlib import Path

import nbd
import pytest

from drives import Nbdkit
from harness import KIB, MIB, Daemon, loop_device, run, sparse_file
from serving import (connected, export_names, partitioned, refused_reload, reload, section, whole)


@pytest.fixture
def image(tmp_path):
    return sparse_file(tmp_path / "image", 16 * MIB)


def parts(path, **exports):
    return section("drive d", path=path) + "".join(
        section(f"export {name}", drive="d", **keys) for name, keys in exports.items())


def fill(daemon, name):
    with connected(daemon.uri(name)) as export:
        export.pwrite(name.encode() * export.get_size(), 0)


@pytest.mark.parametrize("sector_bytes", [None, 512, 4096], ids=["file", "512", "4Kn"])
def test_partitions_and_ranges_land_where_they_belong(tmp_path, image, sector_bytes):
    device = loop_device(image, sector_bytes) if sector_bytes else contextlib.nullcontext(image)
    with device as path:
        partitioned(path, "gpt", "1M,2M", "4M,3M")
        expected = bytearray(image.read_bytes())
        sections = parts(path, a={"partition": 1}, b={"partition": 2},
                         c={"offset": "3M", "size": "1 MiB"}, e={"offset": "15M"})
        with Daemon.for_config(tmp_path, sections) as daemon:
            for name in "abce":
                fill(daemon, name)
    expected[MIB:7 * MIB] = b"a" * 2 * MIB + b"c" * MIB + b"b" * 3 * MIB
    expected[15 * MIB:] = b"e" * MIB
    assert image.read_bytes() == expected


def test_logical_partitions_and_their_container(tmp_path, image):
    partitioned(image, "dos", "1M,1M", "2M,8M,E", "3M,2M")
    with Daemon.for_config(tmp_path, parts(image, a={"partition": 5})) as daemon:
        fill(daemon, "a")
        assert "has no data partition 2; it has 1, 5" in refused_reload(
            daemon, parts(image, a={"partition": 2}))
    assert image.read_bytes()[3 * MIB - 1:5 * MIB + 1] == b"\0" + b"a" * 2 * MIB + b"\0"


def test_nothing_crosses_an_exports_bounds(tmp_path, image):
    image.write_bytes(b"x" * 3 * MIB)
    with Daemon.for_config(tmp_path, parts(image, a={"offset": "1M", "size": "1M"})) as daemon:
        with connected(daemon.uri("a")) as export:
            for offset in MIB - 512, MIB, (1 << 64) - MIB, (1 << 64) - 512:
                for attempt in export.pread, export.trim, export.zero:
                    with pytest.raises(nbd.Error):
                        attempt(KIB, offset)
                with pytest.raises(nbd.Error):
                    export.pwrite(bytes(KIB), offset)
            assert image.read_bytes() == b"x" * 3 * MIB
            export.trim(MIB, 0)
            export.zero(MIB, 0)
    assert image.read_bytes() == b"x" * MIB + bytes(MIB) + b"x" * MIB


def test_a_range_over_a_partition_is_refused_unless_both_share(tmp_path, image):
    partitioned(image, "gpt", "1M,2M", "4M,3M")
    first, second, over = {"partition": 1}, {"partition": 2}, {"offset": "2M", "size": "2M"}
    shared = {"shared": "yes"}
    with Daemon.for_config(tmp_path, parts(image, a=first, b=second, c=over)) as daemon:
        assert export_names(daemon) == ["b"]
        assert 'export "c": overlaps export "a"' in daemon.log()
        reload(daemon, parts(image, a=first, b=second))
        assert 'overlaps export "a"' in refused_reload(
            daemon, parts(image, a=first, b=second, c=over | shared))
        reload(daemon, parts(image, a=first | shared, b=second, c=over | shared))
        fill(daemon, "c")
        with connected(daemon.uri("a")) as export:
            assert export.pread(2, MIB - 1) == b"\0c"


def test_a_reload_sees_a_new_table_and_running_exports_keep_their_place(tmp_path, image):
    partitioned(image, "gpt", "1M,4M")
    with Daemon.for_config(tmp_path, parts(image, a={"partition": 1})) as daemon:
        both = parts(image, a={"partition": 1}, b={"partition": 2})
        assert "has no data partition 2; it has 1" in refused_reload(daemon, both)
        partitioned(image, "gpt", "1M,1M", "2M,1M")
        assert 'overlaps export "a"' in refused_reload(daemon, both)
        partitioned(image, "gpt", "1M,4M", "5M,1M")
        assert reload(daemon, both)["problems"] == []
        fill(daemon, "b")
    assert image.read_bytes().index(b"b" * MIB) == 5 * MIB


def test_an_export_that_does_not_fit_leaves_the_others_alone(tmp_path):
    others = whole("a") + whole("c", "emulated:ssd,size=64M,sector=4K", offset=512)
    with Nbdkit(tmp_path, "memory", "1M") as remote:
        with Daemon.for_config(tmp_path, others + whole("b", remote.uri, partition=1)) as daemon:
            assert export_names(daemon) == ["a"]
            assert "give offset and size instead" in daemon.log()
            assert "use multiples of 4096 bytes" in daemon.ctl("status", status=None).stdout


def test_two_partitions_of_one_disk_are_reported(tmp_path, image):
    with loop_device(partitioned(image, "gpt", "1M,2M", "4M,3M")) as disk:
        run("partx", "--update", disk)
        try:
            for number in 1, 2:  # there may be no udev to make the nodes
                numbers = Path(f"/sys/class/block/{Path(disk).name}p{number}/dev").read_text()
                os.mknod(tmp_path / f"p{number}", stat.S_IFBLK | 0o600,
                         os.makedev(*map(int, numbers.split(":"))))
            sections = whole("a", tmp_path / "p1") + whole("b", tmp_path / "p2") + whole("c")
            with Daemon.for_config(tmp_path, sections) as daemon:
                assert export_names(daemon) == ["a", "b", "c"]
            assert daemon.log().count(f"are on the same disk, {disk}, ") == 1
        finally:
            run("partx", "--delete", disk)
