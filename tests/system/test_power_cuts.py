"""Power cuts through the real daemon: it is killed, and the emulated disk's cache dies with it.

Every sector written names itself and its write.  Each connection writes a part of the disk of its
own, so that the order of overlapping writes is known; a flush on any of them covers them all.
"""

import random
import select
import struct

import nbd_wire as wire
import pytest
from harness import MIB, PATIENCE_S, Daemon, sparse_file
from nbd_wire import FLUSH, FUA, Client, Request

SECTOR = 512
CONNECTIONS = 3
PART = 4096  # sectors
DEPTH = 6
SEEDS = range(1, 13)  # what one cut loses depends on timing too, and may be nothing


def contents(number, sector):
    return struct.pack("<II", number, sector) * (SECTOR // 8) if number else bytes(SECTOR)


class Load:
    def __init__(self, daemon, seed, send_flushes):
        self.rng = random.Random(seed)
        self.send_flushes = send_flushes
        self.clients = [Client.ready(daemon.socket) for _ in range(CONNECTIONS)]
        self.ends = [0] * CONNECTIONS
        self.writes = [range(CONNECTIONS * PART)]  # by number; the first is the blank disk
        self.answered = []
        self.promised = set()
        self.on_reply = {}
        for part in list(range(CONNECTIONS)) * DEPTH:
            self.send(part)

    def send(self, part):
        if self.rng.random() < 0.06:
            request = Request(FLUSH) if self.send_flushes else Request(wire.READ, 0, SECTOR)
            effect = (None, list(self.answered))
        else:
            count = self.rng.randint(1, 2 ** self.rng.randrange(8))
            back = self.rng.choice([0, 0, 0, self.rng.randrange(32), self.rng.randrange(PART)])
            start = (self.ends[part] - back) % (PART - count)
            self.ends[part] = start + count
            number, first = len(self.writes), part * PART + start
            self.writes.append(range(first, first + count))
            fua = self.rng.random() < 0.05
            data = b"".join(contents(number, sector) for sector in self.writes[number])
            request = wire.write(first * SECTOR, data, FUA * fua)
            effect = (number, [number] * fua)
        self.clients[part].send(request)
        self.on_reply[part, self.clients[part].cookie] = effect

    def run(self, replies):
        sockets = [client.socket for client in self.clients]
        for _ in range(replies):
            part = sockets.index(self.rng.choice(select.select(sockets, [], [], PATIENCE_S)[0]))
            cookie, reply = self.clients[part].next_reply()
            assert reply.error == 0
            number, promised = self.on_reply.pop((part, cookie))
            self.answered += [number] if number else []
            self.promised.update(promised)
            self.send(part)

    def close(self):
        for client in self.clients:
            client.socket.close()

    def missing(self, image):
        """The answered writes of which some sector holds something older."""
        disk = image.read_bytes()
        found = {}
        for sector in self.writes[0]:
            data = disk[sector * SECTOR:(sector + 1) * SECTOR]
            number = found[sector] = int.from_bytes(data[:4], "little")
            assert data == contents(number, sector) and sector in self.writes[number]
        return {n for n in self.answered if any(found[sector] < n for sector in self.writes[n])}


def run_until(ending, folder, policy, seed, send_flushes=True):
    """Returns the writes that are missing afterwards, and those that were promised."""
    image = sparse_file(folder / "image", 6 * MIB)
    model = f"nearline,rpm=90000,seek_min=0.1ms,seek_max=1ms,flush=0s,power_cuts={seed}"
    with Daemon.for_drive(folder, f"emulated:{model},file={image}", f"policy={policy}") as daemon:
        load = Load(daemon, seed, send_flushes)
        load.run(load.rng.randrange(60, 200))
        ending(daemon)
        load.close()
    return load.missing(image), load.promised


@pytest.mark.parametrize("policy", ["fifo", "bioq", "adaptive"])
def test_what_was_flushed_survives(tmp_path, policy):
    lost = kept = 0
    for seed in SEEDS:
        missing, promised = run_until(Daemon.kill, tmp_path, policy, seed)
        assert not missing & promised, f"seed {seed}"
        lost, kept = lost + len(missing), kept + len(promised)
    assert lost > 0 and kept > 0


def test_the_test_fails_without_the_flush(tmp_path):
    cuts = (run_until(Daemon.kill, tmp_path, "adaptive", seed, send_flushes=False)
            for seed in SEEDS)
    assert any(missing & promised for missing, promised in cuts)


def test_sigterm_flushes_everything(tmp_path):
    missing, _ = run_until(Daemon.stop, tmp_path, "adaptive", 1, send_flushes=False)
    assert not missing
