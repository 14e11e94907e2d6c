"""Listening sockets: their modes, who had them before, TCP, and running out of descriptors."""

import contextlib
import grp
import os
import pwd
import resource
import socket
import stat

import pytest

from harness import MIB, PATIENCE_S, Daemon, sparse_file, wait_until
from nbd_wire import free_port
from serving import EMULATED, connected, hanging, refused_start, whole


def access(path):
    status = os.stat(path)
    return stat.S_IMODE(status.st_mode), status.st_uid, status.st_gid


def refused_address(folder, address):
    return refused_start("--drive", EMULATED, "--nbd", address, "--control", folder / "control")


@pytest.mark.parametrize("umask", [0o000, 0o777])
def test_modes_do_not_depend_on_the_umask(tmp_path, umask):
    before = os.umask(umask)
    try:
        with Daemon.for_drive(tmp_path, EMULATED) as daemon:
            assert access(daemon.control) == access(daemon.socket) == (0o600, 0, 0)
    finally:
        os.umask(before)


def test_owners_and_groups(tmp_path):
    user, group = pwd.getpwnam("nobody"), grp.getgrnam("disk")
    sections = ("group = disk\n" + whole("a", socket=tmp_path / "a", owner="nobody") +
                whole("b", socket=tmp_path / "b", owner=1234, group=5678))
    with Daemon.for_config(tmp_path, sections) as daemon:
        assert access(daemon.control) == access(daemon.socket) == (0o660, 0, group.gr_gid)
        assert access(tmp_path / "a") == (0o600, user.pw_uid, 0)
        assert access(tmp_path / "b") == (0o660, 1234, 5678)
    assert sorted(os.listdir(tmp_path)) == ["bioqd.conf", "log"]


def test_sockets_left_by_a_crash_are_replaced(tmp_path):
    with Daemon.for_drive(tmp_path, EMULATED) as daemon:
        daemon.kill()
        assert daemon.control.is_socket() and daemon.socket.is_socket()
        daemon.start()
        with connected(daemon.uri()) as export:
            assert export.get_size() == 64 * MIB


def test_a_live_daemons_sockets_are_never_taken(tmp_path):
    image = sparse_file(tmp_path / "image", MIB)
    with Daemon.for_drive(tmp_path, EMULATED) as daemon:
        with hanging(image) as touched:
            assert f"{daemon.control} is in use" in refused_start(
                "--drive", image, "--nbd", tmp_path / "other", "--control", daemon.control)
            assert not touched()
        assert f"{daemon.socket} is in use" in refused_start(
            "--drive", image, "--nbd", daemon.socket, "--control", tmp_path / "other")
        daemon.ctl("get")
        with connected(daemon.uri()) as export:
            assert export.get_size() == 64 * MIB


def test_a_stop_leaves_a_successors_socket_alone(tmp_path):
    with socket.socket(socket.AF_UNIX) as successor:
        with Daemon.for_drive(tmp_path, EMULATED) as daemon:
            daemon.socket.unlink()
            successor.bind(str(daemon.socket))
        assert daemon.socket.is_socket()


def test_a_file_is_never_replaced_by_a_socket(tmp_path):
    (tmp_path / "precious").write_text("data")
    assert "is not a socket" in refused_address(tmp_path, tmp_path / "precious")
    assert (tmp_path / "precious").read_text() == "data"


@pytest.mark.parametrize("address, words", [
    ("{folder}/no/folder", "create its folder first"),
    ("{folder}/" + "x" * 100, "use at most 100 bytes"),
    ("10809", "HOST:PORT"),
    ("127.0.0.1", "HOST:PORT"),
    ("127.0.0.1:", "HOST:PORT"),
    ("127.0.0.1:65536", "HOST:PORT"),
    ("::1:10809", "[::1]:10809"),
    ("nbd://127.0.0.1:10809", "HOST:PORT"),
])
def test_a_bad_address_is_explained(tmp_path, address, words):
    assert words in refused_address(tmp_path, address.format(folder=tmp_path))


def test_a_port_in_use_is_explained(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as holder:
        line = refused_address(tmp_path, f"127.0.0.1:{holder.getsockname()[1]}")
    assert "Address already in use; choose another port" in line


def test_several_addresses_and_a_restart_on_the_same_port(tmp_path):
    port = free_port()
    with Daemon(tmp_path, "--drive", EMULATED, "--control", tmp_path / "control",
                "--nbd", tmp_path / "nbd", "--nbd", f"localhost:{port}") as daemon:
        with connected(f"nbd://127.0.0.1:{port}"):
            daemon.stop()
        daemon.start()
        for uri in f"nbd://localhost:{port}", daemon.uri():
            with connected(uri) as export:
                assert export.get_size() == 64 * MIB


def test_connections_wait_when_descriptors_run_out(tmp_path):
    with Daemon.for_drive(tmp_path, EMULATED) as daemon, connected(daemon.uri()) as early:
        pid = daemon.process.pid
        limits = resource.prlimit(pid, resource.RLIMIT_NOFILE)
        resource.prlimit(pid, resource.RLIMIT_NOFILE, (40, limits[1]))
        with contextlib.ExitStack() as stack:
            *crowd, last = (stack.enter_context(socket.socket(socket.AF_UNIX)) for _ in range(50))
            for client in *crowd, last:
                client.connect(str(daemon.socket))
            wait_until(lambda: "new connections must wait" in daemon.log(), "the warning")
            assert early.pread(512, 0) == bytes(512)
            for client in crowd:
                client.close()
            last.settimeout(PATIENCE_S)
            assert last.recv(8) == b"NBDMAGIC"
        resource.prlimit(pid, resource.RLIMIT_NOFILE, limits)
        assert daemon.log().count("new connections must wait") == 1
