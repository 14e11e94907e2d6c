"""A client of the control socket, and a running `bioqctl trace`."""

import contextlib
import json
import signal
import socket
import subprocess

from harness import BIOQCTL, PATIENCE_S
from nbd_wire import READ, Client, Request

QUICK_DRIVE = "emulated:ssd,size=1G"


def drives_config(count, path=QUICK_DRIVE):
    """Drives bay0, bay1... with the exports vol0, vol1..."""
    return "".join(f"[drive bay{n}]\npath = {path}\n[export vol{n}]\ndrive = bay{n}\n"
                   for n in range(count))


def serve(daemon, requests, export=""):
    """Sends the requests at once, and returns their errors."""
    with Client.ready(daemon.socket, export.encode()) as client:
        return [reply.error for reply in client.pipeline(requests)]


def reads(count, length=4096):
    """Far apart and descending, so that they are no stream."""
    return [Request(READ, (-7919 * n % 65536) * 4096, length) for n in range(count)]


class Control:
    def __init__(self, daemon):
        self.socket = socket.socket(socket.AF_UNIX)
        self.socket.connect(str(daemon.control))
        self.socket.settimeout(PATIENCE_S)
        self.lines = self.socket.makefile("rb")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.lines.close()
        self.socket.close()

    def send(self, command, **members):
        self.socket.sendall(json.dumps({"command": command, **members}).encode() + b"\n")

    def reply(self):
        return json.loads(self.lines.readline())

    def ask(self, command, **members):
        self.send(command, **members)
        return self.reply()

    def rest(self):
        return [json.loads(line) for line in self.lines]


@contextlib.contextmanager
def tracing(daemon, *options, status=0):
    """Yields a list, which holds the trace's lines once the block has ended."""
    lines = []
    with open(daemon.folder / "trace", "w+") as output, subprocess.Popen(
            [BIOQCTL, "--control", daemon.control, "trace", *options],
            stdout=output, stderr=subprocess.PIPE, text=True) as process:
        try:
            assert "tracing" in process.stderr.readline()
            yield lines
            if not status and not {"--count", "--duration"} & set(options):
                process.send_signal(signal.SIGINT)
            assert process.wait(PATIENCE_S) == status, process.stderr.read()
        finally:
            process.kill()
        output.seek(0)
        lines.extend(json.loads(line) if "--json" in options else line for line in output)
