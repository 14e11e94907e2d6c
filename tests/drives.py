"""Drives for bioqd to stand on: small file systems and remote servers."""

import contextlib
import os
import signal
import subprocess

from harness import BIOQD, PATIENCE_S, run, wait_until


@contextlib.contextmanager
def mounted(folder, *source):
    folder.mkdir()
    run("mount", *source, folder)
    try:
        yield folder
    finally:
        run("umount", "--lazy", folder)


def tmpfs(folder, size):
    return mounted(folder, "-t", "tmpfs", "-o", f"size={size}", "tmpfs")


def refusal(folder, drive, *wrapper):
    """The one line with which bioqd refuses to start on `drive`."""
    sockets = ["--nbd", folder / "refused.nbd", "--control", folder / "refused.control"]
    done = run(*wrapper, BIOQD, "--drive", drive, *sockets, status=1, timeout=PATIENCE_S)
    (line,) = done.stderr.splitlines()
    return line


class Nbdkit:
    """Another project's NBD server, which can be killed and started again."""

    def __init__(self, folder, *arguments):
        self.socket = folder / "remote"
        self.ready = folder / "remote.pid"
        self.uri = f"nbd+unix:///?socket={self.socket}"
        self.start(*arguments)

    def start(self, *arguments):
        self.arguments = arguments or self.arguments
        self.socket.unlink(missing_ok=True)
        self.ready.unlink(missing_ok=True)
        command = ["nbdkit", "--exit-with-parent", "-U", self.socket, "-P", self.ready]
        self.process = subprocess.Popen([str(word) for word in (*command, *self.arguments)])
        wait_until(lambda: self.ready.exists() or self.process.poll() is not None, "nbdkit")
        assert self.process.returncode is None

    def freeze(self):
        """Its threads go on answering for a moment after the signal, so this waits for them."""
        self.process.send_signal(signal.SIGSTOP)
        os.waitpid(self.process.pid, os.WUNTRACED)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()
