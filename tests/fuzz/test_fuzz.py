"""Runs each libFuzzer target from a fixed seed: for 3 seconds, and with --long for 20 more.

A target is tests/fuzz/fuzz_NAME.c, with its three lines in a local.mk (see the one here).  It may
have sample inputs in tests/fuzz/samples/NAME/ and a dictionary, tests/fuzz/NAME.dict.  An input
that fails is kept in the build folder; give it to the target as an argument to see it fail again.

    ./check fuzz
    BIOQ_FUZZ_SECONDS=600 BIOQ_SEED=$RANDOM ./check --long fuzz
"""

import os
import re
import subprocess
from pathlib import Path

import pytest
from harness import BUILD

HERE = Path(__file__).parent
TARGETS = sorted(source.stem.removeprefix("fuzz_") for source in HERE.glob("fuzz_*.c"))
LONG_S = int(os.environ.get("BIOQ_FUZZ_SECONDS", 20))


def fuzz(name, folder, seconds, seed):
    """The target runs in `folder`, where it may make files."""
    samples, dictionary = HERE / "samples" / name, HERE / f"{name}.dict"
    (folder / "corpus").mkdir()
    command = [BUILD / f"tests/fuzz/fuzz_{name}", f"-seed={seed}", f"-max_total_time={seconds}",
               "-timeout=60", "-print_funcs=0", "-print_final_stats=1", "-close_fd_mask=3",
               f"-artifact_prefix={BUILD}/tests/fuzz/{name}-",
               *([f"-dict={dictionary}"] if dictionary.exists() else []),
               "corpus", *([samples] if samples.exists() else [])]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace")
    assert done.returncode == 0, f"seed {seed}\n{done.stderr[-8000:]}"
    summary = re.search(r"^#\d+\s+DONE\s+cov: \d+.*", done.stderr, re.MULTILINE)
    assert summary, f"the target covered nothing\n{done.stderr[-2000:]}"
    print(name, summary[0])


@pytest.mark.parametrize("name", TARGETS)
def test_briefly(name, tmp_path):
    fuzz(name, tmp_path, seconds=3, seed=1)


@pytest.mark.long
@pytest.mark.timeout(LONG_S + 180)
@pytest.mark.parametrize("name", TARGETS)
def test_at_length(name, tmp_path):
    fuzz(name, tmp_path, seconds=LONG_S, seed=int(os.environ.get("BIOQ_SEED", 2)))
