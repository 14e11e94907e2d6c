"""Gives every test a time limit, so that a hang stalls nothing, and lets none be skipped in CI."""

import os

import pytest

# ThreadSanitizer would otherwise wait a second at each exit.
os.environ.setdefault("TSAN_OPTIONS", "atexit_sleep_ms=0")

# Above a guest's own limit, since that one shows what hung.
SLOW_LIMIT_S = 1800


def pytest_collection_modifyitems(items):
    """Other tests have the limit in pytest.ini, unless they are marked with their own."""
    for item in items:
        if item.get_closest_marker("long") or item.path.parent.name in ("guest", "packaging"):
            item.add_marker(pytest.mark.timeout(SLOW_LIMIT_S))


def fail_if_skipped_in_ci(report):
    if report.skipped and os.environ.get("CI") == "true":
        report.outcome = "failed"
        report.longrepr = f"no test may be skipped in CI: {report.longrepr}"


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport():
    fail_if_skipped_in_ci((yield).get_result())


@pytest.hookimpl(hookwrapper=True)
def pytest_make_collect_report():
    fail_if_skipped_in_ci((yield).get_result())
