"""For tests of starting and reloading: configurations, refusals, and a load that checks itself."""

import contextlib
import fcntl
import os
import random
import signal
from concurrent.futures import ThreadPoolExecutor

import nbd

from harness import BIOQD, KIB, MIB, PATIENCE_S, run, wait_until, write_config

EMULATED = "emulated:ssd,size=64M"


def section(heading, **keys):
    return f"[{heading}]\n" + "".join(f"{key} = {value}\n" for key, value in keys.items())


def whole(name, path=EMULATED, **export_keys):
    """A drive and an export of the same name."""
    return section(f"drive {name}", path=path) + section(f"export {name}", drive=name,
                                                         **export_keys)


def refused_start(*arguments, status=1):
    """The one line with which bioqd gives up."""
    done = run(BIOQD, *arguments, status=status, timeout=PATIENCE_S)
    (line,) = done.stderr.splitlines()
    assert line.startswith("bioqd: ")
    return line


def reload(daemon, sections):
    write_config(daemon.folder, sections)
    return daemon.json("reload")


def refused_reload(daemon, sections):
    """The reason, having seen that nothing changed."""
    before = daemon.json("get"), export_names(daemon)
    write_config(daemon.folder, sections)
    reason = daemon.ctl("reload", status=1).stderr
    assert (daemon.json("get"), export_names(daemon)) == before
    return reason


def setting(daemon, name, key):
    (row,) = daemon.json("get", name, key)["settings"]
    return row["value"], row["source"]


@contextlib.contextmanager
def connected(uri):
    handle = nbd.NBD()
    handle.set_strict_mode(0)  # so that every refusal is the server's
    handle.connect_uri(uri)
    try:
        yield handle
    finally:
        with contextlib.suppress(nbd.Error):
            handle.shutdown()


def export_names(daemon):
    handle, names = nbd.NBD(), []
    handle.set_opt_mode(True)
    handle.connect_unix(str(daemon.socket))
    handle.opt_list(lambda name, description: names.append(name))
    handle.opt_abort()
    return names


def partitioned(image, label, *partitions):
    """Each partition is a line of sfdisk's: START,SIZE[,TYPE]."""
    run("sfdisk", "--quiet", "--no-reread", "--no-tell-kernel", f"--label={label}", image,
        input="\n".join(partitions))
    return image


@contextlib.contextmanager
def hanging(image):
    """Whoever opens the file meanwhile hangs.  Yields a test for whether somebody does."""
    before = signal.signal(signal.SIGIO, lambda *_: None)
    with open(image, "rb") as file:
        fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_WRLCK)
        yield lambda: fcntl.fcntl(file, fcntl.F_GETLEASE) != fcntl.F_WRLCK
    signal.signal(signal.SIGIO, before)


def descriptors(daemon):
    """Each drive holds several, so they show a leaked drive too."""
    return len(os.listdir(f"/proc/{daemon.process.pid}/fd"))


class VerifiedLoad:
    """Overlapping reads and writes of an empty export, many at once, checked against `image`."""

    BYTES, DEPTH = 4 * MIB, 24

    def __init__(self, uri):
        self.uri = uri
        self.image = bytearray(self.BYTES)
        self.rounds = 0
        self.stopping = False

    def _round(self, handle, chance):
        pending = []
        for _ in range(self.DEPTH):
            length = chance.choice((512, 4 * KIB, 64 * KIB))
            offset = chance.randrange(0, self.BYTES - length, 512)
            if chance.random() < 0.5:
                self.image[offset:offset + length] = data = chance.randbytes(length)
                buffer = nbd.Buffer.from_bytearray(bytearray(data))
                pending.append((handle.aio_pwrite(buffer, offset), buffer, data))
            else:
                buffer, data = nbd.Buffer(length), self.image[offset:offset + length]
                pending.append((handle.aio_pread(buffer, offset), buffer, data))
        for cookie, buffer, data in pending:
            while not handle.aio_command_completed(cookie):
                assert handle.poll(PATIENCE_S * 1000)
            assert buffer.to_bytearray() == data

    def _run(self):
        chance = random.Random(1)
        with connected(self.uri) as handle:
            while not self.stopping:
                self._round(handle, chance)
                self.rounds += 1
            assert handle.pread(self.BYTES, 0) == self.image

    def goes_on(self):
        """Waits for a whole round that began after this call."""
        wanted = self.rounds + 2
        wait_until(lambda: self.rounds >= wanted or self.future.done(), "the load")
        assert not self.future.done(), self.future.result()

    def __enter__(self):
        self.pool = ThreadPoolExecutor(1)
        self.future = self.pool.submit(self._run)
        self.goes_on()
        return self

    def __exit__(self, *_):
        self.stopping = True
        self.pool.shutdown()
        self.future.result()
