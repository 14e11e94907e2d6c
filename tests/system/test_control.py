"""The control socket: its protocol, its limits, and clients that misbehave."""

import contextlib
import ctypes
import os
import re
import socket
from pathlib import Path

import pytest
from control_wire import QUICK_DRIVE, Control, drives_config, reads, serve
from harness import BIOQD, SOURCE, Daemon, run, wait_until, write_config


@pytest.fixture
def daemon(tmp_path):
    with Daemon.for_drive(tmp_path, QUICK_DRIVE) as started:
        yield started


def test_the_manuals_socat_example(daemon):
    manual = (SOURCE / "docs/control-protocol.md").read_text()
    command, answer = re.search(r"^\$ (echo .*socat .*)\n(.*)", manual, re.MULTILINE).groups()
    command = command.replace("/run/bioqd/control", str(daemon.control))
    assert run("sh", "-c", command).stdout == answer + "\n"


def test_commands_are_answered_in_order_however_they_are_framed(daemon):
    with Control(daemon) as control:
        control.socket.sendall(b'\r\n{"command":"slow"}\r\n\n {"command":"reload"}\n{"comm')
        assert control.reply()["requests"] == []
        control.socket.sendall(b'and":"status","version":1}')
        control.socket.shutdown(socket.SHUT_WR)
        reload, status = control.rest()
    assert reload == {"version": 1, "changes": [], "problems": []}
    assert status["pid"] == daemon.process.pid


def test_a_bad_line_gets_its_cause_and_the_connection_goes_on(daemon):
    causes = {
        b"status": "one JSON object a line",
        b"[]": "not an object",
        b'{"command":"status"': "ends too soon",
        b'{"command":"status"} {}': "one JSON object a line",
        b'{"command":"status"}\0{}': "one JSON object a line",
        b'{"command":"\xff"}': "utf-8",
        b"[" * 1000: "too deep",
        b"{}": '"command" is missing',
        b'{"command":"stats"}': "use one of status, stat,",
        b'{"command":"status","version":2,"drive":[]}': "version 1",
        b'{"command":"status","drives":"a"}': 'no member "drives"',
        b'{"command":"status","drive":null}': '"drive" must be a string',
        b'{"command":"status","drive":"default\\u0000x"}': "without NUL",
        b'{"command":"status","drive":"%s"}' % (b"*" * 256): "at most 255 bytes",
        b'{"command":"stat","export":"nobody"}': 'no export matches "nobody"',
        b'{"command":"slow","count":1001}': "1 to 1000",
        b'{"command":"slow","count":-1}': "0 or more",
        b'{"command":"trace","ops":["seek"]}': '"seek" is no operation',
        b'{"command":"trace","ops":[null]}': "array of strings",
    }
    with Control(daemon) as control:
        for line, cause in causes.items():
            control.socket.sendall(line + b"\n")
            assert cause in control.reply()["error"], line
        assert control.ask("status")["drives"][0]["state"] == "online"


def test_the_limit_on_a_line(daemon):
    with Control(daemon) as control:
        control.socket.sendall(b'{"command":"status"}'.ljust(65536) + b"\n")
        assert "drives" in control.reply()
        control.socket.sendall(b'{"command":"status"}'.ljust(65537))
        assert "at most 65536 bytes" in control.reply()["error"]
        assert control.rest() == []


def test_each_connection_has_its_own_interval(daemon):
    def reads_seen(control):
        export = control.ask("stat")["drives"][0]["exports"][0]
        return export["ops"].get("read", {}).get("requests", 0)

    with Control(daemon) as first, Control(daemon) as second:
        serve(daemon, reads(5))
        assert reads_seen(first) == 5
        serve(daemon, reads(3))
        assert "error" in first.ask("stat", drive="misspelt")
        assert [reads_seen(first), reads_seen(second), reads_seen(first)] == [3, 8, 0]


def test_silent_clients_cannot_lock_the_operator_out(daemon):
    with contextlib.ExitStack() as stack:
        silent = [stack.enter_context(Control(daemon)) for _ in range(300)]
        assert daemon.json("status")["drives"]
        assert "at most 128 clients" in silent[0].reply()["error"]


def test_the_limit_on_clients(daemon):
    with contextlib.ExitStack() as stack:
        for _ in range(128):
            assert "drives" in stack.enter_context(Control(daemon)).ask("status")
        assert "at most 128 clients" in daemon.ctl("status", status=1).stderr
    wait_until(lambda: daemon.ctl("status", status=None).returncode == 0, "room")


def test_a_client_that_never_reads_is_held_back_and_others_go_on(daemon):
    with Control(daemon) as deaf:
        deaf.socket.settimeout(0.3)
        with pytest.raises(TimeoutError):
            deaf.socket.sendall(b'{"command":"metrics"}\n' * 200_000)
        assert serve(daemon, reads(10)) == [0] * 10
        assert daemon.json("status")["drives"]


def test_clients_that_vanish_leave_nothing_behind(tmp_path):
    with Daemon.for_config(tmp_path, drives_config(1)) as daemon:
        def descriptors():
            return len(os.listdir(f"/proc/{daemon.process.pid}/fd"))

        daemon.json("reload")
        before = descriptors()
        for command in ("reload", "stat", "trace", "metrics") * 5:
            with Control(daemon) as control:
                control.send(command)
        daemon.json("reload")
        wait_until(lambda: descriptors() <= before, "the sockets to be closed")


def test_the_control_socket_is_never_on_tcp(tmp_path):
    done = run(BIOQD, "--drive", QUICK_DRIVE, "--nbd", tmp_path / "nbd",
               "--control", "127.0.0.1:7000", status=1)
    assert "cannot be on TCP" in done.stderr


@contextlib.contextmanager
def thread_stopped(daemon, name):
    """Holds the daemon's threads of that name still, as a debugger would."""
    seize, interrupt, detach, any_thread = 0x4206, 0x4207, 17, 0x40000000
    ptrace = ctypes.CDLL(None, use_errno=True).ptrace
    threads = [int(task.name) for task in Path(f"/proc/{daemon.process.pid}/task").iterdir()
               if name in (task / "comm").read_text()]
    assert threads
    with contextlib.ExitStack() as stack:
        for thread in threads:
            if ptrace(seize, thread, None, None) != 0:
                pytest.skip(f"ptrace: {os.strerror(ctypes.get_errno())}")
            stack.callback(ptrace, detach, thread, None, None)
            ptrace(interrupt, thread, None, None)
            os.waitpid(thread, any_thread)
        yield


def test_a_stuck_thread_is_reported_and_hangs_nothing(tmp_path):
    with Daemon.for_config(tmp_path, drives_config(2)) as daemon, Control(daemon) as watcher:
        def states():
            return [drive["state"] for drive in daemon.json("status")["drives"]]

        serve(daemon, reads(4), "vol0")
        watcher.ask("stat")
        with Control(daemon) as tracer:
            tracer.ask("trace")
            with thread_stopped(daemon, "bay0"):
                assert states() == ["stuck", "online"]
                assert 'bioqd_drive_up{drive="bay0"} 0' in daemon.ctl("metrics").stdout
                assert "bay0 is left out" in daemon.ctl("stat").stderr
                assert watcher.ask("stat")["drives"][0]["state"] == "stuck"
                tracer.send("stop")
                assert tracer.rest() == []
        wait_until(lambda: states() == ["online"] * 2, "the thread to answer")
        serve(daemon, reads(2), "vol0")
        assert watcher.ask("stat")["drives"][0]["ops"]["read"]["requests"] == 2


def test_a_query_that_waits_for_a_thread_holds_up_no_other_client(tmp_path):
    """The thread goes on before it counts as stuck, unless the main loop has waited for it."""
    with Daemon.for_config(tmp_path, drives_config(3)) as daemon:
        with Control(daemon) as waiting, Control(daemon) as other:
            with thread_stopped(daemon, "bay0"):
                waiting.send("status")
                for _ in range(2):
                    assert other.ask("status", drive="bay1")["drives"][0]["state"] == "online"
                write_config(tmp_path, drives_config(2))
                assert other.ask("reload")["problems"] == []
            assert [(drive["name"], drive["state"]) for drive in waiting.reply()["drives"]] == [
                ("bay0", "online"), ("bay1", "online")]
