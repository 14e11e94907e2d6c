"""What is shipped: the source tarball, the Debian package, the last release and the manual."""

import atexit
import fcntl
import functools
import os
import re
import shutil
import tarfile
import tempfile
import warnings
from contextlib import contextmanager
from pathlib import Path

from harness import BUILD, SOURCE, run

JOBS = os.cpu_count()
BUILD_PATIENCE_S = 1800
RELEASED_COMMIT = "951d315"


@contextmanager
def locked(path):
    """Against the other stages of ./check, which run meanwhile."""
    with open(path, "a") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield


def scratch_folder():
    folder = tempfile.mkdtemp(prefix="bioqd-shipped-")
    atexit.register(shutil.rmtree, folder)
    return Path(folder)


def make(folder, *targets):
    run("make", f"-j{JOBS}", *targets, cwd=folder, timeout=BUILD_PATIENCE_S)


@functools.cache
def tarball():
    with locked(BUILD / "dist.lock"):
        make(BUILD, "dist")
        (made,) = BUILD.glob("bioqd-*.tar.gz")
        return Path(shutil.move(made, scratch_folder()))


def unpack(folder):
    """Returns the top of the sources."""
    with tarfile.open(tarball()) as archive:
        archive.extractall(folder)
    return folder / tarball().name.removesuffix(".tar.gz")


def build_package(sources):
    """Without the C tests and debugging symbols, which would double the time."""
    options = {"DEB_BUILD_OPTIONS": "nocheck noautodbgsym", "DEB_CFLAGS_STRIP": "-g"}
    command = ["dpkg-buildpackage", "--build=full", "--no-sign", f"--jobs={JOBS}"]
    run(*command, cwd=sources, env=os.environ | options, timeout=BUILD_PATIENCE_S)
    (package,) = sources.parent.glob("*.deb")
    return package


@functools.cache
def debian_package():
    return build_package(unpack(scratch_folder()))


@functools.cache
def released_package():
    """Built from the git history, and kept in build/.  With no history, our own stands in."""
    kept = SOURCE / f"build/released-{RELEASED_COMMIT}.deb"
    kept.parent.mkdir(exist_ok=True)
    with locked(kept.with_suffix(".lock")):
        if kept.exists():
            return kept
        folder = scratch_folder()
        archive = ["archive", "--prefix=bioqd/", f"--output={folder}/tar", RELEASED_COMMIT]
        if run("git", *archive, cwd=SOURCE, status=None).returncode != 0:
            warnings.warn(f"git lacks the release {RELEASED_COMMIT}: upgrading from this version")
            return debian_package()
        run("tar", "--extract", "--file=tar", cwd=folder)
        shutil.move(build_package(folder / "bioqd"), kept.with_suffix(".new"))
        return kept.with_suffix(".new").rename(kept)


def extract(package, folder):
    run("dpkg-deb", "--extract", package, folder)
    return folder


def assert_hardened(program):
    facts = run("readelf", "--wide", "--segments", "--dynamic", "--dyn-syms", program).stdout
    signs = {
        "position-independent": r"\(FLAGS_1\).* PIE",
        "read-only relocations": r"GNU_RELRO",
        "immediate binding": r"\(FLAGS_1\).* NOW",
        "no executable stack": r"GNU_STACK.* RW +0x",
        "stack protector": r"__stack_chk_fail",
        "fortified calls": r"__v?snprintf_chk",
    }
    assert [name for name, sign in signs.items() if not re.search(sign, facts)] == []


def qemu_disk_options():
    return re.search(r"^disk=(.*)", (SOURCE / "docs/qemu.md").read_text(), re.MULTILINE)[1]
