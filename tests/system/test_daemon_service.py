"""What bioqd tells systemd and takes from it, with the test in systemd's place."""

import ctypes
import json
import os
import shutil
import signal
import socket
import subprocess
from pathlib import Path

import pytest

from drives import Nbdkit
from harness import BIOQCTL, BIOQD, MIB, PATIENCE_S, SOURCE, Daemon, run, wait_until, write_config
from serving import connected, export_names, whole

PTRACE_DETACH, PTRACE_SEIZE, PTRACE_INTERRUPT = 17, 0x4206, 0x4207


class Manager:
    def __init__(self, inbox):
        self.inbox = inbox

    def hear(self, wanted):
        """The lines of the next message that has this one."""
        while wanted not in (lines := self.inbox.recv(4096).decode().splitlines()):
            pass
        return lines

    def backlog(self):
        lines = []
        self.inbox.setblocking(False)
        try:
            while True:
                lines += self.inbox.recv(4096).decode().splitlines()
        except BlockingIOError:
            self.inbox.settimeout(PATIENCE_S)
        return lines


@pytest.fixture
def manager(tmp_path, monkeypatch):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as inbox:
        inbox.bind(str(tmp_path / "notify"))
        inbox.settimeout(PATIENCE_S)
        monkeypatch.setenv("NOTIFY_SOCKET", str(tmp_path / "notify"))
        yield Manager(inbox)


def test_ready_reloading_and_stopping(tmp_path, manager):
    with Daemon.for_config(tmp_path, whole("a") + whole("b", tmp_path / "missing")) as daemon:
        assert "STATUS=1 of 2 drives online, 1 export" in manager.hear("READY=1")
        write_config(tmp_path, whole("a") + whole("b"))
        daemon.process.send_signal(signal.SIGHUP)
        manager.hear("RELOADING=1")
        assert "STATUS=2 of 2 drives online, 2 exports" in manager.hear("READY=1")
        write_config(tmp_path, "nonsense")
        daemon.process.send_signal(signal.SIGHUP)
        manager.hear("READY=1")
        daemon.process.terminate()
        manager.hear("STOPPING=1")


def test_a_slow_stop_asks_for_more_time(tmp_path, manager):
    with Nbdkit(tmp_path, "memory", "1M") as remote:
        with Daemon.for_drive(tmp_path, remote.uri) as daemon:
            remote.freeze()
            daemon.process.terminate()
            manager.hear("STOPPING=1")
            manager.hear("EXTEND_TIMEOUT_USEC=60000000")
            remote.process.send_signal(signal.SIGCONT)


def test_the_watchdog_does_not_mind_a_hung_disk(tmp_path, manager, monkeypatch):
    with Nbdkit(tmp_path, "memory", "1M") as remote:
        monkeypatch.setenv("WATCHDOG_USEC", "300000")
        with Daemon.for_drive(tmp_path, remote.uri) as daemon, connected(daemon.uri()) as export:
            remote.freeze()
            export.aio_flush()
            manager.backlog()
            for _ in range(3):
                manager.hear("WATCHDOG=1")
            remote.process.send_signal(signal.SIGCONT)


def test_the_watchdog_starves_while_a_drives_thread_is_stuck(tmp_path, manager, monkeypatch):
    ptrace = ctypes.CDLL(None).ptrace
    monkeypatch.setenv("WATCHDOG_USEC", "3000000")
    with Daemon.for_config(tmp_path, whole("stuck")) as daemon:
        (thread,) = (int(task.name) for task in Path(f"/proc/{daemon.process.pid}/task").iterdir()
                     if (task / "comm").read_text() == "stuck\n")
        assert ptrace(PTRACE_SEIZE, thread, None, None) == 0
        ptrace(PTRACE_INTERRUPT, thread, None, None)
        os.waitpid(thread, 0)
        try:
            wait_until(lambda: manager.backlog() is None or "does not answer" in daemon.log(),
                       "the complaint")
            manager.backlog()
            wait_until(lambda: daemon.log().count("does not answer") > 1, "another")
            assert "WATCHDOG=1" not in manager.backlog()
        finally:
            ptrace(PTRACE_DETACH, thread, None, None)
        manager.hear("WATCHDOG=1")


def test_passed_sockets_are_used_and_outlive_the_daemon(tmp_path):
    with (socket.create_server(str(tmp_path / "nbd"), family=socket.AF_UNIX) as shared,
          socket.create_server(str(tmp_path / "control"), family=socket.AF_UNIX) as control,
          socket.create_server(("127.0.0.1", 0)) as own):
        address = f"127.0.0.1:{own.getsockname()[1]}"
        config = write_config(tmp_path, "group = disk\n" + whole("a") + whole("b", socket=address))
        passed = [each.fileno() for each in (shared, control, own)]
        script = ('exec 100<&{} 101<&{} 102<&{} 3<&100- 4<&101- 5<&102-; '
                  'LISTEN_PID=$$ LISTEN_FDS=3 exec "$@"').format(*passed)
        for _ in range(2):
            with subprocess.Popen(["bash", "-c", script, "-", BIOQD, "--config", config],
                                  pass_fds=passed) as process:
                try:
                    run(BIOQCTL, "--control", tmp_path / "control", "get", timeout=PATIENCE_S)
                    for uri in f"nbd+unix:///a?socket={tmp_path}/nbd", f"nbd://{address}/b":
                        with connected(uri) as export:
                            assert export.get_size() == 64 * MIB
                finally:
                    process.terminate()
            assert process.returncode == 0
            assert (tmp_path / "nbd").group() == (tmp_path / "control").group() == "disk"


def test_sigurg_closes_the_remote_drives_that_have_no_client(tmp_path):
    (tmp_path / "server").mkdir()
    with Daemon.for_config(tmp_path / "server", whole("a") + whole("b")) as server:
        sections = whole("idle", server.uri("a")) + whole("busy", server.uri("b")) + whole("near")
        with Daemon.for_config(tmp_path, sections) as daemon, connected(daemon.uri("busy")):
            daemon.process.send_signal(signal.SIGURG)
            wait_until(lambda: export_names(daemon) == ["busy", "near"], "the idle one to go")
            daemon.ctl("reload")
            assert export_names(daemon) == ["idle", "busy", "near"]


@pytest.mark.skipif(not shutil.which("promtool"), reason="promtool is in Debian's prometheus")
def test_an_alert_fires_for_a_dead_daemon_but_not_for_an_upgraded_one(tmp_path):
    def series(instance, version, values):
        return {"series": f'bioqd_build_info{{instance="{instance}",version="{version}"}}',
                "values": values}

    (tmp_path / "test.yml").write_text(json.dumps({
        "rule_files": [str(SOURCE / "conf/bioqd-alerts.yml")],
        "tests": [{
            "interval": "1m",
            "input_series": [series("dead", 1, "1 1 stale"), series("upgraded", 1, "1 1 stale"),
                             series("upgraded", 2, "_ _ 1x60")],
            "promql_expr_test": [{
                "expr": 'count by (instance) (ALERTS{alertstate="firing"})', "eval_time": "30m",
                "exp_samples": [{"labels": '{instance="dead"}', "value": 1}]}]}]}))
    run("promtool", "test", "rules", tmp_path / "test.yml")
