"""Where the emulated disk keeps its data."""

import time
from pathlib import Path

import nbd_wire as wire
from harness import MIB, TIB, Daemon
from nbd_wire import ENOSPC, FLUSH, READ, TRIM, Client, Request


def stored_bytes(daemon):
    descriptors = Path(f"/proc/{daemon.process.pid}/fd").iterdir()
    (storage,) = (fd for fd in descriptors if "emulated" in str(fd.resolve()))
    return storage.stat().st_blocks * 512


def test_memory_holds_only_what_was_written_and_has_a_limit(tmp_path):
    with Daemon.for_drive(tmp_path, "emulated:ssd,size=16T,memory=2M") as daemon:
        with Client.ready(daemon.socket) as client:
            assert client.read(15 * TIB, 4 * MIB) == bytes(4 * MIB)
            assert client.ask(wire.write(TIB, bytes(4 * MIB))).error == 0
            assert stored_bytes(daemon) == 0

            errors = [client.ask(wire.write(i * TIB, b"x" * MIB)).error for i in (0, 15, 7, 15)]
            assert errors == [0, 0, ENOSPC, 0]
            assert "add memory=SIZE" in daemon.log()
            assert client.ask(Request(TRIM, 0, MIB)).error == 0
            assert stored_bytes(daemon) == MIB
            assert client.read(15 * TIB, MIB) == b"x" * MIB


def test_data_can_be_thrown_away(tmp_path):
    with Daemon.for_drive(tmp_path, "emulated:ssd,keep_data=no") as daemon:
        with Client.ready(daemon.socket) as client:
            assert client.ask(wire.write(0, b"x" * MIB)).error == 0
            assert client.read(0, MIB) == bytes(MIB)
            assert stored_bytes(daemon) == 0


def test_a_file_outlives_the_daemon(tmp_path):
    with Daemon.for_drive(tmp_path, f"emulated:desktop,size=4M,file={tmp_path}/image") as daemon:
        with Client.ready(daemon.socket) as client:
            assert client.ask(wire.write(MIB, b"kept")).error == 0
        daemon.kill()
    with Daemon.for_drive(tmp_path, f"emulated:desktop,file={tmp_path}/image") as daemon:
        with Client.ready(daemon.socket) as client:
            assert client.read(MIB, 4) == b"kept"
            assert client.ask(Request(READ, 4 * MIB, 512)).error == wire.EINVAL


def test_no_answer_comes_before_the_model_gives_it(tmp_path):
    with Daemon.for_drive(tmp_path, "emulated:ssd,overhead=100ms") as daemon:
        with Client.ready(daemon.socket) as client:
            for request in Request(READ, 0, 512), wire.write(0, b"x" * 512), Request(FLUSH):
                sent = time.monotonic()
                assert client.ask(request).error == 0
                assert time.monotonic() - sent >= 0.09
