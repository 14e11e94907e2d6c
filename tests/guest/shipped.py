"""What is shipped: the source tarball, the Debian package built from that, and the manual."""

import functools
import os
import re
import shutil
import tarfile

from harness import BUILD, SOURCE, run

JOBS = os.cpu_count()
BUILD_PATIENCE_S = 3600
FOLDER = SOURCE / "build/package"


def make(folder, *targets):
    run("make", f"-j{JOBS}", *targets, cwd=folder, timeout=BUILD_PATIENCE_S)


@functools.cache
def tarball():
    shutil.rmtree(FOLDER, ignore_errors=True)
    FOLDER.mkdir(parents=True)
    make(BUILD, "dist")
    (made,) = BUILD.glob("bioqd-*.tar.gz")
    return FOLDER / shutil.move(made, FOLDER)


def unpack(folder):
    """Returns the top of the sources."""
    with tarfile.open(tarball()) as archive:
        archive.extractall(folder)
    return folder / tarball().name.removesuffix(".tar.gz")


@functools.cache
def debian_package():
    """Without the C tests and debugging symbols, which would double the time."""
    options = {"DEB_BUILD_OPTIONS": "nocheck noautodbgsym", "DEB_CFLAGS_STRIP": "-g"}
    command = ["dpkg-buildpackage", "--build=full", "--no-sign", f"--jobs={JOBS}"]
    run(*command, cwd=unpack(FOLDER), env=os.environ | options, timeout=BUILD_PATIENCE_S)
    (package,) = FOLDER.glob("*.deb")
    return package


def qemu_disk_options():
    return re.search(r"^disk=(.*)", (SOURCE / "docs/qemu.md").read_text(), re.MULTILINE)[1]
