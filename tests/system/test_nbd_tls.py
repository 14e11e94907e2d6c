"""TLS by certificate and by pre-shared key, and the allow list."""

import os
import shutil
import signal
import ssl

import nbd
import nbd_wire as wire
import pytest
import tls_files
from harness import BIOQD, BUILD, MIB, Daemon, run, sparse_file, wait_until, write_config
from nbd_wire import ACK, GO, READ, STARTTLS, Client, Request, go_data

pytestmark = pytest.mark.skipif("#define WITH_TLS" not in (BUILD / "config.h").read_text(),
                                reason="built --without-tls")
SIZE = 8 * MIB


@pytest.fixture(scope="module")
def keys(tmp_path_factory):
    """A folder for each client, with its certificate."""
    folder = tmp_path_factory.mktemp("keys")
    authority = tls_files.make_authority(folder / "authority")
    server = tls_files.make_server(folder / "server", authority)
    for name in ("web", "backup", "revoked"):
        tls_files.make_client(folder / name, authority, name)
    tls_files.revoke(folder / "revoked", authority, server)
    tls_files.make_client(folder / "wrong-purpose", authority, "web", "tls_www_server")
    tls_files.make_client(folder / "expired", authority, "web", "tls_www_client\n"
                          'activation_date = "2020-01-01 00:00:00"\n'
                          'expiration_date = "2020-01-02 00:00:00"')
    tls_files.make_client(folder / "foreign", tls_files.make_authority(folder / "other"), "web")
    (folder / "anonymous").mkdir()
    for name in ("foreign", "anonymous"):
        shutil.copy(authority / "ca-cert.pem", folder / name)
    for name in ("web", "backup"):
        run("psktool", "--username", name, "--pskfile", folder / "keys.psk")
    return folder


def start(folder, settings):
    port = wire.free_port()
    config = folder / "bioqd.conf"
    config.write_text(f"""
[daemon]
control = {folder}/control
nbd = {folder}/nbd, 127.0.0.1:{port}
{settings}
[drive disk]
path = {sparse_file(folder / "image", 2 * SIZE)}
[export common]
drive = disk
size = {SIZE}
[export private]
drive = disk
offset = {SIZE}
allow = webmaster, web ,db
""")
    daemon = Daemon(folder, "--config", config)
    daemon.port = port
    return daemon


@pytest.fixture(scope="module")
def daemon(tmp_path_factory, keys):
    with start(tmp_path_factory.mktemp("tls"),
               f"tls_certificates = {keys}/server\ntls_psk = {keys}/keys.psk") as running:
        yield running


def uri(daemon, keys, method, user, export):
    option = {"x509": f"tls-certificates={keys}/{user}", "psk": f"tls-psk-file={keys}/keys.psk"}
    return f"nbds://{user}@127.0.0.1:{daemon.port}/{export}?{option[method]}"


def opens(address):
    return run("nbdinfo", "--size", address, status=None).stdout == f"{SIZE}\n"


def secure(client, folder, version=ssl.TLSVersion.TLSv1_3):
    context = ssl.create_default_context(cafile=folder / "ca-cert.pem")
    context.maximum_version = version
    if (folder / "client-cert.pem").exists():
        context.load_cert_chain(folder / "client-cert.pem", folder / "client-key.pem")
    client.socket = context.wrap_socket(client.socket, server_hostname="localhost")


@pytest.mark.parametrize("method", ["x509", "psk"])
def test_libnbd_writes_and_qemu_reads(daemon, keys, tmp_path, method):
    source = tmp_path / "source"
    source.write_bytes(os.urandom(SIZE))
    run("nbdcopy", source, uri(daemon, keys, method, "web", "private"))
    credentials = {"x509": f"dir={keys}/web", "psk": f"dir={keys},username=web"}[method]
    run("qemu-img", "compare", "--object", f"tls-creds-{method},id=k,endpoint=client,{credentials}",
        "--image-opts", f"driver=file,filename={source}",
        f"driver=nbd,host=127.0.0.1,port={daemon.port},export=private,tls-creds=k")


@pytest.mark.parametrize("method", ["x509", "psk"])
def test_the_cipher_is_one_that_processors_have_in_hardware(daemon, keys, method):
    address = uri(daemon, keys, method, "web", "common")
    assert "cipher AES-" in run("env", "LIBNBD_DEBUG=1", "nbdinfo", "--size", address).stderr


def test_nbd_client_lists_the_exports(daemon, keys):
    listing = run("nbd-client", "--list", "127.0.0.1", daemon.port, "-tlshostname", "localhost",
                  "-cacertfile", keys / "web/ca-cert.pem", "-keyfile", keys / "web/client-key.pem",
                  "-certfile", keys / "web/client-cert.pem")
    assert listing.stdout.split()[-2:] == ["common", "private"]


def test_many_small_requests_at_once(daemon, keys):
    handle = nbd.NBD()
    handle.set_uri_allow_local_file(True)
    handle.connect_uri(uri(daemon, keys, "psk", "web", "common"))
    handle.pwrite(data := os.urandom(SIZE), 0)
    buffers = [nbd.Buffer(8192) for _ in range(SIZE // 8192)]
    for number, buffer in enumerate(buffers):
        handle.aio_pread(buffer, number * 8192)
    while handle.aio_in_flight():
        handle.poll(-1)
    handle.shutdown()
    assert b"".join(buffer.to_bytearray() for buffer in buffers) == data


@pytest.mark.parametrize("method", ["x509", "psk"])
def test_the_allow_list(daemon, keys, method):
    assert opens(uri(daemon, keys, method, "backup", "common"))
    assert not opens(uri(daemon, keys, method, "backup", "private"))
    listing = run("nbdinfo", "--list", uri(daemon, keys, method, "backup", "")).stdout
    assert "common" in listing and "private" not in listing


def test_the_allow_list_holds_on_a_unix_socket_too(daemon, keys):
    with Client(daemon.socket) as client:
        assert client.verdict(wire.INFO, go_data(b"common")) == ACK
        assert client.verdict(GO, go_data(b"private")) == wire.TLS_REQUIRED
        assert client.verdict(STARTTLS) == ACK
        secure(client, keys / "web")
        assert client.verdict(GO, go_data(b"private")) == ACK


@pytest.mark.parametrize("version", [ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3])
@pytest.mark.parametrize("user", ["anonymous", "foreign", "expired", "revoked", "wrong-purpose"])
def test_a_client_without_a_good_certificate_is_refused(daemon, keys, user, version):
    with Client(daemon.port) as client:
        assert client.verdict(STARTTLS) == ACK
        with pytest.raises((ssl.SSLError, ConnectionError)):
            secure(client, keys / user, version)
            client.option(wire.LIST)


@pytest.mark.parametrize("user", ["web", "stranger"])
def test_a_wrong_key_is_refused(daemon, tmp_path, user):
    run("psktool", "--username", user, "--pskfile", tmp_path / "keys.psk")
    assert not opens(uri(daemon, tmp_path, "psk", user, "common"))


def test_a_port_tells_nothing_without_tls(daemon):
    with Client(daemon.port) as client:
        for option in (wire.LIST, wire.INFO, GO, wire.STRUCTURED_REPLY, 99):
            assert client.verdict(option, go_data(b"common")) == wire.TLS_REQUIRED
        client.socket.sendall(wire.encode_option(wire.EXPORT_NAME, b"common"))
        assert client.was_hung_up_on()


@pytest.mark.parametrize("version", [ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3])
def test_starttls_erases_what_came_before_and_works_once(daemon, keys, version):
    with Client(daemon.socket) as client:
        assert client.verdict(wire.STRUCTURED_REPLY) == client.verdict(STARTTLS) == ACK
        secure(client, keys / "web", version)
        assert client.verdict(STARTTLS) == wire.INVALID

        # In one record, so that the request is inside TLS when the connection changes threads.
        client.socket.sendall(wire.encode_option(GO, go_data(b"common")) +
                              client.encode(Request(READ, 0, SIZE)))
        assert client.option_replies(GO)[-1][0] == ACK
        assert len(client.replies()[0].data) == SIZE


def test_writes_left_behind_with_a_goodbye_are_decrypted_and_done(daemon, keys):
    data = os.urandom(100 * 1024)
    with Client(daemon.socket) as client:
        assert client.verdict(STARTTLS) == ACK
        secure(client, keys / "web")
        assert client.verdict(GO, go_data(b"common")) == ACK
        daemon.process.send_signal(signal.SIGSTOP)
        try:
            client.send(wire.write(0, data), Request(wire.DISC))
            client.socket.close()
        finally:
            daemon.process.send_signal(signal.SIGCONT)
    with Client.ready(daemon.socket, b"common") as reader:
        wait_until(lambda: reader.read(0, len(data)) == data, "the write")


def test_plain_bytes_behind_starttls_are_not_obeyed(daemon, keys):
    with Client(daemon.port) as client:
        client.socket.sendall(wire.encode_option(STARTTLS) + wire.encode_option(wire.LIST))
        assert client.option_replies(STARTTLS)[0][0] == ACK
        with pytest.raises((ssl.SSLError, ConnectionError)):
            secure(client, keys / "web")


def test_a_key_file_as_an_editor_saves_it_and_a_key_revoked(keys, tmp_path):
    web, backup = (keys / "keys.psk").read_text().split()
    saved = tmp_path / "keys.psk"
    saved.write_text(f"\ufeff{web} \r\n\r\n# nightly\r\n{backup}")
    with start(tmp_path, f"tls_psk = {saved}") as daemon:
        assert opens(uri(daemon, keys, "psk", "web", "common"))
        saved.write_text(backup)
        assert not opens(uri(daemon, keys, "psk", "web", "common"))
        assert opens(uri(daemon, keys, "psk", "backup", "common"))


@pytest.mark.parametrize("setting, cause", [
    ("tls_psk = {folder}/missing", "missing: No such file"),
    ("tls_psk = {folder}/bad.psk", "bad.psk:2: expected NAME:KEY"),
    ("tls_psk = {folder}/empty.psk", "holds no key"),
    ("tls_certificates = {keys}/web", "server-cert.pem: No such file"),
    ("tls_certificates = {folder}/mismatched", "server-cert.pem with server-key.pem"),
])
def test_keys_that_cannot_be_used_stop_the_start(keys, tmp_path, setting, cause):
    (tmp_path / "bad.psk").write_text("web:00ff\nbackup:secret\n")
    (tmp_path / "empty.psk").touch()
    shutil.copytree(keys / "server", tmp_path / "mismatched")
    shutil.copy(keys / "web/client-key.pem", tmp_path / "mismatched/server-key.pem")
    config = write_config(tmp_path, setting.format(folder=tmp_path, keys=keys) +
                          "\n[drive d]\npath = emulated:ssd\n[export e]\ndrive = d\n")
    assert cause in run(BIOQD, "--config", config, status=1).stderr
