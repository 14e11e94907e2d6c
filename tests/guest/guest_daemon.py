"""Starts bioqd in a guest and talks to it, as harness.Daemon does on this machine."""

import itertools
import json
import shlex

from harness import BIOQCTL, BIOQD

_numbers = itertools.count()


def quoted(*words):
    return shlex.join(str(word) for word in words)


def new_folder(guest):
    folder = f"/run/daemon{next(_numbers)}"
    guest.run(f"mkdir {folder}")
    return folder


class GuestDaemon:
    """A bioqd with its sockets and log in `folder`, a path in the guest."""

    def __init__(self, guest, folder, *arguments):
        self.guest = guest
        self.folder = folder
        self.control = f"{folder}/control"
        self.socket = f"{folder}/nbd"
        self.config = f"{folder}/bioqd.conf"
        self.command = quoted(BIOQD, *arguments)
        self.pid = None

    @classmethod
    def for_drive(cls, guest, drive, *settings, ublk=True):
        folder = new_folder(guest)
        via = ["--ublk"] if ublk else ["--nbd", f"{folder}/nbd"]
        sets = [word for setting in settings for word in ("--set", setting)]
        control = ["--control", f"{folder}/control"]
        return cls(guest, folder, "--drive", drive, *via, *control, *sets).start()

    @classmethod
    def for_config(cls, guest, sections):
        folder = new_folder(guest)
        daemon = cls(guest, folder, "--config", f"{folder}/bioqd.conf")
        daemon.write_config(sections)
        return daemon.start()

    def write_config(self, sections):
        """`sections` is INI text that goes on from a [daemon] section with the two sockets."""
        text = f"[daemon]\ncontrol = {self.control}\nnbd = {self.socket}\n{sections}"
        self.guest.run(f"printf %s {quoted(text)} >{self.config}")

    def start(self):
        """Returns when the control socket answers."""
        self.pid = int(self.guest.output(f"""
            cd {self.folder}; rm -f pid status
            (set +e; {self.command} 2>>log & echo $! >pid; wait $!
             echo $? >status) >/dev/null 2>&1 &
            answers() {{
                [ ! -s status ] || {{ cat log >&2; exit 1; }}
                [ -S control ] && {BIOQCTL} --control control status &>/dev/null
            }}
            wait_until answers; cat pid"""))
        return self

    def device(self, export="default"):
        """The export's /dev/ublkbN."""
        listed = json.loads(self.guest.output(f"{BIOQCTL} --json devices"))["devices"]
        (path,) = (d["device"] for d in listed if (d["export"], d["pid"]) == (export, self.pid))
        return path

    def log(self):
        return self.guest.output(f"cat {self.folder}/log")

    def ctl(self, *arguments, **options):
        return self.guest.run(quoted(BIOQCTL, "--control", self.control, *arguments), **options)

    def json(self, *arguments):
        return json.loads(self.ctl("--json", *arguments).stdout)

    def _end(self, signal):
        pid, self.pid = self.pid, None
        return int(self.guest.output(f"""
            cd {self.folder}; kill -{signal} {pid} || true
            wait_until test -s status; cat status"""))

    def kill(self):
        self._end("KILL")

    def stop(self, status=0):
        if self.pid is not None and self.guest.alive:
            assert self._end("TERM") == status, self.log()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop()
