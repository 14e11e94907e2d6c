"""bioqctl's commands, for people and for scripts."""

import contextlib
import json
import os
import re
import shlex

import pytest
from control_wire import QUICK_DRIVE, drives_config, reads, serve
from harness import BIOQCTL, MIB, Daemon, run, sparse_file, wait_until, write_config
from nbd_wire import FLUSH, READ, Client, Request, write
from serving import refused_start

TWO_TENANTS = f"""
[drive bay]
path = {QUICK_DRIVE},overhead=2ms
drive_depth = 1
latency_target = 1ms
[export db]
drive = bay
size = 512M
[export backup]
drive = bay
offset = 512M
weight = 50
"""


@pytest.fixture(scope="module")
def used(tmp_path_factory):
    """A daemon that has served some requests, and now is only looked at."""
    with Daemon.for_config(tmp_path_factory.mktemp("used"), TWO_TENANTS) as daemon:
        serve(daemon, reads(30), "db")
        serve(daemon, [write(0, bytes(8192)), Request(FLUSH)], "backup")
        yield daemon


def rows(daemon, *arguments):
    """A table's rows, by their headings."""
    headings = daemon.ctl(*arguments).stdout.split("\n")[0].split()
    lines = daemon.ctl("-H", "-p", *arguments).stdout.splitlines()
    return [dict(zip(headings, line.split("\t"), strict=True)) for line in lines]


def test_every_command_has_help():
    commands = re.findall(r"^  ([a-z]+) ", run(BIOQCTL, "--help").stdout, re.MULTILINE)
    assert {"status", "stat", "top", "hist", "trace", "slow", "get", "set"} < set(commands)
    for command in commands:
        assert f"usage: bioqctl {command}" in run(BIOQCTL, command, "--help").stdout.lower()
    assert re.fullmatch(r"bioqctl [\d.]+\n", run(BIOQCTL, "--version").stdout)


@pytest.mark.parametrize("words, cause", [
    ("", "usage:"),
    ("stats", 'no command "stats"'),
    ("status --control", "needs the path"),
    ("status --count 1", "no option --count"),
    ("status bay1", "--drive"),
    ("stat 0", "out of range"),
    ("stat 1 0", "1 or more"),
    ("stat 1 2 3", "too many"),
    ("stat -d a -d b", "once"),
    ("trace --op", "needs a value"),
    ("trace --op seek", "no operation"),
    ("trace --slower-than 50", "50"),
    ("set policy=fifo", "needs a NAME"),
    ("set bay policy fifo", "KEY=VALUE"),
    ("set bay weight=1 weight=2", "twice"),
])
def test_wrong_usage(tmp_path, words, cause):
    done = run(BIOQCTL, "--control", tmp_path / "none", *words.split(), status=2)
    assert cause in done.stderr and not done.stdout


def test_failures_name_the_hint(used):
    def message(control):
        return run(BIOQCTL, "status", f"--control={control}", status=1).stderr

    assert "start bioqd" in message(used.folder / "none")
    assert "not bioqd's control socket" in message(used.socket)
    assert "at most 107 bytes" in message(used.folder / ("x" * 200))
    assert 'no drive matches "tray*"' in used.ctl("stat", "-d", "tray*", status=1).stderr
    done = run("sh", "-c", '"$@" >/dev/full', "sh", BIOQCTL, "--control", used.control, "status",
               status=1)
    assert "No space left" in done.stderr


def test_status(used):
    [drive] = rows(used, "status", "drives")
    assert (drive["STATE"], drive["HEALTH"], drive["SIZE"]) == ("online", "ok", str(1024 * MIB))
    with Client.ready(used.socket, b"backup"):
        wait_until(lambda: [(row["EXPORT"], row["CLIENTS"], row["WEIGHT"], row["AT"])
                            for row in rows(used, "status", "exports")] == [
            ("db", "0", "100", str(used.socket)), ("backup", "1", "50", str(used.socket))],
            "one client")
    assert [row["EXPORT"] for row in rows(used, "status", "exports", "-e", "b*")] == ["backup"]


def test_status_shows_streams_and_what_was_learned(tmp_path):
    with (Daemon.for_drive(tmp_path, "emulated:nearline") as daemon,
          Client.ready(daemon.socket) as client):
        offsets = iter(range(0, 1 << 40, MIB))

        def streaming():
            client.pipeline([Request(READ, next(offsets), MIB) for _ in range(8)])
            client.read(next(offsets) << 12, 4096)
            drive = daemon.json("status")["drives"][0]
            return drive["learned"]["bytes_per_s"] and drive["exports"][0]["streams"]

        assert wait_until(streaming, "a stream")[0]["op"] == "read"
        wait_until(lambda: streaming() and "\nSTREAM " in daemon.ctl("status").stdout, "its row")


def test_stat(used):
    table = {(row["EXPORT"], row["OP"]): row for row in rows(used, "stat")}
    assert list(table) == [("-", "read"), ("-", "write"), ("-", "flush"),
                           ("db", "read"), ("backup", "write"), ("backup", "flush")]
    db, backup = table["db", "read"], table["backup", "write"]
    assert (db["SIZE"], db["MISSES"], db["ERRORS"], backup["SIZE"]) == ("4096", "30", "0", "8192")
    assert int(db["Q-MEAN"]) + int(db["D-MEAN"]) == pytest.approx(int(db["MEAN"]), abs=1)
    assert 2000 <= int(db["P50"]) <= int(db["P99"]) <= int(db["MAX"])
    assert float(db["SHARE"]) + float(backup["SHARE"]) == pytest.approx(100, abs=0.11)


def test_stat_at_intervals(used):
    def reports(*arguments):
        return [json.loads(line)["drives"][0]
                for line in used.ctl("--json", "stat", *arguments).stdout.splitlines()]

    assert [bool(report["ops"]) for report in reports("0.02", "3")] == [True, False, False]
    [report] = reports("-y", "20ms", "1")
    assert not report["ops"] and report["busy_percent"] == 0


def test_hist(used):
    picture = used.ctl("hist", "-e", "db").stdout
    assert picture.startswith("db on bay: 30 read, mean ") and "###" in picture
    bands = [line.split("\t") for line in used.ctl("-Hp", "hist", "-e", "db").stdout.splitlines()]
    assert [sum(int(band[stage]) for band in bands) for stage in (4, 5, 6)] == [30] * 3
    assert not any(int(band[6]) for band in bands if int(band[3]) < 2000)


def test_slow(used):
    slowest = used.json("slow")["requests"]
    times = [request["total_us"] for request in slowest]
    assert len(times) == 20 and times == sorted(times, reverse=True)
    assert any("behind its own backlog" in request["why"] for request in slowest)
    [flush] = rows(used, "slow", "--op", "flush")
    assert flush["EXPORT"] == "backup"
    assert re.match(r"waited [\d.]+ m?s: .*in the drive", flush["WHY"])
    assert len(rows(used, "slow", "-n", "3")) == 3


def test_slow_names_the_export_in_the_way(tmp_path):
    with (Daemon.for_config(tmp_path, TWO_TENANTS.replace("=2ms", "=30ms")) as daemon,
          Client.ready(daemon.socket, b"backup") as backup):
        def names_backup():
            backup.send(*reads(3))
            serve(daemon, reads(1), "db")
            backup.replies()
            return "behind export backup" in daemon.ctl("slow", "-e", "db").stdout

        wait_until(names_backup, "db to wait for backup")


def test_get_set_and_reload(tmp_path):
    with Daemon.for_config(tmp_path, drives_config(2)) as daemon:
        daemon.ctl("set", "bay*", "policy=fifo", "batch_size=7")
        assert [(row["NAME"], row["VALUE"]) for row in rows(daemon, "get", "bay*", "policy")] == [
            ("bay0", "fifo"), ("bay1", "fifo")]
        assert "10000" in daemon.ctl("set", "vol0", "weight=0", status=1).stderr
        assert daemon.ctl("reload").stdout == "Nothing changed.\n"

        lost = f"[drive lost]\npath = {tmp_path}/missing\n[export none]\ndrive = lost\n"
        write_config(tmp_path, drives_config(3) + lost)
        done = daemon.ctl("reload", status=1)
        assert "bay2" in done.stdout and "missing" in done.stderr
        assert re.search(r"^lost: .*missing", daemon.ctl("status").stdout, re.MULTILINE)


def test_a_path_stays_text(tmp_path):
    name = b'a "b\\ \x9b2J<i>%s \xc3\xa9 \xff'
    shown = 'a "b\\ \\x9b2J<i>%s \xe9 \\xff'
    refusal = refused_start("--drive", "a\x1b[2J\t\n", "--nbd", tmp_path / "nbd", status=2)
    assert '"a\\x1b[2J\\x09\\x0a" holds a control character' in refusal
    image = sparse_file(tmp_path / os.fsdecode(name), MIB)
    with Daemon.for_drive(tmp_path, image) as daemon:
        assert daemon.json("status")["drives"][0]["path"].endswith(shown)
        assert rows(daemon, "status", "drives")[0]["PATH"].endswith(shown)
        assert shown in daemon.ctl("status").stdout
        assert rows(daemon, "get", "default", "path")[0]["VALUE"].endswith(shown)
        assert json.dumps(shown, ensure_ascii=False)[1:] in daemon.ctl("metrics").stdout
        assert "\x1b" not in daemon.ctl("status", "-d", "\x1b[2J", status=1).stderr


@contextlib.contextmanager
def terminal(daemon, *arguments):
    """bioqctl on 80 by 24.  Yields a function that presses keys and awaits a screen."""
    tmux = ["tmux", "-u", "-f", "/dev/null", "-S", daemon.folder / "tmux"]
    command = shlex.join(map(str, [BIOQCTL, "--control", daemon.control, *arguments]))

    def screen_with(text, *keys):
        if keys:
            run(*tmux, "send-keys", *keys)
        return wait_until(lambda: text in (screen := run(*tmux, "capture-pane", "-p").stdout)
                          and screen, repr(text))

    run(*tmux, "new-session", "-d", "-x", 80, "-y", 24, f"{command}; echo status $?; cat",
        env={**os.environ, "LC_ALL": "C.UTF-8", "SHELL": "/bin/sh"})
    try:
        yield screen_with
    finally:
        run(*tmux, "kill-server")


def test_stat_fits_a_narrow_terminal(used):
    with terminal(used, "stat") as screen_with:
        lines = screen_with("status 0").strip().splitlines()
    assert max(map(len, lines)) > 70
    assert len(lines) == 8 and {"SHARE", "Q-MEAN", "D-MEAN", "P99"} < set(lines[0].split())


def test_top(tmp_path):
    with Daemon.for_config(tmp_path, drives_config(36)) as daemon:
        if "without-top" in (refusal := daemon.ctl("top", status=1).stderr):
            pytest.skip("built --without-top")
        assert "needs a terminal" in refusal
        with terminal(daemon, "top", "0.2") as screen_with:
            assert len(set(re.findall(r"bay\d+", screen_with("q quits")))) == 36
            assert "bay35" not in screen_with("for more", "w")
            opened = screen_with("Esc goes back", "Down", "Enter")
            assert "vol1 " in opened and "W-P99" in opened
            serve(daemon, reads(1), "vol1")
            screen_with("░")
            daemon.stop()
            screen_with("cannot reach bioqd")
            daemon.start()
            screen_with("bay1: online")
            screen_with("status 0", "q")
