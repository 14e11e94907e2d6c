"""Clients that stall, vanish or crowd in.  Others must go on, and everything must come back."""

import contextlib
import os
import resource
import signal
import socket
from pathlib import Path

import nbd_wire as wire
import pytest
from harness import KIB, MIB, Daemon, sparse_file, wait_until
from nbd_wire import READ, Client, Request, write

SIZE = 64 * MIB


def descriptors(daemon):
    return len(os.listdir(f"/proc/{daemon.process.pid}/fd"))


def resident_bytes(daemon):
    pages = Path(f"/proc/{daemon.process.pid}/statm").read_text().split()[1]
    return int(pages) * resource.getpagesize()


def is_sanitized(daemon):
    return b"san_init" in Path(f"/proc/{daemon.process.pid}/exe").read_bytes()


def check_service(daemon):
    """Needs more buffers than the whole pool holds."""
    data = os.urandom(6 * MIB)
    with Client.ready(daemon.socket) as client:
        replies = client.pipeline([write(50 * MIB, data), Request(READ, 50 * MIB, len(data))])
    assert replies[1].data == data


def send_what_fits(client, data):
    client.socket.setblocking(False)
    with contextlib.suppress(BlockingIOError, BrokenPipeError):
        while data:
            data = data[client.socket.send(data):]


@pytest.fixture
def daemon(tmp_path):
    with Daemon.for_drive(tmp_path, sparse_file(tmp_path / "image", SIZE),
                          "buffer_limit=4M") as running:
        with Client.ready(running.socket) as client:
            client.read(0, 512)
            idle = descriptors(running) - 1
        yield running
        if running.process.poll() is None:
            wait_until(lambda: descriptors(running) <= idle, "every connection to be closed")
            check_service(running)


@pytest.fixture
def crowd():
    """Closes the clients that are put in it."""
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    with contextlib.ExitStack() as stack:
        yield stack.enter_context


def slow_daemon(folder):
    return Daemon.for_drive(folder, "emulated:ssd,size=64M,overhead=2ms,bus_rate=50M",
                            "buffer_limit=4M")


def stop_in_a_write(client):
    client.socket.sendall(client.encode(write(0, b"x" * MIB))[:100])


def never_read(client):
    client.send(*[Request(READ, 0, 8 * MIB)] * 8)


@pytest.mark.parametrize("rudeness", [stop_in_a_write, never_read])
@pytest.mark.parametrize("structured", [False, True], ids=["simple", "structured"])
def test_those_that_sit_on_buffers_cannot_keep_others_out(daemon, crowd, rudeness, structured):
    for _ in range(4):
        rudeness(crowd(Client.ready(daemon.socket, structured=structured)))
    check_service(daemon)


def test_one_that_pauses_alone_loses_nothing(daemon):
    with Client.ready(daemon.socket) as client:
        never_read(client)
        check_service(daemon)
        assert [reply.data for reply in client.replies()] == [bytes(8 * MIB)] * 8


def test_half_a_write_is_not_written(daemon):
    for length in (4 * KIB, MIB):
        with Client.ready(daemon.socket) as client:
            client.socket.sendall(client.encode(write(0, b"x" * length))[:-1])
            client.socket.shutdown(socket.SHUT_WR)
            assert client.was_hung_up_on()
    with Client.ready(daemon.socket) as client:
        assert client.read(0, MIB) == bytes(MIB)


def test_writes_before_a_goodbye_are_done_though_nobody_waits(tmp_path, daemon):
    with Client.ready(daemon.socket) as client:
        daemon.process.send_signal(signal.SIGSTOP)
        try:
            client.send(*(write(n * 512, b"x" * 512) for n in range(100)), Request(wire.DISC))
            client.socket.close()
        finally:
            daemon.process.send_signal(signal.SIGCONT)
    with Client.ready(daemon.socket) as reader:
        wait_until(lambda: reader.read(0, 100 * 512) == b"x" * 100 * 512, "the writes")


@pytest.mark.parametrize("count, length", [(700, 64), (99, 64 * KIB)], ids=["slots", "pool"])
def test_so_are_those_that_had_to_wait_for_room(tmp_path, count, length):
    """The drive is slow, so the goodbye is still in the socket when the client has gone."""
    data = os.urandom(count * length)
    with slow_daemon(tmp_path) as daemon:
        with Client.ready(daemon.socket) as client:
            client.send(*(write(at, data[at:at + length]) for at in range(0, len(data), length)),
                        *[Request(READ, 0, 32 * MIB)] * 1000, Request(wire.DISC))
        with Client.ready(daemon.socket) as reader:
            wait_until(lambda: reader.read(0, len(data)) == data, "the writes")


@pytest.mark.parametrize("count, length", [(700, 64), (99, 64 * KIB)], ids=["slots", "pool"])
@pytest.mark.parametrize("last_word", [write(0, b"n" * 64), Request(wire.ZERO, 0, 64)],
                         ids=["write", "zero"])
def test_so_are_they_beside_other_writers_whose_later_writes_win(tmp_path, count, length,
                                                                 last_word):
    data = os.urandom(count * length)
    with slow_daemon(tmp_path) as daemon, Client.ready(daemon.socket) as other:
        with Client.ready(daemon.socket) as client:
            connected = descriptors(daemon)
            assert other.ask(write(60 * MIB, b"elsewhere")).error == 0
            client.send(*(write(at, data[at:at + length])
                          for at in reversed(range(0, len(data), length))), Request(wire.DISC))
        expected = (last_word.payload or bytes(64)) + data[64:]
        replies = other.pipeline([write(60 * MIB, b"again"), last_word, Request(READ, 0, 64)])
        assert [reply.data for reply in replies] == [b"", b"", expected[:64]]
        wait_until(lambda: descriptors(daemon) < connected, "the old connection to end")
        same = other.read(0, len(data)) == expected
        assert same


@pytest.mark.parametrize("closes", [False, True], ids=["open", "half-closed"])
def test_so_are_those_of_a_client_that_is_hung_up_on(tmp_path, closes):
    """It reads nothing, so its write stays in the socket until a stop gives up on it."""
    image = sparse_file(tmp_path / "image", SIZE)
    with (Daemon.for_drive(tmp_path, image, "buffer_limit=4M") as daemon,
          Client.ready(daemon.socket) as client):
        client.send(*[Request(READ, MIB, 8 * MIB)] * 4, write(0, b"kept"), Request(wire.DISC))
        if closes:
            client.socket.shutdown(socket.SHUT_WR)
        client.receive(16)
        daemon.stop()
    assert image.read_bytes()[:4] == b"kept"


def test_vanishing_at_every_point(daemon):
    requests = [Request(READ, 0, 9 * MIB), write(1, b"x" * 70_000), Request(wire.FLUSH),
                Request(READ, 0, 2 * MIB), write(SIZE, b"x" * 70_000)]
    for number, cut in enumerate(range(0, 145_000, 5003)):
        with Client.ready(daemon.socket, structured=number % 2) as client:
            send_what_fits(client, client.encode(*requests)[:cut])


def test_stalled_clients_do_not_hold_up_a_shutdown(daemon, crowd):
    crowd(Client(daemon.socket))
    crowd(Client.ready(daemon.socket))
    stop_in_a_write(crowd(Client.ready(daemon.socket)))
    reader = crowd(Client.ready(daemon.socket))
    never_read(reader)
    reader.receive(16)
    daemon.stop()


def test_a_thousand_idle_clients_are_cheap(crowd, daemon):
    check_service(daemon)
    before_bytes = resident_bytes(daemon)
    clients = [Client.ready(daemon.socket) for _ in range(1000)]
    with contextlib.ExitStack() as stack:
        for client in clients:
            stack.enter_context(client).read(0, 512)
        check_service(daemon)
        assert is_sanitized(daemon) or resident_bytes(daemon) - before_bytes < 1000 * 32 * KIB


def test_stalled_handshakes_make_way(tmp_path, crowd):
    with Daemon.for_config(tmp_path, "max_connections = 8\n[drive d]\npath = emulated:ssd\n"
                           "[export e]\ndrive = d\n") as daemon:
        stalled = [crowd(Client(daemon.socket)) for _ in range(100)]
        check_service(daemon)
        wait_until(lambda: "too many handshakes" in daemon.log(), "the log")
        assert stalled[0].was_hung_up_on()


@pytest.mark.long
def test_a_handshake_has_a_time_limit(daemon):
    with Client(daemon.socket) as client:
        client.socket.sendall(b"IHAVE")
        assert client.was_hung_up_on()
    wait_until(lambda: "the handshake took more than 10 s" in daemon.log(), "the log")


@pytest.mark.parametrize("over_tcp", [False, True], ids=["unix", "tcp"])
@pytest.mark.parametrize("count, length", [(60, 4 * KIB), (600, 512)], ids=["queued", "unread"])
def test_a_dead_connections_writes_never_land_after_a_newer_ones(tmp_path, over_tcp, count, length):
    """The drive is slow, so the old writes are in its queue, or not even out of the socket."""
    address = wire.free_port() if over_tcp else tmp_path / "nbd"
    with Daemon(tmp_path, "--drive", "emulated:ssd,size=8M,overhead=50ms", "--control",
                tmp_path / "control", "--nbd", f"127.0.0.1:{address}" if over_tcp else address,
                ) as daemon:
        with Client.ready(address) as old:
            connected = descriptors(daemon)
            send_what_fits(old, old.encode(*[write(0, b"o" * length)] * count))
        with Client.ready(address) as new:
            assert new.ask(write(0, b"n" * length)).error == 0
            wait_until(lambda: descriptors(daemon) <= connected, "the old connection to end")
            assert new.read(0, length) == b"n" * length
