"""Who can reach which export, without TLS."""

import os
import subprocess

import nbd_wire as wire
import pytest
from harness import BIOQD, MIB, PATIENCE_S, Daemon, run, wait_until, write_config
from nbd_wire import ACK, GO, Client, go_data

DRIVE = "[drive disk]\npath = emulated:ssd,size=8M\n"
EXPORT = "[export e]\ndrive = disk\n"


def test_an_export_with_its_own_socket_is_there_alone_and_only_there(tmp_path):
    own = tmp_path / "vm"
    with Daemon.for_config(tmp_path, f"""{DRIVE}
[export common]
drive = disk
size = 1M
[export vm]
drive = disk
offset = 1M
socket = {own}
owner = nobody
""") as daemon:
        assert (own.owner(), own.stat().st_mode & 0o777) == ("nobody", 0o600)
        for socket, here, elsewhere, size in ((own, b"vm", b"common", 7 * MIB),
                                              (daemon.socket, b"common", b"vm", MIB)):
            with Client(socket) as client:
                assert client.option(wire.LIST)[:-1] == [(wire.SERVER, wire.string(here))]
                assert client.verdict(GO, go_data(elsewhere)) == wire.UNKNOWN
                assert client.option(GO, go_data(b""))[0][1][2:10] == size.to_bytes(8, "big")


def test_a_missing_drive_does_not_make_another_the_default(tmp_path):
    missing = f"[drive away]\npath = {tmp_path}/missing\n[export away]\ndrive = away\n"
    with (Daemon.for_config(tmp_path, DRIVE + EXPORT + missing) as daemon,
          Client(daemon.socket) as client):
        assert client.verdict(GO, go_data(b"")) == wire.UNKNOWN
        assert client.verdict(GO, go_data(b"e")) == ACK


def test_an_allow_list_needs_tls(tmp_path):
    config = write_config(tmp_path, f"{DRIVE}{EXPORT}allow = web\n")
    assert "tls_psk" in run(BIOQD, "--config", config, status=78).stderr


def isolated(folder, daemon_settings, export_settings=""):
    """A command for bioqd in a network of its own, which has no way in or out."""
    config = folder / "bioqd.conf"
    config.write_text(f"[daemon]\ncontrol = {folder}/control\n{daemon_settings}\n"
                      f"{DRIVE}{EXPORT}{export_settings}\n")
    return ["unshare", "--net", BIOQD, "--config", config]


@pytest.mark.parametrize("settings", [("nbd = 0.0.0.0:10809", ""),
                                      ("nbd = none", "socket = 0.0.0.0:10809")])
def test_an_address_beyond_loopback_is_refused(tmp_path, settings):
    message = run(*isolated(tmp_path, *settings), status=1, timeout=PATIENCE_S).stderr
    assert "tls_psk" in message and "nbd_open_to_anyone" in message


def test_an_address_beyond_loopback_can_be_asked_for(tmp_path):
    command = isolated(tmp_path, "nbd = 0.0.0.0:10809\nnbd_open_to_anyone = yes")
    with subprocess.Popen(command) as process:
        try:
            wait_until(lambda: os.path.exists(tmp_path / "control") or process.poll(), "bioqd")
            with open(f"/proc/{process.pid}/net/tcp") as table:
                assert f"00000000:{10809:X}" in table.read()
        finally:
            process.terminate()
    assert process.returncode == 0


def test_the_limit_on_connections(tmp_path):
    with Daemon.for_config(tmp_path, f"max_connections = 2\n{DRIVE}{EXPORT}") as daemon:
        with Client.ready(daemon.socket), Client(daemon.socket) as late:
            with Client.ready(daemon.socket):
                [(kind, reason)] = late.option(GO, go_data())
                assert kind == wire.POLICY and b"max_connections" in reason
            wait_until(lambda: late.verdict(GO, go_data()) == ACK, "a place to come free")
