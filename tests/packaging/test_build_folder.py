"""What is left in a build folder never changes the result of tools/build.

The tests build a small program of their own with it, which prints what it was built from.
"""

import os
import shutil

import pytest
from harness import SOURCE, run

FILES = {
    "configure.ac": """
AC_INIT([small], [1])
AM_INIT_AUTOMAKE([foreign subdir-objects])
AC_PROG_CC
AC_PROG_RANLIB
PKG_CHECK_MODULES([EXTRA], [bioq-extra], [], [:])
AC_CONFIG_FILES([Makefile])
AC_OUTPUT
""",
    "Makefile.am": """
AM_CPPFLAGS = $(EXTRA_CFLAGS)
bin_PROGRAMS = main
main_LDADD = libparts.a
noinst_LIBRARIES = libparts.a
include local.mk
""",
    "local.mk": "libparts_a_SOURCES = first.c second.c\n",
    "first.c": 'const char *part = "first";\n',
    "second.c": 'const char *part = "second";\n',
    "main.c": """
#include <stdio.h>
#ifndef WORD
#define WORD plain
#endif
#define QUOTE(word) #word
#define TEXT(word) QUOTE(word)
extern const char *part;
int main(void) { printf("%s %s", part, TEXT(WORD)); }
""",
}


@pytest.fixture
def top(tmp_path):
    for name, text in FILES.items():
        (tmp_path / name).write_text(text)
    (tmp_path / "tools").mkdir()
    for name in "autogen.sh", "tools/build":
        shutil.copy(SOURCE / name, tmp_path / name)
    assert build(tmp_path) == "first plain"
    return tmp_path


def build(top, **variables):
    variables["PKG_CONFIG_PATH"] = str(top / "pc")
    run(top / "tools/build", "release", env=os.environ | variables)
    return run(top / "build/release/main").stdout


def test_a_change_of_options_or_compiler_builds_again_and_no_change_does_not(top):
    program = top / "build/release/main"
    built_ns = program.stat().st_mtime_ns
    build(top)
    assert program.stat().st_mtime_ns == built_ns

    assert build(top, CFLAGS="-DWORD=option") == "first option"

    for version in "old", "new":
        (top / "cc").write_text(f"""#!/bin/sh
            [ "$1" != --version ] || echo {version}
            exec clang-22 -DWORD={version} "$@" """)
        (top / "cc").chmod(0o755)
        assert build(top, CC=str(top / "cc")) == f"first {version}"


def test_a_library_that_was_installed_later_is_used(top):
    (top / "pc").mkdir()
    (top / "pc/bioq-extra.pc").write_text("Name:\nDescription:\nVersion: 1\nCflags: -DWORD=pc\n")
    assert build(top) == "first pc"


def test_a_source_that_was_deleted_or_moved_is_forgotten(top):
    (top / "first.c").unlink()
    (top / "local.mk").write_text("libparts_a_SOURCES = second.c\n")
    assert build(top) == "second plain"

    (top / "third.c").write_text('const char *part = "third";\n')
    os.utime(top / "third.c", (0, 0))
    build(top)
    (top / "third.c").rename(top / "second.c")
    assert build(top) == "third plain"


def test_a_build_among_the_sources_is_no_obstacle(top):
    run("./configure", "CFLAGS=-DWORD=among", cwd=top)
    run("make", cwd=top)
    shutil.rmtree(top / "build")
    assert build(top) == "first plain"
