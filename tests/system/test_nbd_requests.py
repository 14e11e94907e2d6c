"""Requests at the edges of the protocol, with simple and with structured replies."""

import os
import random
import socket

import nbd_wire as wire
import pytest
from harness import KIB, MIB, Daemon, run, sparse_file
from nbd_wire import (BLOCK_STATUS, CACHE, DF, DISC, EINVAL, ENOSPC, FLUSH, FUA, READ, TRIM, WRITE,
                      ZERO, Client, Request, write)

SIZE = 40 * MIB
BOTH_REPLY_FORMS = pytest.mark.parametrize("structured", [False, True],
                                           ids=["simple", "structured"])


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    folder = tmp_path_factory.mktemp("requests")
    image = sparse_file(folder / "image", SIZE)
    with Daemon.for_drive(folder, image, "buffer_limit=8M") as running:
        yield running


@BOTH_REPLY_FORMS
def test_a_bad_request_fails_alone(daemon, structured):
    expected = [
        (write(0, b"kept"), 0),
        (Request(READ, SIZE - 1, 2), EINVAL),
        (Request(READ, 2**64 - 512, 1024), EINVAL),
        (Request(READ, 0, SIZE + 1), EINVAL),
        (Request(TRIM, SIZE, 1), EINVAL),
        (Request(CACHE, SIZE, 1), EINVAL),
        (Request(BLOCK_STATUS, SIZE, 1), EINVAL),
        (Request(BLOCK_STATUS, 0, 0), EINVAL),
        (Request(ZERO, 0, SIZE + 1), ENOSPC),
        (write(SIZE - MIB, b"x" * 2 * MIB), ENOSPC),
        (write(2**64 - 1, b"xx"), ENOSPC),
        (write(0, b"x" * (SIZE + 1)), ENOSPC),
        (write(0, b"lost", wire.NO_HOLE), EINVAL),
        (Request(ZERO, 0, 4, 1 << 15), EINVAL),
        (Request(99, 0, 4), EINVAL),
        (Request(READ, 0, 4, DF), 0 if structured else EINVAL),
        (Request(BLOCK_STATUS, 0, 512), 0 if structured else EINVAL),
        *((Request(command, SIZE, 0), 0) for command in (READ, WRITE, TRIM, ZERO, CACHE)),
        *((Request(command, MIB, 512, FUA), 0) for command in (READ, FLUSH, TRIM, ZERO, CACHE)),
    ]
    with Client.ready(daemon.socket, structured=structured) as client:
        replies = client.pipeline([request for request, _ in expected])
        assert [reply.error for reply in replies] == [error for _, error in expected]
        assert client.read(0, 4) == b"kept"


@pytest.mark.parametrize("structured, flags", [(False, 0), (True, 0), (True, DF)])
def test_requests_above_32_mib_pass_through_a_smaller_pool_in_order(daemon, structured, flags):
    data = random.Random(flags + structured).randbytes(39 * MIB)
    with Client.ready(daemon.socket, structured=structured) as client:
        _, whole, _, end = client.pipeline([
            write(777, data), Request(READ, 777, len(data), flags),
            write(777 + len(data) - 5, b"later"), Request(READ, 777 + 36 * MIB, 3 * MIB, flags)])
    assert whole.data == data
    assert end.data == data[36 * MIB:-5] + b"later"
    assert flags != DF or whole.chunks == 1


def test_a_read_too_long_for_one_chunk_cannot_be_unfragmented(tmp_path):
    with (Daemon.for_drive(tmp_path, "emulated:ssd") as daemon,
          Client.ready(daemon.socket, structured=True) as client):
        assert client.ask(Request(READ, 0, 2**32 - 8, DF)).error == EINVAL


@BOTH_REPLY_FORMS
def test_more_requests_than_a_connection_queues(daemon, structured):
    marks = [number.to_bytes(4, "big") * 128 for number in range(1500)]
    with Client.ready(daemon.socket, structured=structured) as client:
        client.pipeline([write(512 * number, mark) for number, mark in enumerate(marks)])
        replies = client.pipeline([Request(READ, 512 * n, 512) for n in range(len(marks))])
    assert [reply.data for reply in replies] == marks


def test_block_status_finds_holes(daemon):
    with Client.ready(daemon.socket, structured=True) as client:
        client.pipeline([Request(TRIM, 0, 4 * MIB), write(MIB, b"x" * MIB), Request(FLUSH)])
        assert client.ask(Request(BLOCK_STATUS, 0, 4 * MIB)).data == [
            (MIB, 3), (MIB, 0), (2 * MIB, 3)]
        assert client.ask(Request(BLOCK_STATUS, 7, 4 * MIB, wire.REQ_ONE)).data == [(MIB - 7, 3)]
        assert client.ask(Request(BLOCK_STATUS, 0, 4 * MIB, wire.REQ_ONE)).data == [(MIB, 3)]
        assert client.ask(Request(BLOCK_STATUS, MIB + 7, 9)).data == [(9, 0)]


def test_requests_before_a_goodbye_are_finished(daemon):
    data = os.urandom(12 * MIB)
    with Client.ready(daemon.socket) as client:
        client.send(write(0, data), Request(READ, 0, len(data)), Request(DISC))
        client.socket.shutdown(socket.SHUT_WR)
        assert [reply.data for reply in client.replies()] == [b"", data]
        assert client.was_hung_up_on()


def test_a_wrong_magic_number_ends_the_connection(daemon):
    with Client.ready(daemon.socket) as client:
        client.socket.sendall(bytes(28))
        assert client.was_hung_up_on()


def test_a_read_only_export_refuses_every_kind_of_write(tmp_path):
    image = tmp_path / "image"
    image.write_bytes(data := os.urandom(MIB))
    changes = [write(0, b"x" * 512), write(1, b"x" * 200 * KIB, FUA), Request(TRIM, 0, MIB),
               Request(ZERO, 0, MIB), Request(ZERO, 0, MIB, wire.FAST_ZERO)]
    with Daemon.for_drive(tmp_path, image, "read_only=yes") as daemon:
        run("nbdinfo", "--is", "read-only", daemon.uri())
        with Client.ready(daemon.socket) as client:
            assert {reply.error for reply in client.pipeline(changes)} == {wire.EPERM}
            assert client.ask(Request(FLUSH)).error == 0
            assert client.read(0, MIB) == data
    assert image.read_bytes() == data


@BOTH_REPLY_FORMS
@pytest.mark.parametrize("length", [4 * KIB, MIB + 8 * KIB, 32 * MIB])
def test_a_read_whose_end_fails_gets_an_error_and_no_stale_bytes(tmp_path, structured, length):
    """The file shrinks under the daemon, so that only the read's last sectors fail."""
    image = sparse_file(tmp_path / "image", SIZE)
    readable = 36 * MIB
    with (Daemon.for_drive(tmp_path, image, "buffer_limit=8M") as daemon,
          Client.ready(daemon.socket, structured=structured) as client):
        client.ask(write(0, b"secret" * 500_000))
        os.truncate(image, readable)
        failed, fine = client.pipeline([Request(READ, readable + 4 * KIB - length, length),
                                        Request(READ, readable - 2 * MIB, 2 * MIB)])
        assert failed.error == wire.EIO and b"secret" not in failed.data
        assert fine.data == bytes(2 * MIB)
