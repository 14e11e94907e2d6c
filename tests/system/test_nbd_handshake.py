"""Negotiation, byte by byte."""

import struct

import nbd_wire as wire
import pytest
from harness import MIB, Daemon, sparse_file
from nbd_wire import ACK, GO, INFO, INVALID, Client, context_data, go_data

ALLOCATION = b"base:allocation"


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    folder = tmp_path_factory.mktemp("handshake")
    with Daemon.for_config(folder, f"""
[drive disk]
path = {sparse_file(folder / "image", 8 * MIB)}
[export one]
drive = disk
size = 1M
[export two]
drive = disk
offset = 1M
size = 2M
read_only = yes
""") as running:
        yield running


@pytest.fixture
def client(daemon):
    with Client(daemon.socket) as connected:
        yield connected


def test_list_names_every_export(client):
    assert client.option(wire.LIST) == [
        (wire.SERVER, wire.string(b"one")), (wire.SERVER, wire.string(b"two")), (ACK, b"")]


def test_info_answers_what_it_knows_and_goes_on_negotiating(client):
    export, name, sizes, done = client.option(INFO, go_data(b"two", 3, 999, 1))
    assert struct.unpack(">HQ", export[1][:10]) == (0, 2 * MIB)
    assert name[1] == b"\0\1two"
    assert struct.unpack(">HIII", sizes[1])[::3] == (3, 32 * MIB)
    assert done == (ACK, b"")
    assert [kind for kind, _ in client.option(GO, go_data(b"one"))] == [wire.REP_INFO, ACK]


@pytest.mark.parametrize("flags, padding", [(0, 124), (1, 124), (3, 0)])
def test_export_name(daemon, flags, padding):
    with Client(daemon.socket, flags) as client:
        client.socket.sendall(wire.encode_option(wire.EXPORT_NAME, b"one"))
        assert client.unpack(">QH")[0] == MIB
        assert client.receive(padding) == bytes(padding)
        assert client.read(0, 512) == bytes(512)


@pytest.mark.parametrize("option, data, refusal", [
    (GO, go_data(b"three"), wire.UNKNOWN),
    (GO, go_data(b""), wire.UNKNOWN),  # there are two that it could mean
    (GO, go_data(b"x" * 4096), wire.UNKNOWN),
    (GO, go_data(b"x" * 4097), INVALID),
    (GO, go_data(b"one\0"), INVALID),
    (GO, go_data(b"one") + b"\0", INVALID),
    (GO, go_data(b"one", 3)[:-1], INVALID),
    (GO, b"\xff\xff\xff\xff\0\0", INVALID),
    (GO, b"", INVALID),
    (wire.LIST, b"x", INVALID),
    (wire.STRUCTURED_REPLY, b"x", INVALID),
    (wire.STARTTLS, b"x", INVALID),
    (wire.STARTTLS, b"", wire.POLICY),
    (wire.SET_META_CONTEXT, context_data(b"one", ALLOCATION), INVALID),
    (11, b"", wire.UNSUPPORTED),
    (12345, b"x" * 16384, wire.UNSUPPORTED),
    (12345, b"x" * 50000, wire.TOO_BIG),
], ids=lambda value: len(value) if isinstance(value, bytes) else None)
def test_a_refusal_gives_its_reason_and_negotiation_goes_on(client, option, data, refusal):
    [(kind, reason)] = client.option(option, data)
    assert kind == refusal and reason
    assert client.verdict(GO, go_data(b"one")) == ACK


def test_a_huge_option_is_refused_before_its_data(client):
    client.socket.sendall(b"IHAVEOPT" + struct.pack(">II", GO, 0xffffffff))
    assert client.option_replies(GO)[0][0] == wire.TOO_BIG


def test_abort_is_acknowledged(client):
    assert client.verdict(wire.ABORT) == ACK
    assert client.was_hung_up_on()


@pytest.mark.parametrize("flags, sent", [
    (7, b""), (3, b"IHAVENOT" + bytes(8)), (3, wire.encode_option(wire.EXPORT_NAME, b"three"))])
def test_what_cannot_be_answered_ends_the_connection(daemon, flags, sent):
    with Client(daemon.socket, flags) as client:
        if sent:
            client.socket.sendall(sent)
        assert client.was_hung_up_on()


@pytest.mark.parametrize("option, queries, matches", [
    (wire.LIST_META_CONTEXT, [], True),
    (wire.LIST_META_CONTEXT, [b"base:"], True),
    (wire.LIST_META_CONTEXT, [b"other:thing"], False),
    (wire.SET_META_CONTEXT, [], False),
    (wire.SET_META_CONTEXT, [b"base:"], False),
    (wire.SET_META_CONTEXT, [b"other:thing", ALLOCATION, ALLOCATION], True),
])
def test_context_queries(client, option, queries, matches):
    client.option(wire.STRUCTURED_REPLY)
    *contexts, done = client.option(option, context_data(b"one", *queries))
    assert [body[4:] for _, body in contexts] == [ALLOCATION] * matches
    assert done[0] == ACK


@pytest.mark.parametrize("later, error", [
    (context_data(b"one", ALLOCATION), 0),
    (context_data(b"two", ALLOCATION), wire.EINVAL),
    (b"malformed", wire.EINVAL)])
def test_only_the_last_choice_of_context_counts_and_only_for_its_export(client, later, error):
    client.structured = client.verdict(wire.STRUCTURED_REPLY) == ACK
    client.option(wire.SET_META_CONTEXT, context_data(b"one", ALLOCATION))
    client.option(wire.SET_META_CONTEXT, later)
    client.option(GO, go_data(b"one"))
    assert client.ask(wire.Request(wire.BLOCK_STATUS, 0, 4096)).error == error


@pytest.mark.parametrize("step", [1, 1 << 16])
def test_requests_sent_on_the_heels_of_the_options_are_served(client, step):
    sent = (wire.encode_option(wire.LIST) * 100 + wire.encode_option(GO, go_data(b"one")) +
            client.encode(wire.write(4096, b"early"), wire.Request(wire.READ, 4096, 5)))
    client.socket.sendall(sent[:-100])
    for at in range(len(sent) - 100, len(sent), step):
        client.socket.sendall(sent[at:at + step])
    for option in [wire.LIST] * 100 + [GO]:
        assert client.option_replies(option)[-1][0] == ACK
    assert client.replies()[1].data == b"early"
