"""A remote NBD export as the drive."""

import contextlib
import random
import re
import signal
import subprocess
import time

import nbd
import nbd_wire as wire
import pytest
from drives import Nbdkit, refusal
from harness import KIB, MIB, PATIENCE_S, Daemon, run, sparse_file, wait_until
from nbd_wire import BLOCK_STATUS, EIO, FLUSH, FUA, READ, TRIM, ZERO, Client, Request

SIZE = 16 * MIB
BARE = ["--filter=fua", "--filter=nozero", "--filter=noextents"]
SMALL_BLOCKS = ["blocksize-minimum=4096", "blocksize-maximum=64K", "blocksize-error-policy=error"]


@pytest.fixture
def image(tmp_path):
    return sparse_file(tmp_path / "image", SIZE)


@contextlib.contextmanager
def served(folder, *arguments):
    with Nbdkit(folder, *arguments) as remote, Daemon.for_drive(folder, remote.uri) as daemon:
        with Client.ready(daemon.socket, structured=True) as client:
            yield remote, daemon, client


def await_log(daemon, words, count=1):
    wait_until(lambda: daemon.log().count(words) >= count, f"the log to say {words}")


@pytest.mark.parametrize("filters, options", [
    ([], []), (BARE, []), (["--filter=blocksize-policy", *BARE], SMALL_BLOCKS),
], ids=["full", "bare", "small-blocks"])
def test_every_operation_works_whatever_the_server_offers(tmp_path, image, filters, options):
    model = bytearray(random.Random(1).randbytes(SIZE))
    with served(tmp_path, *filters, "file", image, *options) as (_, _, client):
        requests = [wire.write(at, model[at:at + MIB], FUA) for at in range(0, SIZE, MIB)]
        requests += [Request(ZERO, 1000, 3 * MIB), wire.write(5, b"odd"), Request(FLUSH)]
        assert not any(reply.error for reply in client.pipeline(requests))
        model[1000:1000 + 3 * MIB] = bytes(3 * MIB)
        model[5:8] = b"odd"
        same = client.read(0, SIZE) == model == image.read_bytes()
        assert same


def test_holes_and_trims_pass_through(tmp_path):
    with served(tmp_path, "memory", SIZE) as (_, _, client):
        assert client.ask(wire.write(MIB, b"x" * 2 * MIB)).error == 0
        assert client.ask(Request(TRIM, 2 * MIB, MIB)).error == 0
        extents = client.ask(Request(BLOCK_STATUS, 0, 4 * MIB)).data
        assert extents == [(MIB, 3), (MIB, 0), (2 * MIB, 3)]


@pytest.mark.parametrize("arguments, offered", [
    (["--filter=nocache", "memory", SIZE], [False, True, True, False]),
    (["-r", "memory", SIZE], [True, False, False, False]),
    (["eval", "get_size=echo 1M", "pread=exit 1", "pwrite=exit 1", "can_zero=exit 3",
      "can_fast_zero=exit 3", "is_rotational=exit 0"], [False, False, False, True]),
], ids=["full", "read-only", "bare"])
def test_only_what_the_server_offers_is_offered(tmp_path, arguments, offered):
    with served(tmp_path, *arguments) as (_, daemon, _):
        client = nbd.NBD()
        client.connect_uri(daemon.uri())
        questions = client.is_read_only, client.can_trim, client.can_fast_zero, client.is_rotational
        assert [bool(ask()) for ask in questions] == offered


def test_a_flush_stands_in_for_fua(tmp_path, image):
    log = tmp_path / "remote.log"
    with served(tmp_path, "--filter=log", *BARE, "file", image, f"logfile={log}") as (_, _, client):
        assert client.ask(wire.write(0, b"x" * 512, FUA)).error == 0
        events = re.findall(r" (\.*(?:Write|Flush)) ", log.read_text())
        assert events == ["Write", "...Write", "Flush", "...Flush"]


WRITE = wire.write(0, b"x" * 512)


@pytest.mark.parametrize("requests, final_flushes", [
    ([], 1),  # The daemon before this one may have crashed.
    ([WRITE, Request(FLUSH), Request(READ, 0, 512)], 0),
    ([Request(FLUSH), WRITE], 1),
    ([Request(FLUSH), Request(ZERO, 0, MIB)], 1),
    ([Request(FLUSH), Request(TRIM, 0, MIB)], 1),
], ids=["never-flushed", "clean", "written", "zeroed", "trimmed"])
def test_a_stop_flushes_unless_the_cache_is_known_to_be_clean(tmp_path, requests, final_flushes):
    log = tmp_path / "remote.log"
    with served(tmp_path, "--filter=log", "memory", SIZE, f"logfile={log}") as (_, daemon, client):
        assert not any(client.ask(request).error for request in requests)
        before = log.read_text().count(" Flush ")
        daemon.stop()
        assert log.read_text().count(" Flush ") - before == final_flushes


def test_a_size_that_is_not_whole_sectors_is_refused(tmp_path):
    with Nbdkit(tmp_path, "memory", 1000) as remote:
        assert "1000 bytes are not a whole number" in refusal(tmp_path, remote.uri)


@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGTERM])
def test_requests_ride_out_a_restart(tmp_path, image, ending):
    data = random.Random(1).randbytes(4 * MIB)
    writes = [wire.write(at, data[at:at + 64 * KIB], FUA) for at in range(0, len(data), 64 * KIB)]
    slow = ["--threads=1", "--filter=delay", "file", image, "wdelay=50ms"]
    with served(tmp_path, *slow) as (remote, daemon, client):
        client.send(*writes)
        assert client.next_reply()[1].error == 0
        remote.process.send_signal(ending)
        remote.process.wait()
        await_log(daemon, "lost the connection")
        remote.start("file", image)
        assert not any(reply.error for reply in client.replies())
        assert client.ask(Request(FLUSH)).error == 0
        same = image.read_bytes()[:len(data)] == data
        assert same


def test_each_client_hears_of_writes_that_may_be_lost(tmp_path):
    with served(tmp_path, "memory", SIZE) as (remote, daemon, writer):
        with Client.ready(daemon.socket) as other:
            assert writer.ask(wire.write(0, b"x" * 512)).error == 0
            remote.kill()
            remote.start()
            assert writer.read(0, 512) == bytes(512)
            assert other.ask(Request(FLUSH)).error == EIO
            assert writer.ask(Request(FLUSH)).error == EIO
            assert writer.ask(Request(FLUSH)).error == 0


def test_a_client_that_reconnects_hears_of_it_too(tmp_path):
    with served(tmp_path, "memory", SIZE) as (remote, daemon, writer):
        assert writer.ask(wire.write(0, b"x" * 512)).error == 0
        writer.socket.close()
        remote.kill()
        remote.start()
        await_log(daemon, "connected again")
        with Client.ready(daemon.socket) as again:
            assert again.ask(Request(FLUSH)).error == EIO


def test_a_flush_under_way_when_the_server_dies_fails(tmp_path):
    with served(tmp_path, "memory", SIZE) as (remote, _, client):
        assert client.ask(wire.write(0, b"x" * 512)).error == 0
        remote.freeze()
        client.send(Request(FLUSH))
        remote.kill()
        remote.start()
        assert client.replies()[0].error == EIO


@pytest.mark.parametrize("straddler", [
    wire.write(0, b"x" * 3 * MIB), Request(ZERO, 100, 64 * KIB),
], ids=["pieces", "edges"])
def test_a_write_whose_first_part_may_be_lost_fails(tmp_path, straddler):
    log = tmp_path / "remote.log"
    slow = ["--threads=1", "--filter=log", "--filter=delay", "memory", SIZE, "wdelay=1",
            f"logfile={log}"]
    with served(tmp_path, *slow) as (remote, daemon, client):
        daemon.ctl("set", "default", "policy=fifo", "drive_depth=1")
        client.send(straddler)
        wait_until(lambda: re.search(r"\.(Write|Zero) .*\n(.*\n)*.* Write ", log.read_text()),
                   "the second part")
        remote.kill()
        remote.start("memory", SIZE)
        assert client.replies()[0].error == EIO
        assert client.ask(Request(FLUSH)).error == EIO


def test_nothing_is_lost_if_all_was_flushed(tmp_path, image):
    with served(tmp_path, "file", image) as (remote, _, client):
        assert client.ask(wire.write(0, b"x" * 512)).error == 0
        assert client.ask(Request(FLUSH)).error == 0
        remote.kill()
        remote.start()
        assert client.read(0, 512) == b"x" * 512
        assert client.ask(Request(FLUSH)).error == 0


def test_a_stop_that_cannot_flush_says_so(tmp_path):
    with served(tmp_path, "memory", SIZE) as (remote, daemon, client):
        assert client.ask(wire.write(0, b"x" * 512)).error == 0
        remote.kill()
        daemon.stop(status=1)


def test_another_disk_at_the_same_address_is_not_used(tmp_path):
    with served(tmp_path, "memory", SIZE) as (remote, daemon, client):
        remote.kill()
        remote.start("memory", 2 * SIZE)
        assert client.ask(wire.write(0, b"x" * 512)).error == EIO
        await_log(daemon, "another size")


def test_requests_fail_while_the_server_stays_away(tmp_path, image):
    with served(tmp_path, "file", image) as (remote, daemon, client):
        remote.kill()
        assert client.ask(Request(READ, 0, 512)).error == EIO
        assert client.ask(wire.write(0, b"x" * 512)).error == EIO
        remote.start()
        await_log(daemon, "connected again")
        assert client.read(0, 512) == bytes(512)
        assert client.ask(Request(FLUSH)).error == 0


def scripted(image, *overrides):
    """The arguments of a server that offers only reads and writes, and what `overrides` add."""
    return ["eval", f"get_size=stat -c %s {image}",
            f"pread=dd if={image} skip=$4 count=$3 iflag=count_bytes,skip_bytes status=none",
            f"pwrite=dd of={image} seek=$4 conv=notrunc oflag=seek_bytes status=none; "
            f'echo "write $5" >>{image}.log', *overrides]


@pytest.mark.parametrize("requests", [
    [wire.write(0, b"x" * 512)], [wire.write(0, b"x" * 512, FUA)],
    [wire.write(0, b"x" * 512), Request(FLUSH)], [Request(ZERO, 0, 512, FUA)],
], ids=["plain", "fua", "flushed", "zero"])
def test_a_server_without_flush_may_lose_any_write(tmp_path, image, requests):
    with served(tmp_path, *scripted(image)) as (remote, _, client):
        assert not any(client.ask(request).error for request in requests)
        remote.kill()
        remote.start()
        assert [client.ask(Request(FLUSH)).error for _ in range(2)] == [EIO, 0]


def test_a_flush_waits_to_hear_from_a_server_without_flush(tmp_path, image):
    with served(tmp_path, *scripted(image)) as (remote, daemon, client):
        assert client.ask(wire.write(0, b"x" * 512)).error == 0
        remote.freeze()
        client.send(Request(FLUSH))
        wait_until(lambda: daemon.json("stat")["drives"][0]["in_drive"], "the flush to be sent")
        remote.kill()
        assert client.replies()[0].error == EIO


def test_a_stop_is_clean_if_a_server_without_flush_is_alive(tmp_path, image):
    with served(tmp_path, *scripted(image)) as (_, daemon, client):
        assert client.ask(wire.write(0, b"x" * 512)).error == 0
        daemon.stop(status=0)
        assert "neither flush nor FUA" in daemon.log() and "may be lost" not in daemon.log()


def test_a_server_may_come_back_without_flush(tmp_path, image):
    with served(tmp_path, "file", image) as (remote, _, client):
        remote.kill()
        remote.start(*scripted(image))
        assert client.ask(wire.write(0, b"x" * 512, FUA)).error == 0
        remote.kill()
        assert client.ask(Request(FLUSH)).error == EIO


def test_fua_stands_in_for_flush(tmp_path, image):
    only_fua = scripted(image, "can_fua=echo native", "can_flush=exit 3")
    with served(tmp_path, *only_fua) as (remote, _, client):
        assert client.ask(wire.write(0, b"x" * 512)).error == 0
        assert (tmp_path / "image.log").read_text() == "write fua\n"
        remote.kill()
        assert client.ask(Request(FLUSH)).error == 0


@pytest.mark.parametrize("command", [ZERO, TRIM], ids=["zero", "trim"])
@pytest.mark.parametrize("limit, refuse", [
    (32 * MIB, "echo EINVAL >&2; exit 1"), (4 * MIB, "echo EOVERFLOW >&2; exit 1"),
    (32 * MIB, "kill -9 $(cat remote.pid); exit 1"),
], ids=["einval", "eoverflow", "crash"])
def test_a_range_that_is_too_large_is_sent_in_pieces(tmp_path, command, limit, refuse):
    image, log = sparse_file(tmp_path / "image", 128 * MIB), tmp_path / "ranges"
    script = f"[ $3 -le {limit} ] || {{ cd {tmp_path}; {refuse}; }}; echo $4 $3 >>{log}"
    arguments = scripted(image, f"zero={script}", f"trim={script}", "flush=exit 0",
                         "can_fast_zero=exit 0")
    with served(tmp_path, *arguments) as (remote, daemon, client):
        daemon.ctl("set", "default", "policy=fifo")
        client.send(Request(command, MIB, 100 * MIB))
        if "kill" in refuse:
            remote.process.wait(PATIENCE_S)
            remote.start()
        assert client.replies()[0].error == 0
    ranges = [map(int, line.split()) for line in log.read_text().splitlines()]
    covered = {at for offset, length in ranges for at in range(offset, offset + length, 4 * KIB)}
    same = covered == set(range(MIB, 101 * MIB, 4 * KIB))
    assert same


def test_a_range_that_is_refused_at_any_size_fails(tmp_path, image):
    with served(tmp_path, *scripted(image, "trim=echo EINVAL >&2; exit 1")) as (_, _, client):
        assert client.ask(Request(TRIM, 0, 4 * MIB)).error == wire.EINVAL


@contextlib.contextmanager
def served_over_tcp(folder):
    """In a network namespace of their own, whose loopback `ip` can take down."""
    port, ready = 10809, folder / "remote.pid"
    server = f"ip link set lo up && exec nbdkit -f -i 127.0.0.1 -p {port} -P {ready} memory 64M"
    with subprocess.Popen(["unshare", "--net", "sh", "-c", server]) as remote:
        try:
            wait_until(ready.exists, "nbdkit")
            inside = ["nsenter", "--net", "--target", str(remote.pid)]
            with Daemon(folder, "--drive", f"nbd://127.0.0.1:{port}", "--nbd", folder / "nbd",
                        "--control", folder / "control", "--set", "policy=fifo",
                        wrapper=inside) as daemon, Client.ready(daemon.socket) as client:
                assert client.ask(wire.write(0, b"x" * 512)).error == 0
                yield remote, daemon, client, inside
        finally:
            remote.kill()


@pytest.mark.long
def test_a_live_server_that_stops_reading_is_waited_for(tmp_path):
    with served_over_tcp(tmp_path) as (remote, daemon, client, _):
        remote.send_signal(signal.SIGSTOP)
        client.send(wire.write(0, b"y" * 8 * MIB))
        time.sleep(45)
        remote.send_signal(signal.SIGCONT)
        assert client.replies()[0].error == client.ask(Request(FLUSH)).error == 0
        assert "lost the connection" not in daemon.log()


@pytest.mark.long
@pytest.mark.parametrize("busy", [False, True], ids=["idle", "busy"])
def test_a_host_that_falls_silent_is_given_up(tmp_path, busy):
    with served_over_tcp(tmp_path) as (_, daemon, client, inside):
        run(*inside, "ip", "link", "set", "lo", "down")
        if busy:
            client.send(Request(READ, 0, 512))
        await_log(daemon, "lost the connection")
        run(*inside, "ip", "link", "set", "lo", "up")
        assert not any(reply.error for reply in client.replies())
        assert client.ask(Request(FLUSH)).error == EIO
