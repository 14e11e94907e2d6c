"""In CI, a test that is skipped fails."""

import os
import shutil
import sys

import pytest
from harness import SOURCE, run


@pytest.mark.parametrize("test", [
    "def test(): pytest.skip()",
    "@pytest.mark.skip\ndef test(): pass",
    "pytest.importorskip('not_installed')",
], ids=["called", "marked", "module"])
def test_a_skip_fails_only_in_ci(tmp_path, test):
    shutil.copy(SOURCE / "tests/conftest.py", tmp_path)
    (tmp_path / "test_skipped.py").write_text(f"import pytest\n{test}\n")
    (tmp_path / "test_other.py").write_text("def test(): pass\n")

    def pytest_with(ci):
        return run(sys.executable, "-m", "pytest", cwd=tmp_path, env=os.environ | {"CI": ci},
                   status=None)

    assert pytest_with(ci="").returncode == 0
    in_ci = pytest_with(ci="true")
    assert in_ci.returncode != 0 and "no test may be skipped in CI" in in_ci.stdout
