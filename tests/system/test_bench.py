"""The demo and the benchmarks run, and bench/compare --device never writes."""

import os
import re
from pathlib import Path
from xml.etree import ElementTree

import pytest
from harness import BUILD, MIB, SOURCE, loop_device, run

ENVIRONMENT = {**os.environ, "BIOQ_BUILD": str(BUILD)}


def bench(name, *arguments, **options):
    return run(SOURCE / name, *arguments, env=ENVIRONMENT, **options)


@pytest.fixture
def disk(tmp_path):
    """A loop device, its image, and the image's content."""
    if os.geteuid() != 0:
        pytest.skip("a loop device needs root")
    image, content = tmp_path / "image", os.urandom(16 * MIB)
    image.write_bytes(content)
    with loop_device(image) as device:
        yield device, image, content


def state_of(device):
    """The kernel's counts of writes and of discards, and the scheduler."""
    sysfs = Path("/sys/block", Path(device).name)
    counts = (sysfs / "stat").read_text().split()
    return counts[4], counts[11], (sysfs / "queue/scheduler").read_text()


def test_compare_on_a_device_only_reads(disk):
    device, image, content = disk
    before = state_of(device)
    done = bench("bench/compare", "--device", device, "--seconds=0.1", "--who=none",
                 "--who=adaptive", "busy")
    assert re.search(r"^none( +[\d.,]+){5}\nbioqd adaptive( +[\d.,]+){5}$", done.stdout, re.M)
    assert "never writes" in bench("bench/compare", "--device", device, "backup", status=1).stderr
    assert state_of(device) == before and image.read_bytes() == content


@pytest.mark.long
def test_compare_on_a_device_only_reads_with_every_job_and_contender(disk):
    device, image, content = disk
    before = state_of(device)
    done = bench("bench/compare", "--device", device, "--seconds=0.3")
    assert re.findall(r"^(\w+) .*(?:ms|MB/s)", done.stdout, re.M) == [
        "scrub", "busy", "random", "scans"]
    assert state_of(device) == before and image.read_bytes() == content


def test_compare_refuses_a_device_in_use(disk):
    holder = os.open(disk[0], os.O_RDONLY | os.O_EXCL)
    try:
        assert "unmount" in bench("bench/compare", "--device", disk[0], status=1).stderr
    finally:
        os.close(holder)


@pytest.mark.long
def test_compare_draws_its_chart(tmp_path):
    chart = tmp_path / "chart.svg"
    bench("bench/compare", "--host", "--seconds=1", "--runs=2", "--chart", chart, "busy")
    words = "".join(ElementTree.parse(chart).getroot().itertext())
    assert "bioqd adaptive" in words and "Emulated disk" in words


@pytest.mark.long
def test_the_demo_sets_the_policies_side_by_side():
    table = bench("demo", "--seconds=2").stdout
    assert re.search(r"no scrub +fifo +bioq +adaptive", table)
    assert re.search(r"^scrub, MB/s +-( +[\d.]+){3}$", table, re.M)
