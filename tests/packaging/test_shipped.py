"""What is shipped builds, installs and works, away from the checkout."""

import os
import re
import subprocess

import pytest
from harness import BIOQD, MIB, SOURCE, run, sparse_file, wait_until
from shipped import assert_hardened, make, unpack


def install(sources, prefix, *options):
    run("./configure", f"--prefix={prefix}", "CFLAGS=-O0 -Werror", *options, cwd=sources)
    make(sources, "install")


def assert_serves_fio(prefix):
    """With the installed configuration, and a drive that the installed bioqctl adds to it."""
    config, socket = prefix / "etc/bioqd.conf", prefix / "nbd"
    image = sparse_file(prefix / "disk", 8 * MIB)
    sections = run(prefix / "bin/bioqctl", "init", "--via=nbd", image).stdout
    sockets = f"[daemon]\ncontrol = {prefix}/control\nnbd = {socket}\n"
    config.write_text(config.read_text() + sockets + sections)

    daemon = subprocess.Popen([prefix / "sbin/bioqd", "--config", config])
    try:
        wait_until((prefix / "control").exists, "bioqd to start")
        job = ["--name=job", "--ioengine=nbd", f"--uri=nbd+unix:///disk?socket={socket}"]
        run("fio", *job, "--rw=randwrite", "--verify=crc32c", "--verify_state_save=0")
    finally:
        daemon.terminate()
    assert daemon.wait() == 0
    image.unlink()


def files_in(prefix):
    return {str(path.relative_to(prefix)) for path in prefix.rglob("*") if not path.is_dir()}


def test_tarball_has_every_source_and_nothing_compiled(tmp_path):
    sources = unpack(tmp_path)
    shipped = files_in(sources)
    tracked = run("git", "ls-files", cwd=SOURCE).stdout.splitlines()
    assert {name for name in tracked if not name.startswith((".ci/", ".git"))} - shipped == set()
    assert not [name for name in shipped if re.search(r"\.(o|a|Po|pyc|dirstamp)$", name)]


def test_the_daemon_is_hardened():
    assert_hardened(BIOQD)


@pytest.mark.parametrize(
    "version", ["-D__GNUC__=15", "-D__GNUC__=4 -D__clang_major__=21"], ids=["gcc", "clang"]
)
def test_configure_explains_that_a_compiler_is_too_old(tmp_path, version):
    compiler = f"CC=clang-22 -w -U__GNUC__ -U__clang_major__ {version}"
    said = run("./configure", compiler, cwd=unpack(tmp_path), status=1).stderr
    assert "needs GCC 16 or clang 22" in said


@pytest.mark.long
def test_clang_builds_a_hardened_daemon_where_gcc_is_too_old(tmp_path):
    """As on Debian 12."""
    prefix, old = tmp_path / "prefix", tmp_path / "old"
    old.mkdir()
    for name in "gcc", "gcc-16", "clang":
        (old / name).write_text('#!/bin/sh\nexec clang-22 -w -U__clang_major__ "$@"\n')
        (old / name).chmod(0o755)
    sources = unpack(tmp_path)
    run("./configure", f"--prefix={prefix}", "CFLAGS=-O1 -Werror", cwd=sources,
        env=os.environ | {"PATH": f"{old}:{os.environ['PATH']}"})
    assert "\nCC = clang-22\n" in (sources / "Makefile").read_text()
    make(sources, "install")
    assert_hardened(prefix / "sbin/bioqd")
    assert_serves_fio(prefix)


@pytest.mark.long
def test_distcheck(tmp_path):
    sources = unpack(tmp_path)
    run("./configure", cwd=sources)
    make(sources, "distcheck", "DISTCHECK_CONFIGURE_FLAGS=CFLAGS=-O1")


@pytest.mark.long
def test_copy_from_git_serves_fio_and_an_edited_configuration_is_kept(tmp_path):
    sources, prefix = tmp_path / "clone", tmp_path / "prefix"
    run("git", "clone", f"file://{SOURCE}", sources)
    run("./autogen.sh", cwd=sources)
    install(sources, prefix)
    assert run("git", "status", "--porcelain", cwd=sources).stdout == ""
    assert_serves_fio(prefix)

    edited = (prefix / "etc/bioqd.conf").read_text()
    make(sources, "install")
    make(sources, "uninstall")
    assert files_in(prefix) == {"etc/bioqd.conf"}
    assert (prefix / "etc/bioqd.conf").read_text() == edited


@pytest.mark.long
@pytest.mark.parametrize(
    "feature, library",
    [
        ("tls", "libgnutls"),
        ("metrics", "libmicrohttpd"),
        ("top", "libncursesw"),
        ("systemd", "libsystemd"),
    ],
)
def test_copy_from_tarball_serves_fio_without(tmp_path, feature, library):
    prefix = tmp_path / "prefix"
    install(unpack(tmp_path), prefix, f"--without-{feature}")
    programs = [prefix / "sbin/bioqd", prefix / "bin/bioqctl"]
    assert library not in run("readelf", "--dynamic", *programs).stdout
    assert ("lib/systemd/system/bioqd.service" in files_in(prefix)) == (feature != "systemd")
    assert_serves_fio(prefix)


@pytest.mark.long
def test_configure_names_the_packages_that_are_missing(tmp_path):
    sources = unpack(tmp_path)
    said = run("./configure", f"PKG_CONFIG_LIBDIR={tmp_path}", cwd=sources, status=1).stderr
    assert "liburing-dev" in said and "libgnutls28-dev (or --without-tls)" in said
