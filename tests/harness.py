"""Starts bioqd and talks to it, for the system tests and the guest tests."""

import contextlib
import json
import os
import socket
import subprocess
import time
from pathlib import Path

SOURCE = Path(__file__).resolve().parent.parent
BUILD = Path(os.environ.get("BIOQ_BUILD", SOURCE)).resolve()
BIOQD = BUILD / "daemon/bioqd"
BIOQCTL = BUILD / "ctl/bioqctl"
KIB, MIB, GIB, TIB = (1 << shift for shift in (10, 20, 30, 40))
PATIENCE_S = 60  # only a hang takes this long, however busy the machine


def run(*command, status=0, timeout=300, **options):
    """Runs a command to its end, and checks its exit status unless `status` is None."""
    words = [str(word) for word in command]
    done = subprocess.run(words, capture_output=True, text=True, timeout=timeout, **options)
    assert status in (None, done.returncode), f"{words}: {done.returncode}\n{done.stderr}"
    return done


def wait_until(condition, what):
    deadline = time.monotonic() + PATIENCE_S
    while not (result := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.01)
    return result


def sparse_file(path, size):
    with open(path, "wb") as file:
        file.truncate(size)
    return path


@contextlib.contextmanager
def loop_device(image, sector_bytes=512):
    device = run("losetup", "--find", "--show", f"--sector-size={sector_bytes}", image).stdout
    try:
        yield device.strip()
    finally:
        run("losetup", "--detach", device.strip())


class Daemon:
    """A running bioqd, with its sockets and log in `folder`."""

    def __init__(self, folder, *arguments, wrapper=()):
        self.folder = Path(folder)
        self.control = self.folder / "control"
        self.socket = self.folder / "nbd"
        self.arguments = [str(argument) for argument in arguments]
        self.wrapper = wrapper
        self.start()

    @classmethod
    def for_drive(cls, folder, drive, *settings, ublk=False):
        via = ["--ublk"] if ublk else ["--nbd", Path(folder, "nbd")]
        sets = [word for setting in settings for word in ("--set", setting)]
        return cls(folder, "--drive", drive, *via, "--control", Path(folder, "control"), *sets)

    @classmethod
    def for_config(cls, folder, sections):
        return cls(folder, "--config", write_config(folder, sections))

    def start(self):
        with open(self.folder / "log", "ab") as log:
            self.process = subprocess.Popen([*self.wrapper, BIOQD, *self.arguments], stderr=log)
        wait_until(self._answers, "bioqd to start")

    def _answers(self):
        assert self.process.poll() is None, self.log()
        with socket.socket(socket.AF_UNIX) as probe:
            return probe.connect_ex(str(self.control)) == 0

    def uri(self, export=""):
        return f"nbd+unix:///{export}?socket={self.socket}"

    def log(self):
        return (self.folder / "log").read_text(errors="replace")

    def ctl(self, *arguments, **options):
        return run(BIOQCTL, "--control", self.control, *arguments, **options)

    def json(self, *arguments):
        return json.loads(self.ctl("--json", *arguments).stdout)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def stop(self, status=0):
        """SIGTERM.  A sanitizer's report shows here, as a wrong exit status."""
        if self.process.returncode is not None:
            return
        self.process.terminate()
        try:
            assert self.process.wait(PATIENCE_S) == status, self.log()
        finally:
            self.kill()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop()


def write_config(folder, sections):
    """`sections` is INI text that goes on from a [daemon] section with the two sockets."""
    path = Path(folder, "bioqd.conf")
    path.write_text(f"[daemon]\ncontrol = {folder}/control\nnbd = {folder}/nbd\n{sections}")
    return path
