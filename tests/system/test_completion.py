"""Bash completion, against a running daemon."""

import shlex

import pytest
from harness import BIOQCTL, BIOQD, SOURCE, Daemon, run

SECTIONS = "[drive bay1]\npath = emulated:ssd,size=1M\n[export backup]\ndrive = bay1\n"


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    with Daemon.for_config(tmp_path_factory.mktemp("daemon"), SECTIONS) as daemon:
        yield daemon


def complete(program, *words):
    words = [str(word) for word in (program, *words)]
    script = f"""
        source /usr/share/bash-completion/bash_completion
        source {shlex.quote(str(SOURCE / "conf/completion" / program.name))}
        COMP_WORDS=({shlex.join(words)}) COMP_CWORD={len(words) - 1}
        COMP_LINE=${{COMP_WORDS[*]}} COMP_POINT=${{#COMP_LINE}}
        _{program.name} "${{COMP_WORDS[0]}}"
        echo "${{COMPREPLY[@]}}" """
    return run("bash", "-c", script).stdout.strip()


@pytest.mark.parametrize(
    "typed, offered",
    [
        ("sta", "stat status"),
        ("trace --sl", "--slower-than"),
        ("stat --export ", "backup"),
        ("set b", "backup bay1"),
        ("set bay1 b", "batch_size="),
        ("get bay1 b", "batch_size buffer_limit"),
        ("init /dev/nul", "/dev/null"),
    ],
)
def test_bioqctl(daemon, typed, offered):
    assert complete(BIOQCTL, "--control", daemon.control, *typed.split(" ")) == offered


def test_bioqd():
    assert set(complete(BIOQD, "--c").split()) == {"--check", "--config", "--control"}
