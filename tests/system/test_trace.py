"""The trace: complete, exact, and never in the way."""

import collections
import contextlib
import time

import pytest
from control_wire import QUICK_DRIVE, Control, drives_config, reads, serve, tracing
from harness import MIB, Daemon, run, sparse_file, wait_until, write_config
from nbd_wire import FLUSH, FUA, READ, Request, write


@pytest.mark.parametrize("policy", ["fifo", "bioq", "adaptive"])
def test_every_request_of_fio_appears_once_and_its_times_add_up(tmp_path, policy):
    with Daemon.for_drive(tmp_path, QUICK_DRIVE, f"policy={policy}", "drive_depth=2") as daemon:
        with tracing(daemon, "--json") as lines:
            run("fio", "--name=mixed", "--ioengine=nbd", f"--uri={daemon.uri()}", "--rw=randrw",
                "--bssplit=4k/80:64k/19:3m/1", "--size=16m", "--io_size=24m", "--norandommap",
                "--iodepth=16", "--fsync=50", f"--write_iolog={tmp_path}/sent")
        ops = daemon.json("stat")["drives"][0]["ops"]

    sent = [line.split()[-3:] for line in (tmp_path / "sent").read_text().splitlines()]
    sent = collections.Counter((op, int(offset), int(size)) for op, offset, size
                               in (words for words in sent if words[0] in ("read", "write")))
    assert sent.total() > 200
    assert sent == collections.Counter((line["op"], line["offset"], line["bytes"])
                                       for line in lines if line["op"] != "flush")
    for line in lines:
        assert line["queue_us"] + line["drive_us"] == line["total_us"]
        assert sum(line["wait_us"].values()) == line["queue_us"]
        assert abs(line["time_us"] / 1e6 - time.time()) < 600
    assert any(line["queue_us"] for line in lines)

    for op in ("read", "write", "flush"):
        times = sorted(line["total_us"] for line in lines if line["op"] == op)
        assert ops[op]["requests"] == len(times)
        assert ops[op]["total"]["mean_us"] == pytest.approx(sum(times) / len(times), abs=1)
        assert ops[op]["total"]["max_us"] == pytest.approx(times[-1], abs=1)
        median = times[(len(times) - 1) // 2]
        assert ops[op]["total"]["p50_us"] == pytest.approx(median, rel=0.02, abs=2)


def test_filters(tmp_path):
    slow = f"[drive slow]\npath = {QUICK_DRIVE},overhead=20ms\n[export crawl]\ndrive = slow\n"
    with Daemon.for_config(tmp_path, drives_config(2) + slow) as daemon:
        def traced(*options):
            with tracing(daemon, "--json", *options) as lines:
                for export in ("vol0", "vol1", "crawl"):
                    serve(daemon, [*reads(1), write(MIB, bytes(512), FUA), Request(FLUSH)], export)
            return lines

        assert {line["export"] for line in traced("--drive", "bay*")} == {"vol0", "vol1"}
        assert sorted((line["drive"], line["op"], line.get("fua")) for line in
                      traced("-e", "vol1", "--op", "flush,write")) == [
            ("bay1", "flush", None), ("bay1", "write", True)]
        late = traced("--slower-than", "15ms")
        assert all(line["total_us"] >= 15000 for line in late)
        assert ("crawl", "read") in [(line["export"], line["op"]) for line in late]
        assert traced("--slower-than", "600s") == []


def test_text_and_the_ways_to_end(tmp_path):
    with Daemon.for_drive(tmp_path, QUICK_DRIVE) as daemon:
        with tracing(daemon, "--count", "2") as lines:
            serve(daemon, reads(5))
        assert lines[0].split()[:4] == ["TIME", "DRIVE", "EXPORT", "OP"]
        assert [line.split()[3:6:2] for line in lines[1:]] == [["read", "4K"]] * 2

        with tracing(daemon, "-Hp") as lines:
            serve(daemon, [Request(READ, MIB, 512)])
        *what, queue, drive, total, _ = lines[0].split("\t")[1:]
        assert what == ["default", "default", "read", str(MIB), "512"]
        assert int(queue) + int(drive) == int(total)

        with tracing(daemon, "--json", "--duration", "50ms") as lines:
            pass
        assert lines == []

        with tracing(daemon, "--json", status=1) as lines:
            serve(daemon, reads(7))
            daemon.stop()
        assert len(lines) == 7


def test_a_stopped_reader_delays_nothing_and_learns_what_it_lost(tmp_path):
    # Each export's share of the trace's memory is smaller when there are many.
    exports = "".join(f"[export e{n}]\ndrive = d\nread_only = yes\n" for n in range(33))
    image = sparse_file(tmp_path / "image", 256 * MIB)
    with (Daemon.for_config(tmp_path, f"[drive d]\npath = {image}\n{exports}") as daemon,
          Control(daemon) as reader):
        assert reader.ask("trace")["traced_exports"] == 33
        assert serve(daemon, reads(5000, 512), "e0") == [0] * 5000
        serve(daemon, reads(3), "e1")
        reader.send("stop")
        lines = reader.rest()

    flooded = [line for line in lines if line["export"] == "e0"]
    dropped = sum(line.get("dropped", 0) for line in flooded)
    assert dropped > 0
    assert dropped + sum("op" in line for line in flooded) == 5000
    assert [line["op"] for line in lines if line["export"] == "e1"] == ["read"] * 3


def test_a_trace_follows_reloads(tmp_path):
    with Daemon.for_config(tmp_path, drives_config(1)) as daemon:
        with tracing(daemon, "--json") as lines:
            write_config(tmp_path, drives_config(2))
            daemon.ctl("reload")
            serve(daemon, reads(3), "vol1")
            write_config(tmp_path, drives_config(1))
            wait_until(lambda: not daemon.ctl("reload", status=None).returncode, "vol1 to go")
            serve(daemon, reads(2), "vol0")
    assert collections.Counter(line["export"] for line in lines) == {"vol1": 3, "vol0": 2}


def test_the_limit_on_traces(tmp_path):
    with Daemon.for_drive(tmp_path, QUICK_DRIVE) as daemon, contextlib.ExitStack() as stack:
        readers = [stack.enter_context(Control(daemon)) for _ in range(8)]
        assert [reader.ask("trace")["traced_exports"] for reader in readers] == [1] * 8
        assert "at most 8 traces" in daemon.ctl("trace", status=1).stderr
        serve(daemon, reads(1))
        assert [reader.reply()["op"] for reader in readers] == ["read"] * 8
