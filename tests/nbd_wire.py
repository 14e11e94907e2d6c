"""An NBD client that sends whatever it is told to, and checks the form of what comes back."""

import collections
import socket
import struct
from concurrent.futures import ThreadPoolExecutor

from harness import PATIENCE_S

EXPORT_NAME, ABORT, LIST, STARTTLS, INFO, GO = 1, 2, 3, 5, 6, 7
STRUCTURED_REPLY, LIST_META_CONTEXT, SET_META_CONTEXT = 8, 9, 10
ACK, SERVER, REP_INFO, META_CONTEXT = 1, 2, 3, 4
UNSUPPORTED, POLICY, INVALID, TLS_REQUIRED, UNKNOWN, TOO_BIG = (
    (1 << 31) + code for code in (1, 2, 3, 5, 6, 9))

READ, WRITE, DISC, FLUSH, TRIM, CACHE, ZERO, BLOCK_STATUS = range(8)
FUA, NO_HOLE, DF, REQ_ONE, FAST_ZERO = (1 << bit for bit in range(5))
EPERM, EIO, EINVAL, ENOSPC, ENOTSUP = 1, 5, 22, 28, 95

Request = collections.namedtuple("Request", "command offset length flags payload",
                                 defaults=(0, 0, 0, b""))
Reply = collections.namedtuple("Reply", "error data chunks")


def write(offset, payload, flags=0):
    return Request(WRITE, offset, len(payload), flags, payload)


def string(text):
    return struct.pack(">I", len(text)) + text


def go_data(name=b"", *infos):
    return string(name) + struct.pack(f">{1 + len(infos)}H", len(infos), *infos)


def context_data(name, *queries):
    return string(name) + struct.pack(">I", len(queries)) + b"".join(map(string, queries))


def encode_option(option, data=b""):
    return b"IHAVEOPT" + struct.pack(">II", option, len(data)) + data


def encode_request(request, cookie):
    return struct.pack(">IHHQQI", 0x25609513, request.flags, request.command, cookie,
                       request.offset, request.length) + request.payload


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


class Client:
    """Connects to a Unix socket or a port on loopback, and exchanges greetings."""

    def __init__(self, address, flags=3):
        is_tcp = isinstance(address, int)
        self.socket = socket.socket(socket.AF_INET if is_tcp else socket.AF_UNIX)
        self.socket.connect(("127.0.0.1", address) if is_tcp else str(address))
        self.socket.settimeout(PATIENCE_S)
        assert self.receive(18) == b"NBDMAGICIHAVEOPT\0\3"
        self.socket.sendall(struct.pack(">I", flags))
        self.structured = False
        self.pending = {}
        self.chunks = collections.defaultdict(list)
        self.cookie = 0

    @classmethod
    def ready(cls, address, name=b"", structured=False):
        client = cls(address)
        if structured:
            assert client.verdict(STRUCTURED_REPLY) == ACK
            assert client.verdict(SET_META_CONTEXT, context_data(name, b"base:allocation")) == ACK
            client.structured = True
        assert client.verdict(GO, go_data(name)) == ACK
        return client

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.socket.close()

    def receive(self, count):
        data = bytearray(count)
        rest = memoryview(data)
        while rest:
            if not (received := self.socket.recv_into(rest)):
                raise ConnectionResetError("the server hung up")
            rest = rest[received:]
        return bytes(data)

    def unpack(self, layout):
        return struct.unpack(layout, self.receive(struct.calcsize(layout)))

    def was_hung_up_on(self):
        """Waits for it.  False if there is more to read."""
        try:
            return self.socket.recv(1) == b""
        except ConnectionResetError:
            return True

    def option_replies(self, option):
        replies = []
        while not replies or replies[-1][0] in (SERVER, REP_INFO, META_CONTEXT):
            magic, echo, kind, length = self.unpack(">QIII")
            assert (magic, echo) == (0x3e889045565a9, option)
            replies.append((kind, self.receive(length)))
        return replies

    def option(self, option, data=b""):
        self.socket.sendall(encode_option(option, data))
        return self.option_replies(option)

    def verdict(self, option, data=b""):
        return self.option(option, data)[-1][0]

    def encode(self, *requests):
        """The bytes of requests whose replies are from now on expected."""
        parts = []
        for request in requests:
            self.cookie += 1
            if request.command != DISC:
                self.pending[self.cookie] = request
            parts.append(encode_request(request, self.cookie))
        return b"".join(parts)

    def send(self, *requests):
        self.socket.sendall(self.encode(*requests))

    def next_reply(self):
        """The cookie and reply of the next request to finish."""
        while (magic := self.unpack(">I")[0]) == 0x668e33ef:
            assert self.structured
            flags, kind, cookie, length = self.unpack(">HHQI")
            self.chunks[cookie].append((kind, self.receive(length)))
            if flags & 1:
                return cookie, assemble(self.pending.pop(cookie), self.chunks.pop(cookie))
        assert magic == 0x67446698
        error, cookie = self.unpack(">IQ")
        request = self.pending.pop(cookie)
        assert not (self.structured and request.command == READ)
        has_data = request.command == READ and not error
        return cookie, Reply(error, self.receive(request.length) if has_data else b"", 0)

    def replies(self):
        """To all that is pending, in the order of the requests."""
        by_cookie = dict(self.next_reply() for _ in range(len(self.pending)))
        return [by_cookie[cookie] for cookie in sorted(by_cookie)]

    def pipeline(self, requests):
        """Sends them all without waiting for any."""
        with ThreadPoolExecutor(1) as sender:
            sending = sender.submit(self.socket.sendall, self.encode(*requests))
            replies = self.replies()
            sending.result()
        return replies

    def ask(self, request):
        self.send(request)
        return self.replies()[0]

    def read(self, offset, length):
        reply = self.ask(Request(READ, offset, length))
        assert reply.error == 0
        return reply.data


def assemble(request, chunks):
    """Data chunks must cover the range exactly.  Block status gives (length, state) pairs."""
    kind, body = chunks[-1]
    if kind == 32769:
        error, text_length = struct.unpack_from(">IH", body)
        assert error and len(body) == 6 + text_length
        return Reply(error, body[6:], len(chunks))
    if kind == 5:
        assert len(chunks) == 1
        return Reply(0, list(struct.iter_unpack(">II", body[4:])), 1)
    data = bytearray()
    for kind, body in sorted(chunk for chunk in chunks if chunk != (0, b"")):
        assert kind == 1 and len(body) > 8
        assert struct.unpack_from(">Q", body)[0] == request.offset + len(data)
        data += memoryview(body)[8:]
    assert len(data) == request.length
    return Reply(0, bytes(data), len(chunks))
