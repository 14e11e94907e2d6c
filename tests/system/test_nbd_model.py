"""The whole daemon against a plain array: any size and alignment, overlapping, on several
connections.  Set BIOQ_SEED to try another seed.

One connection's requests take effect in the order sent.  Between connections there is no order, so
each round cuts the disk anew, at any byte, and gives each connection a part.  Neighbours then share
a sector, and each reads what others wrote in earlier rounds.
"""

import contextlib
import os
import random
from concurrent.futures import ThreadPoolExecutor

import nbd_wire as wire
import pytest
from harness import MIB, Daemon, loop_device, sparse_file
from nbd_wire import FLUSH, FUA, READ, TRIM, ZERO, Client, Request

SEED = int(os.environ.get("BIOQ_SEED", 1))
POLICIES = ["fifo", "bioq", "adaptive"]
MARGIN = MIB  # on the drive, either side of the export
SIZE = 16 * MIB
CONNECTIONS = 4


def random_range(rng, start, end, previous_end):
    length = min(int(2 ** rng.uniform(0, 22)), end - start)
    offset = rng.choice([start, end - length, previous_end, previous_end - rng.randrange(8192),
                         rng.randint(start, end - length)])
    if rng.random() < 0.4:
        offset, length = offset & -4096, (length + 4095) & -4096
    offset = min(max(offset, start), end - 1)
    return offset, min(length, end - offset)


def plan(rng, model, noise, start, end, count):
    """Requests for one part, each with the data that its reply must carry."""
    steps, previous_end = [], start
    for _ in range(count):
        offset, length = random_range(rng, start, end, previous_end)
        previous_end = offset + length
        flags = FUA if rng.random() < 0.03 else 0
        kind = rng.choices(["read", "write", "zero", "trim", "flush"], [40, 40, 8, 5, 1])[0]
        if kind == "flush":
            steps.append((Request(FLUSH), b""))
        elif kind == "read":
            steps.append((Request(READ, offset, length), model[offset:previous_end]))
        elif kind == "zero":
            model[offset:previous_end] = bytes(length)
            flags |= rng.choice([0, wire.NO_HOLE])
            steps.append((Request(ZERO, offset, length, flags), b""))
        else:
            if kind == "trim":  # leaves its range undefined, so a write follows at once
                steps.append((Request(TRIM, offset, length, flags), b""))
            at = rng.randrange(len(noise) - length)
            model[offset:previous_end] = noise[at:at + length]
            steps.append((wire.write(offset, noise[at:at + length], flags), b""))
    return steps


def play(client, steps):
    replies = client.pipeline([request for request, _ in steps])
    wrong = [(number, request[:4], reply.error)
             for number, ((request, data), reply) in enumerate(zip(steps, replies))
             if reply.error or reply.data != data]
    assert not wrong


def check_against_model(folder, drive, image, policy, rounds):
    """With no policy given, it changes under the load."""
    print("seed", SEED)
    rng = random.Random(f"{SEED} {policy} {folder.name}")
    noise = rng.randbytes(5 * MIB)
    model = bytearray(SIZE)
    settings = [f"policy={policy or 'fifo'}", "buffer_limit=4M", f"offset={MARGIN}", f"size={SIZE}"]
    with contextlib.ExitStack() as stack:
        pool = stack.enter_context(ThreadPoolExecutor(CONNECTIONS))
        daemon = stack.enter_context(Daemon.for_drive(folder, drive, *settings))
        clients = [stack.enter_context(Client.ready(daemon.socket, structured=number % 2))
                   for number in range(CONNECTIONS)]
        for _ in range(rounds):
            cuts = [0, *sorted(rng.sample(range(1, SIZE), CONNECTIONS - 1)), SIZE]
            rng.shuffle(clients)
            plans = [plan(rng, model, noise, start, end, 40) for start, end in zip(cuts, cuts[1:])]
            playing = pool.map(play, clients, plans)
            if not policy:
                daemon.ctl("set", "default", f"policy={rng.choice(POLICIES)}")
            list(playing)
        play(clients[0], [(Request(READ, 0, SIZE), model)])
    intact = image.read_bytes() == bytes(MARGIN) + model + bytes(MARGIN)
    assert intact


@pytest.fixture
def image(tmp_path):
    return sparse_file(tmp_path / "image", SIZE + 2 * MARGIN)


@pytest.mark.parametrize("policy", POLICIES)
def test_on_a_file(tmp_path, image, policy):
    check_against_model(tmp_path, image, image, policy, rounds=4)


def test_on_4096_byte_sectors(tmp_path, image):
    with loop_device(image, 4096) as device:
        check_against_model(tmp_path, device, image, None, rounds=4)


def test_on_a_disk_that_reorders(tmp_path, image):
    drive = f"emulated:nearline,size={SIZE + 2 * MARGIN},rpm=30000,file={image}"
    check_against_model(tmp_path, drive, image, "adaptive", rounds=3)


@pytest.mark.long
def test_at_length(tmp_path, image):
    check_against_model(tmp_path, image, image, None, rounds=500)
