"""A newcomer gets its buffers whatever a crowd does, and any wait for one is reported."""

import contextlib
import json
import os
import subprocess

import pytest
from harness import BIOQCTL, KIB, MIB, Daemon, wait_until
from nbd_wire import READ, Client, Request, write

CONFIG = """
[drive d]
path = emulated:ssd,size=1G
{drive}
[export crowd]
drive = d
size = 512M
{crowd}
[export other]
drive = d
offset = 512M
"""


@contextlib.contextmanager
def crowded(folder, drive="", crowd=""):
    """Yields the daemon, and a function that connects to one of its exports."""
    with (Daemon.for_config(folder, CONFIG.format(drive=drive, crowd=crowd)) as daemon,
          contextlib.ExitStack() as stack):
        yield daemon, lambda name, **options: stack.enter_context(
            Client.ready(daemon.socket, name.encode(), **options))


def figures(daemon, export):
    return daemon.json("stat", "--export", export)["drives"][0]["exports"][0]


def buffer_wait_us(daemon, export):
    ops = figures(daemon, export)["ops"].values()
    return sum(op["wait_us"].get("buffer", 0) for op in ops)


def use(client):
    for length in (4 * KIB, MIB):
        data = os.urandom(length)
        assert client.ask(write(400 * MIB, data)).error == 0
        same = client.read(400 * MIB, length) == data
        assert same


def stop_in_a_write(client):
    client.socket.sendall(client.encode(write(0, bytes(MIB)))[:100])


def never_read(client):
    client.send(*[Request(READ, 0, 4 * MIB)] * 4)


@pytest.mark.parametrize("rudeness, structured", [
    (stop_in_a_write, False), (never_read, False), (never_read, True),
], ids=["mid-write", "simple", "structured"])
def test_a_newcomer_need_not_wait_for_80_stalled_clients(tmp_path, rudeness, structured):
    with crowded(tmp_path) as (daemon, connect):
        for _ in range(80):
            rudeness(connect("crowd", structured=structured))
        wait_until(lambda: figures(daemon, "crowd")["in_drive"] == 0, "the crowd to stall")
        use(connect("other"))
        assert buffer_wait_us(daemon, "other") == 0
        if rudeness is stop_in_a_write:
            assert figures(daemon, "crowd")["waiting"] == 0
            assert "hanging up" not in daemon.log()


def test_a_newcomer_goes_ahead_of_writers_that_fill_the_pool(tmp_path):
    """At one write a second, the crowd would keep its buffers for a minute."""
    with crowded(tmp_path, crowd="max_iops = 1") as (daemon, connect):
        for number in range(60):
            client = connect("crowd")
            client.socket.settimeout(10)
            client.send(write(number * 2 * MIB, bytes(MIB)))
        use(connect("other"))
        assert buffer_wait_us(daemon, "other") == 0
        assert figures(daemon, "crowd")["waiting"] > 30


def test_stalled_clients_do_not_keep_others_to_one_buffer(tmp_path):
    with crowded(tmp_path) as (daemon, connect):
        for _ in range(40):
            stop_in_a_write(connect("crowd"))
        busy = connect("other")
        wait_until(lambda: busy.pipeline([write(0, bytes(8 * MIB))]) and
                   "in the middle of a write" in daemon.log(), "the stalled to be disconnected")


def test_a_wait_for_a_buffer_is_reported_everywhere(tmp_path):
    with crowded(tmp_path, drive="buffer_limit = 4M") as (daemon, connect):
        command = [BIOQCTL, "--control", daemon.control, "--json", "trace", "--count", "1",
                   "--export", "other", "--op", "read", "--slower-than", "100ms"]
        with subprocess.Popen(command, stdout=subprocess.PIPE) as trace:
            for _ in range(2):
                stop_in_a_write(connect("crowd"))
            waiter = connect("other")
            waiter.send(Request(READ, 0, 2 * MIB))
            wait_until(lambda: figures(daemon, "other")["oldest_us"] > 100_000, "the wait")
            assert waiter.replies()[0].error == 0
            line = json.loads(trace.stdout.readline())
        assert line["wait_us"]["buffer"] > 100_000
        assert sum(line["wait_us"].values()) == line["queue_us"]
        assert buffer_wait_us(daemon, "other") > 100_000
        assert "for a buffer" in daemon.ctl("slow").stdout
        (metric,) = [line for line in daemon.ctl("metrics").stdout.splitlines()
                     if 'export="other"' in line and 'cause="buffer"' in line]
        assert float(metric.split()[-1]) > 0.1
