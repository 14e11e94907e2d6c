"""Prometheus metrics, the alert rules, and the flags on a drive's health."""

import itertools
import contextlib
import http.client
import re
import shutil
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest
from control_wire import QUICK_DRIVE, drives_config, reads, serve
from harness import BUILD, GIB, MIB, PATIENCE_S, SOURCE, Daemon, run, sparse_file, wait_until
from nbd_wire import READ, Client, Request, free_port

RULES = SOURCE / "conf/bioqd-alerts.yml"
needs_promtool = pytest.mark.skipif(not shutil.which("promtool"),
                                    reason="promtool is missing; it is in Debian's prometheus")
needs_http = pytest.mark.skipif("#define WITH_METRICS" not in (BUILD / "config.h").read_text(),
                                reason="built --without-metrics")


def samples(text):
    pairs = [line.rsplit(" ", 1) for line in text.splitlines() if not line.startswith("#")]
    assert len(dict(pairs)) == len(pairs)
    return {series: float(value) for series, value in pairs}


def fetch(port, path="/metrics", method="GET"):
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port, PATIENCE_S)) as client:
        client.request(method, path)
        response = client.getresponse()
        return response.status, response.read().decode()


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    folder = tmp_path_factory.mktemp("page")
    lost = f"[drive lost]\npath = {folder}/it's\\missing\n[export none]\ndrive = lost\n"
    present = drives_config(2, f"{QUICK_DRIVE},overhead=2ms")
    with Daemon.for_config(folder, present + lost) as daemon:
        serve(daemon, reads(10), "vol1")
        return daemon.ctl("metrics").stdout


def test_the_figures(page):
    found = samples(page)
    labels = 'drive="bay1",export="vol1",op="read"'
    assert found[f"bioqd_requests_total{{{labels}}}"] == 10
    assert found[f"bioqd_request_bytes_total{{{labels}}}"] == 40960
    assert found[f'bioqd_request_duration_seconds_bucket{{{labels},le="0.001"}}'] == 0
    assert found[f'bioqd_request_duration_seconds_bucket{{{labels},le="+Inf"}}'] == 10
    queue, drive, total = (found[f"bioqd_request_{stage}_seconds_sum{{{labels}}}"]
                           for stage in ("queue", "drive", "duration"))
    assert queue + drive == pytest.approx(total) and total >= 0.02
    assert queue == pytest.approx(sum(value for series, value in found.items()
                                      if series.startswith("bioqd_export_wait_seconds_total")))
    assert [found[f'bioqd_drive_up{{drive="{name}"}}'] for name in ("bay0", "lost")] == [1, 0]


def test_the_manual_and_the_rules_name_real_metrics(page):
    families = set(re.findall(r"^# TYPE (\w+)", page, re.MULTILINE))
    assert set(re.findall(r"bioqd_\w+", RULES.read_text())) < families
    manual = (SOURCE / "docs/monitoring.md").read_text()
    assert set(re.findall(r"`(bioqd_\w+)`", manual)) == families


@needs_promtool
def test_promtool_finds_no_fault(page):
    assert run("promtool", "check", "metrics", input=page).stderr == ""
    assert "SUCCESS" in run("promtool", "check", "rules", "--lint-fatal", RULES).stdout


@needs_http
def test_http(tmp_path):
    port = free_port()
    with Daemon.for_config(tmp_path, f"metrics = 127.0.0.1:{port}\n{drives_config(1)}") as daemon:
        serve(daemon, reads(2))
        assert fetch(port) == (200, daemon.ctl("metrics").stdout)
        assert fetch(port, "/")[0] == 404
        assert fetch(port, method="POST")[0] == 405
        with socket.create_connection(("127.0.0.1", port)) as dawdler:
            dawdler.sendall(b"GET /metr")
            assert fetch(port)[0] == 200
            daemon.stop()


def test_errors_flag_a_drive_and_are_logged_once(tmp_path):
    image = sparse_file(tmp_path / "image", 64 * MIB)
    with Daemon.for_drive(tmp_path, image) as daemon:
        sparse_file(image, MIB)
        failed = sum(bool(serve(daemon, [Request(READ, n * 8 * MIB, MIB)])[0]) for n in range(6))
        assert failed > 1
        wait_until(lambda: daemon.json("status")["drives"][0]["health"] ==
                   {"errors": f"{failed} requests failed recently"}, "the flag")
        assert "default may be failing" in daemon.ctl("status").stdout
        assert 'reason="errors"} 1' in daemon.ctl("metrics").stdout
        assert "failed: Input/output error" in daemon.ctl("slow").stdout
    assert daemon.log().count("may be failing") == 1


@pytest.mark.long
def test_a_drive_much_slower_than_its_neighbours_is_flagged(tmp_path):
    sick = "[drive sick]\npath = emulated:nearline,overhead=60ms\n[export vol2]\ndrive = sick\n"
    places = itertools.count()
    with Daemon.for_config(tmp_path, drives_config(2, "emulated:nearline") + sick) as daemon:
        def seek_about(export):
            with Client.ready(daemon.socket, export) as client:
                for _ in range(12):  # a place that was read lately teaches nothing about seeks
                    client.read(next(places) * 7919 % 10000 * GIB, 4096)

        def flags():
            with ThreadPoolExecutor() as pool:
                list(pool.map(seek_about, (b"vol0", b"vol1", b"vol2")))
            found = [list(drive["health"]) for drive in daemon.json("status")["drives"]]
            return any(found) and found

        assert wait_until(flags, "a flag") == [[], [], ["slower_than_neighbours"]]
    assert daemon.log().count('"sick" may be failing: positioning takes') == 1
