"""`bioqctl init`, and the helper that tells udev which disks are bioqd's."""

import contextlib
import os

import pytest
from harness import BIOQCTL, BIOQD, BUILD, MIB, Daemon, loop_device, run, sparse_file

BACKING = BUILD / "ctl/setup/backing"


@pytest.fixture
def config(tmp_path):
    (tmp_path / "existing.conf").touch()
    return tmp_path / "existing.conf"


@pytest.fixture
def disk(tmp_path):
    with loop_device(sparse_file(tmp_path / "image", 8 * MIB)) as device:
        yield device


@contextlib.contextmanager
def mounted(device, folder):
    run("mkfs.ext4", "-q", device)
    folder.mkdir()
    run("mount", device, folder)
    try:
        yield
    finally:
        run("umount", folder)


def init(config, *arguments, **options):
    return run(BIOQCTL, "init", "--config", config, *arguments, **options)


def udev_properties(config, device, *links):
    event = os.environ | {"DEVNAME": device, "DEVLINKS": " ".join(links)}
    lines = run(BACKING, "udev", config, env=event).stdout.splitlines()
    return dict(line.split("=", 1) for line in lines)


def test_output_is_served_whatever_the_files_are_called(tmp_path, config):
    (tmp_path / "other").mkdir()
    names = {"a.img": "a.img", "other/a.img": "a.img-2", "é #1 ;'[x]": "x___1____x_"}
    images = [sparse_file(tmp_path / name, (n + 1) * MIB) for n, name in enumerate(names)]
    with Daemon.for_config(tmp_path, init(config, "--via=nbd", *images).stdout) as daemon:
        for n, export in enumerate(names.values()):
            assert int(run("nbdinfo", "--size", daemon.uri(export)).stdout) == (n + 1) * MIB


def test_appending_twice_keeps_the_configuration_valid(tmp_path, config):
    (tmp_path / "other").mkdir()
    first, second = (sparse_file(tmp_path / name, MIB) for name in ("a", "other/a"))
    for image in (first, second):
        config.write_text(config.read_text() + init(config, image).stdout)
    run(BIOQD, "--config", config, "--check")

    (tmp_path / "link").symlink_to(first)
    again = init(config, tmp_path / "link", status=1)
    assert 'it is already drive "a"' in again.stderr and again.stdout == ""


@pytest.mark.parametrize(
    "name, cause",
    [
        ("missing", "No such file or directory"),
        (".", "neither a disk nor an image file"),
        ("good", 'it is already drive "good"'),
        ("two\n[daemon]", "control character"),
    ],
)
def test_one_bad_device_prints_no_configuration(tmp_path, config, name, cause):
    good = sparse_file(tmp_path / "good", MIB)
    sparse_file(tmp_path / "two\n[daemon]", MIB)
    refusal = init(config, good, tmp_path / name, status=1)
    assert cause in refusal.stderr and refusal.stdout == ""


@pytest.mark.parametrize("arguments", [[], ["--via=iscsi", "disk"], ["--bogus"]])
def test_usage(config, arguments):
    assert "usage: bioqctl init" in init(config, *arguments, status=2).stderr


def test_says_what_is_in_the_way(tmp_path, config, disk):
    with mounted(disk, tmp_path / "a b"):
        said = init(config, disk).stderr
    assert f"{disk} is mounted at {tmp_path}/a b" in said
    assert "no name in /dev/disk/by-id" in said

    assert "before bioqd takes the disk" not in init(config, disk).stderr
    with open(os.open(disk, os.O_RDONLY | os.O_EXCL)):
        assert "is held by a program" in init(config, disk).stderr


def test_udev_hides_a_disk_despite_mistakes_in_the_configuration(config, disk):
    by_id = "/dev/disk/by-id/ata-X_1"
    config.write_text(f"\ufeffnonsense\r\n[drive bay1]\r\nslise = 1\r\n path = '{by_id}' # top\r\n")
    contents = [f"/dev/disk/by-{kind}/x" for kind in ("uuid", "label", "partuuid", "partlabel")]
    assert udev_properties(config, disk, *contents, by_id, "/dev/disk/by-path/p") == {
        "BIOQ_BACKING": "bay1",
        "BIOQ_LINKS": "bioq-backing/bay1 disk/by-id/ata-X_1 disk/by-path/p",
    }
    assert udev_properties(config, disk, by_id + "2") == {}
    assert udev_properties(config.with_name("missing"), disk, by_id) == {}


def test_udev_leaves_a_disk_alone_while_it_is_mounted(tmp_path, config, disk):
    config.write_text(f"[drive bay1]\npath = {disk}\n")
    with mounted(disk, tmp_path / "mnt"):
        assert udev_properties(config, disk) == {}
    assert udev_properties(config, disk)["BIOQ_BACKING"] == "bay1"


def test_a_remote_drive_comes_with_the_option_that_fstab_needs(tmp_path, config):
    (tmp_path / "server").mkdir()
    with Daemon.for_drive(tmp_path / "server", "emulated:ssd,size=64M") as server:
        done = init(config, "--via=nbd", server.uri(), sparse_file(tmp_path / "near", MIB))
        assert done.stdout.count("_netdev") == done.stderr.count("_netdev") == 1
        with Daemon.for_config(tmp_path, done.stdout) as daemon:
            assert int(run("nbdinfo", "--size", daemon.uri("nbd")).stdout) == 64 * MIB
    config.write_text(done.stdout)
    assert 'it is already drive "nbd"' in init(config, server.uri(), status=1).stderr
